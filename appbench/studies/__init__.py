"""Experiments defined as data: variants and data options, run as `bench` runs them, and what to draw."""

from appbench.studies.definition import Study

__all__ = ["Study"]
