"""The shuffle: a random one-to-one map from a user's apps to virtual indices, and its inverse."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor


class Shuffle:
    """Deals out the indices in `order` as apps are first used, so it knows nothing of ids or of apps still to come.

    When none is left, a new app takes the index of the app that has gone unused the longest.
    """

    def __init__(self, order: Sequence[int]) -> None:
        self.order = order
        self.held: OrderedDict[int, int] = OrderedDict()  # app -> index, the longest unused first

    def use(self, app: int) -> int:
        """The app's index, from now until it is recycled."""
        held = self.held
        if app in held:
            held.move_to_end(app)
        elif len(held) < len(self.order):
            held[app] = self.order[len(held)]
        else:
            held[app] = held.popitem(last=False)[1]
        return held[app]


def owners(apps: Tensor, index: Tensor, at: Tensor, size: int) -> Tensor:
    """[len(at), size] the app that holds each index just after each event `at`, or -1 if none does."""
    count = torch.arange(1, len(apps) + 1, device=apps.device)
    uses = count * (index == torch.arange(size, device=apps.device)[:, None])  # [size, events]
    latest = uses.cummax(1).values.T[at]
    return apps[latest - 1].where(latest > 0, -1)


def unshuffle(logits: Tensor, owner: Tensor, n_apps: int) -> Tensor:
    """[..., indices] -> [..., apps]. An app without an index is not scored."""
    scores = logits.new_full((*logits.shape[:-1], n_apps + 1), -torch.inf)
    return scores.scatter_(-1, owner + 1, logits)[..., 1:]
