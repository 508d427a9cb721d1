"""appbench."""
