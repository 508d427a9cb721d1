"""Training, scoring and profiling one run, and scheduling many."""
