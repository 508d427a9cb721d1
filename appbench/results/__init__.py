"""Run folders, and the leaderboards and statistics that are read from them. Nothing here needs torch."""
