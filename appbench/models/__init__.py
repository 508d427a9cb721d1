"""MISApp, STAP and Habit."""
