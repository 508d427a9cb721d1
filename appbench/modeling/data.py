"""The data types that models are written against, so that a model imports from appbench alone."""

from datamodules.batches import Event, Events, Histories, Labels, Span, Windows
from datamodules.errors import UserError
from datamodules.schema import Schema
from datamodules.views import HistoryView, Loader, Part, View, WindowView

__all__ = [
    "Event",
    "Events",
    "Histories",
    "HistoryView",
    "Labels",
    "Loader",
    "Part",
    "Schema",
    "Span",
    "UserError",
    "View",
    "WindowView",
    "Windows",
]
