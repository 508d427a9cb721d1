"""MISApp. Its plain reading on DGL is in `reference`, which is imported only by name."""

from appbench.models.misapp.model import MISApp

__all__ = ["MISApp"]
