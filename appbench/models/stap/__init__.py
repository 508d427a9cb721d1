"""STAP: a long-context Transformer over shuffled app indices."""

from appbench.models.stap.model import STAP

__all__ = ["STAP"]
