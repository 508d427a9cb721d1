"""The steps to one row of the board: tune, train each seed and fold, and score. Whatever is on disk, whole, is kept."""

import errno
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, as_completed
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from appbench.benchmark.live_runs import LiveRuns
from appbench.benchmark.planning import JOURNAL, Plan, PlannedRow, best_trial
from appbench.benchmark.runs import RunSpec
from appbench.benchmark.status import Status
from appbench.results.board import Entry
from appbench.results.lock import UNFINISHED
from appbench.results.run import Run, RunRecord, check_archive
from appbench.results.stored import Damaged

if TYPE_CHECKING:  # a command with nothing left to do never imports Lightning
    from appbench.benchmark.tasks import RunContext
    from appbench.tracking.live import LiveLogger

RunResult = tuple[RunRecord, bytes]


class TaskFailed(Exception):
    """Its cause is an error in a model's task. Any other error is the command's, and ends it."""


@dataclass(frozen=True)
class Task:
    title: str
    call: tuple[Any, ...]
    """A task of `tasks.py`, and its arguments after the context."""
    keep: Callable[[Any], None]
    """Stores the result."""
    live: LiveLogger | None = None


@dataclass
class RowMaker:
    row: PlannedRow
    plan: Plan
    executor: Executor
    context: Callable[[], RunContext]
    status: Status
    live_runs: LiveRuns

    def make(self) -> Entry:
        trials = self._tune()
        specs = self.row.runs(best_trial(trials).config if trials else None)
        scored = [pair for folds in specs for pair in zip(folds, range(len(folds)), strict=True)]
        self._do([self._training(spec) for spec, _ in scored if not self._is_whole(self.run(spec))])
        self._do([self._scoring(spec, fold) for spec, fold in scored if not self._is_scored(spec, fold)])
        failed = self.row.budget.trials - len(trials)
        return Entry(
            "done",
            f"{failed} of its {self.row.budget.trials} trials failed." if failed else "",
            self.row.model.card,
            [[f"runs/{spec.name}" for spec in folds] for folds in specs],
            [f"trials/{trial.path.name}" for trial in trials],
            self.row.identity,
        )

    def run(self, spec: RunSpec, kind: str = "runs") -> Run:
        return Run(self.plan.out / kind / spec.name)

    def _tune(self) -> list[Run]:
        if not self.row.needs_tuning:
            return self.row.trials
        from appbench.training.tuning import Search

        first, search = self.row.first_run, Search(self.row.model.space)
        trials: list[Run] = []
        weights: dict[str, bytes] = {}  # of the best trial, if this command trained it
        for number in range(self.row.budget.trials):
            stopping = replace(first.stopping, floor=search.floor())
            spec = replace(first, config=first.config | search.suggest(number), stopping=stopping)
            trial = self.run(spec, "trials")
            if not self._is_whole(trial, is_trial=True):
                title = f"{self.row.label.text()}, trial {number + 1} of {self.row.budget.trials}"
                try:
                    keep = partial(self._keep_trial, spec, weights)
                    self._do([replace(self._training(spec, number), title=title, keep=keep)])
                except TaskFailed:
                    if number == 0:
                        raise
                    continue  # such as a rate so high that it diverges
            search.tell(trial.record)
            trials.append(trial)
            weights = {key: value for key, value in weights.items() if key == best_trial(trials).key}
        search.save(self.plan.out / JOURNAL, self.row.study_name(trials), self.status.say)
        # The best trial is the first run, which need not train again.
        best = best_trial(trials)
        spec = replace(first, config=best.config)
        if best.key in weights and not self.run(spec).exists:
            self._keep_run(spec, (replace(best, key=spec.key), weights[best.key]))
        return trials

    def _do(self, tasks: Sequence[Task]) -> None:
        """Each result is stored as soon as it arrives, whatever becomes of the others."""
        waiting: dict[Future[Any], Task] = {}
        errors: list[BaseException] = []

        def collect(future: Future[Any]) -> None:
            task, error = waiting.pop(future), future.exception()
            self.status.end(task.title)
            if error is None:
                task.keep(future.result())
            elif not isinstance(error, Exception) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG):
                raise error  # no fault of the model's
            else:
                errors.append(error)

        for task in tasks:
            self.status.begin(task.title)
            context = replace(self.context(), live=task.live)
            waiting[future := self.executor.submit(task.call[0], context, *task.call[1:])] = task
            if future.done():
                collect(future)
            if errors:
                break
        for future in as_completed(list(waiting)):
            collect(future)
        if errors:
            raise TaskFailed from errors[0]

    def _is_whole(self, run: Run, is_trial: bool = False) -> bool:
        return run.path.exists() and self._passes(partial(run.check, is_trial))

    def _is_scored(self, spec: RunSpec, fold: int) -> bool:
        run, targets = self.run(spec), self.plan.board.targets[fold]
        is_whole = (path := run.predictions_path(targets)).exists() and self._passes(partial(check_archive, path))
        return is_whole and run.signals_read(targets) == self.plan.scored_on[fold].log.signals.digest

    def _passes(self, check: Callable[[], None]) -> bool:
        try:
            check()
        except Damaged as error:
            self.status.say(f"{error.path} is {'damaged' if error.path.exists() else 'missing'}, so it is made again.")
            return False
        return True

    def _title(self, spec: RunSpec) -> str:
        words = [self.row.label.text()]
        if self.row.budget.seeds > 1:
            words.append(f"seed {spec.seed}")
        if len(self.row.trained_on) > 1:
            words.append(f"fold {spec.data.fold}")
        return ", ".join(words)

    def _training(self, spec: RunSpec, trial: int | None = None) -> Task:
        from appbench.benchmark.tasks import train_run

        if (checkpoint := self._checkpoint(spec)).exists() and not self._passes(partial(check_archive, checkpoint)):
            checkpoint.unlink()
        live = self.live_runs.logger(self.row, spec, trial)
        return Task(self._title(spec), (train_run, spec), partial(self._keep_run, spec), live)

    def _scoring(self, spec: RunSpec, fold: int) -> Task:
        from appbench.benchmark.tasks import score_run

        run, board = self.run(spec), self.plan.board
        scored_on = self.plan.scored_on[fold]
        keep = partial(run.save_predictions, board.targets[fold], signals=scored_on.log.signals.digest)
        return Task(f"{self._title(spec)}, scoring", (score_run, spec, run.weights, scored_on, board.part), keep)

    def _checkpoint(self, spec: RunSpec) -> Path:
        return self.plan.out / UNFINISHED / spec.key

    def _keep_run(self, spec: RunSpec, trained: RunResult) -> None:
        log = spec.data.log
        users = [
            name if known else None for name, known in zip(log.users, spec.data.split.trained_users(log), strict=True)
        ]
        self.run(spec).create(*trained, spec.data.source.vocabulary(users))
        self._checkpoint(spec).unlink(missing_ok=True)

    def _keep_trial(self, spec: RunSpec, weights: dict[str, bytes], trained: RunResult) -> None:
        self.run(spec, "trials").create(trained[0])
        weights[spec.key] = trained[1]
        self._checkpoint(spec).unlink(missing_ok=True)
