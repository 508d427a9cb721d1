from argparse import ArgumentParser, Namespace
from pathlib import Path

from appbench.benchmark.imports import import_large
from appbench.cli.options import add_run_options


def add_arguments(parser: ArgumentParser) -> None:
    add_run_options(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: RUN/export/MODEL")


def run(options: Namespace) -> None:
    import_large("lightning")
    from appbench.serving.export import export
    from appbench.serving.trained import Trained

    trained = Trained.open(options.run, options.model)
    folder = options.out or Path(options.run or "", "export", trained.name.rpartition(":")[2])
    files = export(trained, folder)
    print(f"Wrote {trained.name} to {folder}, checked against torch in onnxruntime: {', '.join(files)}")
