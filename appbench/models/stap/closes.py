"""When events ended: at their apps' closes, as far as a model may know of those, or else at their last records."""

import torch
from torch import Tensor
from torch.nn import functional as F

from datamodules.batches import SignalColumns
from datamodules.signals import CLOSE, KINDS

CLOSE_KIND = KINDS.index(CLOSE)
_APART = 2**40  # seconds between one app's timeline and the next, so that one sorted column holds them all


def end_at_query(app: Tensor, last: Tensor, closes: SignalColumns, query: Tensor) -> Tensor:
    return _latest_close(app, closes, query).maximum(last) if len(closes) else last


def pause_before_next(app: Tensor, last: Tensor, closes: SignalColumns, following: Tensor) -> Tensor:
    """Seconds from each event's end to the launch at `following`.

    Once a user's log has shown a close, an app that has none yet is taken to have stayed open until that launch.
    """
    if not len(closes):
        return following - last
    close = _latest_close(app, closes, following)
    stayed_open = (close < last) & (closes.count_until(following) > 0)
    return (following - close.maximum(last)).masked_fill(stayed_open, 0)


def _latest_close(app: Tensor, closes: SignalColumns, known_at: Tensor) -> Tensor:
    """The time of each app's latest close that is known then; far in the past if there is none."""
    times = F.pad((closes.app * _APART + closes.time).sort().values, (1, 0), value=-2 * _APART)
    latest = times[torch.searchsorted(times, app * _APART + known_at, right=True) - 1]
    return latest - app * _APART - 1  # a close's time was rounded up
