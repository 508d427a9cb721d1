from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from appbench.benchmark.imports import import_large
from appbench.modeling.config import Choice
from appbench.modeling.registry import MissingDependency, find_model, members, registered


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="a name or file.py:Class, to show its card and settings")


def run(options: Namespace) -> None:
    import_large("lightning")
    if options.model:
        _show(options.model)
    else:
        _list()


def _list() -> None:
    default, every = set(members("default")), set(members("all"))
    sets = {"Default": default, "Also in `all`": every - default, "By name only": set(registered()) - every}
    for title, names in sets.items():
        print(title)
        for name in sorted(names):
            try:
                summary = find_model(name).card().partition("\n")[0]
            except MissingDependency as error:
                summary = str(error)
            print(f"  {name:<18}{summary}")


def _show(name: str) -> None:
    model = find_model(name)
    print(model.card())
    space, defaults = model.Config.space(), asdict(model.Config())
    if defaults:
        print(f"\n{'Setting':<18}{'Default':<22}Tuned over")
    for key, default in defaults.items():
        span, text = space.get(key), ""
        if isinstance(span, Choice):
            text = ", ".join(map(str, span.values))
        elif span:
            text = f"{span.low} to {span.high}{' (log)' if span.log else ''}"
        print(f"{key:<18}{default!s:<22}{text}".rstrip())
