"""The network: one small function, shared by all apps, from a candidate's features to its score."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.habit.layout import Feature

ABSENT = -1e4
HIDDEN_APPS = 0.5  # the share of apps that training treats as unknown, so that the network can do without them


class AppEmbeddings(nn.Module):
    """What all users of a catalogue have in common: how each app behaves, and which follow it."""

    def __init__(self, n_apps: int, app_width: int, width: int) -> None:
        super().__init__()
        self.candidate, self.current = (nn.Embedding(1 + n_apps, app_width) for _ in range(2))  # row 0 is unknown
        self.own, self.shared = nn.Linear(2 * app_width, width, bias=False), nn.Linear(app_width, width, bias=False)
        for table in self.tables:
            nn.init.normal_(table, std=0.1)

    @property
    def tables(self) -> list[Tensor]:
        return [self.candidate.weight, self.current.weight]

    def forward(self, known: Tensor) -> tuple[Tensor, Tensor]:
        """From [B, 1 + K] ids of the current app and the candidates: [B, K, width] for each, [B, 1, width] for all."""
        rows = known + 1
        visible = rows < self.candidate.num_embeddings
        if self.training:
            visible &= torch.rand(rows.shape, device=rows.device) > HIDDEN_APPS
        rows = rows * visible
        current, candidate = self.current(rows[:, :1]), self.candidate(rows[:, 1:])
        return self.own(torch.cat([candidate, candidate * (3 * current)], 2)), self.shared(current)


class Keeper(nn.Linear):
    """The logit that a candidate is opened in the next few launches, which says how much it deserves its memory."""

    visible: Tensor

    def __init__(self, visible: Tensor) -> None:
        super().__init__(len(visible), 1)
        self.register_buffer("visible", visible.clone())

    def forward(self, features: Tensor) -> Tensor:
        """[B, K, F] to [B, K]."""
        return features @ (self.weight[0] * self.visible) + self.bias


class Scorer(nn.Module):
    """Scores each candidate alone, then again in the light of its rivals. Their order makes no difference."""

    visible: Tensor

    def __init__(
        self, features: Sequence[Feature], width: int, hidden: Collection[str] = (), n_apps: int = 0, app_width: int = 0
    ) -> None:
        super().__init__()
        self.register_buffer("visible", torch.tensor([float(feature.group not in hidden) for feature in features]))
        self.embed = nn.Linear(len(features), width)
        self.first_guess = nn.Linear(width, 1)
        self.rivals = nn.Linear(width, width)
        self.refine = nn.Linear(width, width)
        self.score = nn.Linear(width, 1)
        self.apps = AppEmbeddings(n_apps, app_width, width) if n_apps and app_width else None
        self.events = next((column for column, feature in enumerate(features) if feature.name == "events"), None)
        calibrated = self.events is not None
        self.rest = nn.Sequential(nn.Linear(width, 32), nn.SiLU(), nn.Linear(32, 2)) if calibrated else None

    def forward(self, features: Tensor, mask: Tensor, known: Tensor | None = None) -> Tensor:
        """[B, K, F] features and a [B, K] mask to [B, K] scores, which are near `ABSENT` where the mask is false."""
        return self.outcomes(features, mask, known)[:, : mask.shape[1]]

    def outcomes(self, features: Tensor, mask: Tensor, known: Tensor | None = None) -> Tensor:
        """[B, K + 2] log-probabilities of each candidate, of any runner-up, and of any other app.

        A scorer that is not calibrated gives the candidates' [B, K] logits.
        """
        return combine(*self.logits(features, mask, known), mask[:, -1:])

    def logits(
        self, features: Tensor, mask: Tensor, known: Tensor | None = None, weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """[B, K] logits among the candidates and, if calibrated, [B, 2] log-odds of the other outcomes against them.

        With a [K] `weight`, each row counts as that many candidates.
        """
        # Passes over [B, K, width] take the time, so sums are in place, and a bias joins the term that all rows share.
        own, shared = F.linear(features, self.embed.weight * self.visible), self.embed.bias
        if self.apps is not None:
            if known is None:
                known = torch.full((len(mask), 1 + mask.shape[1]), -1, device=mask.device)
            of_each, of_all = self.apps(known)
            own, shared = own.add_(of_each), shared + of_all
        own = F.silu(own.add_(shared))
        guess = self.first_guess(own).squeeze(2).where(mask, ABSENT)
        guess = guess if weight is None else guess + weight.log()
        field = guess.softmax(1)[:, None] @ own  # [B, 1, width]
        refined = F.linear(own, self.refine.weight).add_(self.rivals(field) + self.refine.bias)
        scores = guess + self.score(F.silu(refined)).squeeze(2)
        # Even before training, the odds of another app fall as the history grows.
        return scores, None if self.rest is None else self.rest(field.squeeze(1)) - features[:, 0, self.events, None]


def combine(scores: Tensor, rest: Tensor | None, full: Tensor) -> Tensor:
    """From a scorer's `logits` to its `outcomes`. There are runners-up only where [B, 1] the candidates are `full`."""
    if rest is None:
        return scores
    return torch.cat([scores.log_softmax(1), rest[:, :1].where(full, ABSENT), rest[:, 1:]], 1).log_softmax(1)
