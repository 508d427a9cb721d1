"""Measuring a finished board's models again, on this machine, in torch and in ONNX."""

from dataclasses import replace

from appbench.benchmark.data import DataSpec
from appbench.benchmark.status import Status
from appbench.modeling.registry import registered
from appbench.reports import write_reports
from appbench.results.board import Board
from appbench.results.leaderboard import Leaderboard
from appbench.results.lock import exclusive
from appbench.serving.trained import Trained
from appbench.training.costs import measure_costs
from appbench.training.process import CPU, find_devices, run_settings
from datamodules.errors import UserError


def profile_board(
    board: Board, spec: DataSpec, models: list[str] | None, device: str, threads: int | None
) -> Leaderboard:
    data, wanted, say = spec.module(), find_devices(device)[0], Status().say
    with exclusive(board.folder, say), run_settings(threads):
        board = Board.open(board.folder, board.record.id)
        runs = {label: board.runs(entry)[0][0] for label, entry in board.record.entries.items() if entry.runs}
        for name in models or runs:
            label = board.find(name)
            if runs[label].record.model not in registered() and not models:
                say(f"{label}: left as it was. To run its code, name it: --models PATH/{label}")
                continue
            trained = Trained.of(runs[label], name if ".py:" in name else None)
            model = trained.model.to(wanted if trained.model.runs_on(wanted) else CPU)
            costs = measure_costs(model, data.part("all", model.device))
            try:
                from appbench.serving.export.convert import convert, latency_ms

                form = model.cpu().portable()
                costs = replace(costs, onnx_latency_p50_ms=latency_ms(convert(form, label), form))
                through_onnx = f"{costs.onnx_latency_p50_ms:.3f} ms in ONNX"
            except UserError as reason:
                through_onnx = str(reason)
            runs[label].save_costs(costs)
            say(f"{label}: {costs.latency_p50_ms:.3f} ms in torch; {through_onnx}")
        leaderboard = Leaderboard.of(board)
        write_reports(leaderboard)
    return leaderboard
