"""Weights & Biases as a view of run folders. Nothing here needs torch, and wandb loads only when it is used."""

from appbench.tracking.tracker import Tracker

__all__ = ["Tracker"]
