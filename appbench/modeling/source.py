"""A model's code, as it enters a run's key: its own file and the model code that it imports."""

import ast
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from appbench.modeling.module import NextAppModule
from datamodules.storage import digest

_SHARED = ("appbench.models.", "appbench.nn", "appbench.modeling.stateful", "baselines.")


def source_files(model: type[NextAppModule]) -> list[Path]:
    """The files of its classes, and those they import from the shared model code, their own package or their folder."""
    modules = [sys.modules[cls.__module__] for cls in model.__mro__ if _is_model(cls)]
    found: dict[Path, ModuleType] = {}
    while modules:
        module = modules.pop()
        if (path := _path(module)) and path not in found:
            found[path] = module
            modules += [other for other in _imports(module, path) if _belongs(other, module, path)]
    return list(found)


def source_digest(model: type[NextAppModule]) -> str:
    """Comments, docstrings and layout are left out, so that editing a card reruns nothing."""
    return digest(model.__qualname__, sorted(_bare_code(path) for path in source_files(model)), *model.assets)


def _is_model(cls: type) -> bool:
    return issubclass(cls, NextAppModule) and cls is not NextAppModule


def _path(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file) if file and file.endswith(".py") else None


def _imports(module: ModuleType, path: Path) -> Iterator[ModuleType]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.__package__)
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
        yield from (sys.modules[name] for name in names if name in sys.modules)


def _belongs(other: ModuleType, module: ModuleType, path: Path) -> bool:
    package, other_package = module.__name__.split(".")[0], other.__name__.split(".")[0]
    if other_package in ("appbench", "baselines", "datamodules"):
        return other.__name__.startswith(_SHARED)
    home = _path(sys.modules[other_package])
    beside = home is not None and path.parent == (home.parent.parent if home.stem == "__init__" else home.parent)
    return package == other_package or (beside and path.parent.name != "site-packages")


def _bare_code(path: Path) -> str:
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [n for n in node.body if not (isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))]
    return ast.unparse(tree)
