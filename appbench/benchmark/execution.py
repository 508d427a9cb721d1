"""Executing a plan: make its rows on an executor, and keep the board and its reports up to date as they finish."""

import traceback
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from appbench.benchmark.executors import InProcess, LocalProcesses, executor_for
from appbench.benchmark.experiment import ExperimentFile
from appbench.benchmark.imports import import_large
from appbench.benchmark.live_runs import LiveRuns
from appbench.benchmark.planning import Plan, PlannedRow, choice_of
from appbench.benchmark.request import ModelChoice
from appbench.benchmark.rows import RowMaker, TaskFailed
from appbench.benchmark.settings import format_settings
from appbench.benchmark.status import Status
from appbench.modeling.ranks import GOAL, METRICS
from appbench.reports import write_reports
from appbench.results.board import Board, Entry
from appbench.results.further_metrics import add_metrics
from appbench.results.leaderboard import Leaderboard
from appbench.results.lock import UNFINISHED, exclusive
from appbench.results.placing import Label, place
from appbench.results.stored import Damaged, write_record
from appbench.results.user_scores import user_scores
from appbench.tracking import Tracker
from appbench.training.quiet import quiet
from datamodules.errors import explain
from datamodules.storage import atomic

if TYPE_CHECKING:
    from appbench.benchmark.tasks import RunContext


@dataclass
class Benchmark:
    """A plan that is being executed, and then what came of it."""

    plan: Plan
    board: Board
    tracker: Tracker
    status: Status = field(default_factory=Status)
    entries: dict[PlannedRow, Entry] = field(default_factory=dict)
    """What each of the plan's rows came to. The board may hold other rows too."""
    labels: dict[PlannedRow, str] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    leaderboard: Leaderboard = field(init=False)
    experiment: ExperimentFile = field(init=False)
    live_runs: LiveRuns = field(init=False)

    def run(self, executor: Executor) -> None:
        plan, is_serial = self.plan, isinstance(executor, InProcess)
        self._open()
        for choice, label, entry in plan.absent:
            name = self._enter(choice, label, entry)
            self.status.say(f"{name}: {entry.state}. {entry.note}")
        to_train = [row for row in plan.rows if plan.missing(row)]
        if to_train:
            import_large("lightning")
        self.status.expect({row: plan.cost(row) for row in plan.rows})
        for row, entry in self._finished_rows(executor):
            self.entries[row] = entry
            self.labels[row] = self._enter(choice_of(row), row.label, entry)
            if is_serial:
                self._finish(row)
            self.tracker.log_entry(self.board, self.labels[row])
            self.status.on_row(row, self.labels[row], self._outcome(entry))
            if row in to_train or not is_serial:
                self._write(page=any(each not in self.entries for each in to_train))
        if not is_serial:
            executor.shutdown()
            for row in plan.rows:  # only now is nothing else running
                self._finish(row)
        add_metrics(
            self.board, plan.metrics, [name for name in self.board.record.entries if name not in self.labels.values()]
        )
        self._write()
        self.tracker.log_summary(self.board, self.leaderboard)

    def _open(self) -> None:
        """Take over the rows that the board has already."""
        folder, record = self.board.folder, self.board.record
        if record.id in Board.ids(folder):
            try:
                earlier = Board.open(folder, record.id).record
                record.entries.update(earlier.entries)
                record.metrics.extend(earlier.metrics)
            except Damaged as error:
                self.status.say(f"{error.path} is damaged, so the board starts again. Its runs are kept.")
        self.experiment = ExperimentFile.open(self.board, self.status.say)
        self.live_runs = LiveRuns(self.plan, self.board, self.tracker)
        write_record(self.board.vocabulary_path, self.plan.scored_on[0].source.vocabulary())
        self.status.say(
            f"{record.data['title']}, {record.data['protocol']} protocol, {record.data['split']} split: "
            f"{record.data[record.part]:,} {record.part} targets. Results go to {folder}"
        )

    def _context(self, is_serial: bool = True) -> RunContext:
        from appbench.benchmark.tasks import RunContext

        plan = self.plan
        context = RunContext(plan.devices[0], plan.threads, plan.out / UNFINISHED, plan.request.loggers)
        if is_serial:
            return replace(context, on_epoch=self.status.on_epoch)
        return replace(context, device=context.device.partition(":")[0])

    def _finished_rows(self, executor: Executor) -> Iterator[tuple[PlannedRow, Entry]]:
        """One row after the other, or else several at once, each in a thread that waits for its tasks."""
        if isinstance(executor, InProcess):
            yield from ((row, self._make(row, executor)) for row in self.plan.rows)
            return
        import_module("appbench.benchmark.tasks")  # here, and not in several threads at once
        # The longest go first, so that no core is left to finish one alone.
        rows = sorted(self.plan.rows, key=lambda row: (self.plan.cost(row) > 0, -self.plan.cost(row)))
        # With more rows under way than processes, every row's scoring would queue behind all of the training.
        threads = ThreadPoolExecutor(executor.size if isinstance(executor, LocalProcesses) else max(1, len(rows)))
        try:
            futures = {threads.submit(self._make, row, executor): row for row in rows}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _make(self, row: PlannedRow, executor: Executor) -> Entry:
        context = partial(self._context, isinstance(executor, InProcess))
        try:
            return RowMaker(row, self.plan, executor, context, self.status, self.live_runs).make()
        except TaskFailed as failure:
            assert failure.__cause__ is not None
            return Entry("failed", self._log_failure(row, failure.__cause__), row.model.card, identity=row.identity)

    def _enter(self, choice: ModelChoice, label: Label, entry: Entry) -> str:
        entries = self.board.record.entries
        name, message = place(entries, label, entry)
        if message:
            self.status.say(message)
        if entry.state == "failed":
            self.failed.append(name)
        if entries[name] is entry:
            self.experiment.add(replace(choice, name=name), self.plan, entry)
        add_metrics(self.board, self.plan.metrics, [name])
        return name

    def _finish(self, row: PlannedRow) -> None:
        """Profile a finished row."""
        name, entry = self.labels[row], self.entries[row]
        if not entry.runs:
            return
        if (run := self.board.runs(entry)[0][0]).costs is None:
            from appbench.benchmark.tasks import profile_run

            try:
                costs = profile_run(self._context(), row.first_run, run.weights, self.plan.scored_on[0])
            except Exception as error:
                self.failed.append(name)
                note = f"Profiling failed. {self._log_failure(row, error)}"
                self.board.record.entries[name] = replace(self.board.record.entries[name], note=note)
            else:
                run.save_costs(costs)

    def _outcome(self, entry: Entry) -> str:
        if not entry.runs:
            return f"failed. {entry.note}"
        scores = dict(zip(METRICS, user_scores(self.board, entry).by_seed.mean(0), strict=True))
        return f"ACC@1 {scores['acc@1']:.2f}, MRR@5 {scores['mrr@5']:.2f}"

    def _log_failure(self, row: PlannedRow, error: BaseException) -> str:
        """Keep the traceback, and say what the error was."""
        with (self.board.folder / "failures.log").open("a", encoding="utf-8") as log:
            log.write(f"{row.label.text()}\n{''.join(traceback.format_exception(error))}\n")
        return explain(error)

    def _write(self, page: bool = True) -> None:
        """The page takes longest, so between rows it is written only while there is training to wait for."""
        self.board.save()
        self.experiment.save(self.plan)
        self.leaderboard = Leaderboard.of(self.board)
        tuned = [row.records[0] for row in self.leaderboard.rows if row.entry.trials]
        if tuned:
            tuned.sort(key=lambda record: record.validation[GOAL])  # of a model's rows, the best stands
            with atomic(self.board.folder / "tuned.toml") as scratch:
                scratch.write_text(format_settings({each.model: each.config for each in tuned}), encoding="utf-8")
        write_reports(self.leaderboard, page=page)


def execute(plan: Plan, executor: Executor | None = None) -> Benchmark:
    """Do whatever of the plan is missing, by default where its request says. The executor is shut down afterwards."""
    request = plan.request
    board = Board(plan.out, replace(plan.board, entries={}, metrics=[]))
    benchmark = Benchmark(plan, board, Tracker(request.wandb_project, request.wandb_entity))
    status = benchmark.status
    benchmark.tracker.say = status.say
    if any(row.needs_tuning for row in plan.rows):
        import_module("optuna")  # before it is made quiet, since importing it sets its log level
    with (
        executor or executor_for(plan) as workers,
        exclusive(plan.out, status.say),
        closing(benchmark.tracker),
        quiet("optuna"),
        status.live,
    ):
        benchmark.run(workers)
    return benchmark
