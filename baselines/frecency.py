import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from appbench import Events, Share, between
from appbench.nn import kinds_of_wait
from baselines.markov import Markov, as_scores, followers, renumber


class Frecency(Markov):
    """The `markov` rule, mixed with each app's recent share of use, in which older events count exponentially less.

    A rule of ours. Browsers rank pages by such a blend of frequency and recency, and gave it its name. The current app
    keeps the chain's probability, since only the chain knows whether an app can follow itself in this data.

    Under `suggest` it also reads how long the query comes after the latest record. An app's probability is then scaled
    by two ratios from the user's past: how much more often than usual such a wait led to that app, and to that kind of
    move (the same app, the one before, or another).
    """

    class Config(Markov.Config):
        recency: Share = between(0.35, 0.05, 0.7)
        """The weight of the latest events. The chain has the rest."""
        half_life: PositiveFloat = between(3.0, 1.0, 64.0, log=True)
        """In events."""
        doubt: PositiveFloat = between(4.0, 0.5, 32.0, log=True)
        """How many launches are taken to show that the wait makes no difference."""

    config: Config
    included_in = "default"

    def start(self) -> Tensor:
        return torch.zeros(2, 0, dtype=torch.long, device=self.device)  # the apps so far, and the wait after each

    def update(self, state: Tensor, events: Events) -> Tensor:
        return torch.cat([state, torch.stack([events.app, kinds_of_wait(events)])], 1)

    def predict(self, state: Tensor, events: Events, at: Tensor, n_apps: int) -> Tensor:
        history, waits = self.update(state, events)
        (used, apps), at = renumber(history), at + state.shape[1]
        chances = self.chances(apps, at, len(used))
        if waits.any():  # otherwise every lift is 1
            chances = F.normalize(chances * self.lifts(apps, waits, at, len(used)), p=1)
        return as_scores(chances, used, n_apps)

    def lifts(self, apps: Tensor, waits: Tensor, at: Tensor, width: int) -> Tensor:
        """[targets, width] how much likelier each app is after the wait at each position `at` than after any."""

        def lift(outcomes: Tensor, count: int) -> Tensor:
            seen, usual = (followers(context, outcomes, at, count) for context in (waits, torch.zeros_like(waits)))
            expected = F.normalize(usual, p=1) * seen.sum(1, keepdim=True)
            return (seen + self.config.doubt) / (expected + self.config.doubt)

        earlier = F.pad(apps, (2, 0), value=-1)
        made = _moves(apps, earlier[1:-1], earlier[:-2])
        possible = _moves(torch.arange(width, device=at.device), apps[at, None], earlier[at + 1, None])
        return lift(apps, width) * lift(made, 3).gather(1, possible)

    def chances(self, apps: Tensor, at: Tensor, width: int) -> Tensor:
        chain, current = super().chances(apps, at, width), apps[at, None]
        stays = chain.gather(1, current)
        others = fading_shares(apps, at, width, self.config.half_life).scatter(1, current, 0)
        recent = (F.normalize(others, p=1) * (1 - stays)).scatter(1, current, stays)
        return chain.lerp(recent, self.config.recency)


def _moves(app: Tensor, current: Tensor, previous: Tensor) -> Tensor:
    """0 where `app` is the current one again, 1 where it is the one before that, and otherwise 2."""
    return torch.where(app == current, 0, torch.where(app == previous, 1, 2))


def fading_shares(apps: Tensor, at: Tensor, width: int, half_life: float) -> Tensor:
    """[targets, width] each app's share of the events up to each position `at`, with older events weighing less."""
    start = int(at[0])
    position = torch.arange(len(apps), dtype=torch.float64, device=at.device)

    def weight(age: Tensor) -> Tensor:
        return (-age / half_life).exp2().where(age >= 0, 0)

    at_start = position.new_zeros(width).index_add_(0, apps[:start], weight(start - position[:start]))
    counts = at_start * weight(position[at, None] - start)
    counts.index_add_(1, apps[start:], weight(at[:, None] - position[start:]))
    return counts / counts.sum(1, keepdim=True)
