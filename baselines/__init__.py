"""The baselines, one file each, written against the public API of appbench alone."""
