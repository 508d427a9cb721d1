"""A user's own log: files -> tables of text -> named columns -> records."""

from datamodules.datasets.own_log.dataset import OwnLog

__all__ = ["OwnLog"]
