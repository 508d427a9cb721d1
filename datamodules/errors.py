"""The one error that is shown to users without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can put right. The message names the cause and the fix, in a line or two."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence for a message, with its leading space, if a known word is close; otherwise nothing."""
    return "".join(f" Did you mean {close!r}?" for close in get_close_matches(word, known, 1))
