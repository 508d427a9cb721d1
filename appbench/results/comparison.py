"""Two rows of a board, compared user by user."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from appbench.modeling.ranks import GOAL, METRICS
from appbench.results.leaderboard import Row
from appbench.results.statistics import MIN_USERS, Floats, SignFlips


@dataclass(frozen=True)
class Comparison:
    """Every gap is `a` less `b`, in points of MRR@5 unless it names another metric."""

    a: str
    b: str
    gap: float
    low: float | None
    """With `high`, the gap's 95% interval over users. Like `p`, it needs ten users."""
    high: float | None
    p: float | None
    """Two-sided, and not corrected for any other comparison."""
    users: int
    users_for_a: int
    """Those for whom `a` scores higher."""
    users_for_b: int
    metrics: dict[str, float]
    breakdowns: dict[str, float]
    """The gap on each kind of target."""

    def swapped(self) -> Comparison:
        low, high = (None if bound is None else -bound for bound in (self.high, self.low))
        metrics, breakdowns = ({name: -gap for name, gap in gaps.items()} for gaps in (self.metrics, self.breakdowns))
        users = self.users, self.users_for_b, self.users_for_a
        return Comparison(self.b, self.a, -self.gap, low, high, self.p, *users, metrics, breakdowns)


def compare_rows(a: Row, others: Sequence[Row]) -> list[Comparison]:
    """`a` with each of the others. All at once is much faster than one by one."""
    if not others:
        return []
    targets = a.scores.user_targets
    gaps = np.stack([a.scores.goal_sums - b.scores.goal_sums for b in others], axis=1)  # [users, others]
    tests: list[list[float | None]] = [[None, None, None]] * len(others)
    if len(targets) >= MIN_USERS:
        flips = SignFlips(targets)
        tests = np.vstack([flips.intervals(gaps), flips.p_values(gaps)]).T.tolist()

    def comparison(b: Row, by_user: Floats, low: float | None, high: float | None, p: float | None) -> Comparison:
        def gap(name: str) -> float:
            return a.figures[name] - b.figures[name]

        users = len(targets), int((by_user > 0).sum()), int((by_user < 0).sum())
        breakdowns = {name: gap(f"{name}_{GOAL}") for name in a.scores.breakdowns}
        return Comparison(a.label, b.label, gap(GOAL), low, high, p, *users, {m: gap(m) for m in METRICS}, breakdowns)

    return [comparison(b, by_user, *test) for b, by_user, test in zip(others, gaps.T.round(6), tests, strict=True)]
