"""The W&B runs of a plan's trainings, which open before there is any run folder to build them from."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from appbench.benchmark.planning import Plan, PlannedRow
from appbench.benchmark.runs import RunSpec
from appbench.results.board import Board
from appbench.tracking import Tracker
from appbench.tracking.messages import post
from appbench.tracking.pages import Page, RowPages
from appbench.tracking.privacy import OWN_LOG, Privacy

if TYPE_CHECKING:
    from appbench.tracking.live import LiveLogger


@dataclass
class LiveRuns:
    plan: Plan
    board: Board
    tracker: Tracker

    def logger(self, row: PlannedRow, spec: RunSpec, trial: int | None) -> LiveLogger | None:
        """None if W&B is off. The first call starts it, so a command with nothing to train need not."""
        from appbench.tracking.live import LiveLogger

        outbox = self.tracker.open(self.board, self._first_pages)
        return LiveLogger(self._page(row, spec, trial), self._privacy, partial(post, outbox)) if outbox else None

    def _first_pages(self) -> list[Page]:
        finals = [self._page(row, row.first_run, None) for row in self.plan.rows]
        return finals + [self._page(row, row.first_run, 0) for row in self.plan.rows if row.budget.trials]

    def _page(self, row: PlannedRow, spec: RunSpec, trial: int | None) -> Page:
        log, scored = spec.data.log, self.plan.scored_on[0].log
        other_data = "" if log is scored else OWN_LOG if log.named_by_user else log.title
        name = self._privacy.row_name(row.label.text(), row.identity, other_data)
        pages = RowPages(self.plan.board, self._privacy, name, row.identity, row.first_run.key)
        return pages.opening(spec.config, spec.seed, spec.data.fold, trial)

    @cached_property
    def _privacy(self) -> Privacy:
        specs = [self.plan.scored_on[0], *(row.first_run.data for row in self.plan.rows)]
        sources = {id(spec.source): spec.source for spec in specs}.values()
        titles = [source.log.name for source in sources if source.log.named_by_user]
        return Privacy([source.vocabulary() for source in sources], titles)
