"""A board's free text, with whatever could name a person, an app, a place or a file taken out."""

import re
from typing import Any

from appbench.results.board import Board
from datamodules.storage import digest

_WITHHELD = "(withheld)"
_WORD_OR_NUMBER = re.compile(r"[\w+-]*|-?\d+\.\d+(e[+-]\d+)?")


class PublicText:
    def __init__(self, board: Board) -> None:
        entries = board.record.entries
        vocabularies = [seeds[0][0].vocabulary for entry in entries.values() if (seeds := board.runs(entry))]
        self._private = {name for vocabulary in vocabularies for names in vars(vocabulary).values() for name in names}
        self._models = {label: self._without_private(label) for label in entries}

    def model(self, label: str) -> str:
        """Rows that would look alike are told apart, or W&B would average them."""
        name = self._models[label]
        return name if list(self._models.values()).count(name) == 1 else f"{name} {digest(label)[:4]}"

    def dataset(self, title: str) -> str:
        """A user's own log is named after its file, which may be named after a person in it."""
        return "own log" if title in self._private else title

    def settings(self, config: dict[str, Any]) -> dict[str, Any]:
        return {name: value if self._is_public(value) else _WITHHELD for name, value in config.items()}

    def _is_public(self, value: Any) -> bool:
        """Text passes only as one plain word that names nothing in the data, so paths and lists of apps stay here."""
        if isinstance(value, str):
            return _WORD_OR_NUMBER.fullmatch(value) is not None and value not in self._private
        return value is None or isinstance(value, int | float)

    def _without_private(self, label: str) -> str:
        """A label is a name or `file.py:Class`, then perhaps `(setting=value, all events, from dataset)`."""
        name, _, details = label.rpartition(".py:")[2].partition(" (")
        if not details:
            return name
        return f"{name} ({', '.join(map(self._detail, details.removesuffix(')').split(', ')))})"

    def _detail(self, detail: str) -> str:
        if detail.startswith("from "):
            return f"from {self.dataset(detail.removeprefix('from '))}"
        setting, equals, value = detail.partition("=")
        if equals:
            return detail if self._is_public(value) else f"{setting}={_WITHHELD}"
        return detail if re.fullmatch(r"all events|settings \w+", detail) else _WITHHELD
