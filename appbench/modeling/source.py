"""A model's code, as it enters a run's key: its own file and the model code that it imports."""

import ast
import sys
from collections.abc import Iterator
from importlib.util import find_spec, resolve_name
from pathlib import Path

from appbench.modeling.module import NextAppModule
from datamodules.storage import digest

_OURS = ("appbench", "baselines", "datamodules")
_SHARED = ("appbench.models.", "appbench.nn", "appbench.modeling.stateful", "baselines.")


def source_files(model: type[NextAppModule]) -> list[Path]:
    """The files of its classes, and those they import from the shared model code, their own package or their folder.

    Imports are read from the text, so those inside functions count whether or not they have run.
    """
    classes = [cls for cls in model.__mro__ if issubclass(cls, NextAppModule) and cls is not NextAppModule]
    pending = [(cls.__module__, _locate(cls.__module__)) for cls in classes]
    found: list[Path] = []
    while pending:
        name, path = pending.pop()
        if path and path not in found:
            found.append(path)
            pending += [(other, _locate(other)) for other in _imports(name, path) if _belongs(other, name, path)]
    return found


def source_digest(model: type[NextAppModule]) -> str:
    """Comments, docstrings and layout are left out, so that editing a card reruns nothing."""
    return digest(model.__qualname__, sorted(_bare_code(path) for path in source_files(model)), *model.assets)


def _locate(name: str) -> Path | None:
    """A module's Python file, found without importing it."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
        return Path(file) if file and file.endswith(".py") else None
    top, *rest = name.split(".")
    spec = find_spec(top)
    if spec is None:
        return None
    stems = [Path(folder, *rest) for folder in spec.submodule_search_locations or []]
    files = [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]
    files += [Path(spec.origin)] if spec.origin and not rest else []
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _imports(name: str, path: Path) -> Iterator[str]:
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _belongs(other: str, name: str, path: Path) -> bool:
    top = other.partition(".")[0]
    if top in _OURS:
        return other.startswith(_SHARED)
    beside = (path.parent / f"{top}.py").is_file() or (path.parent / top).is_dir()
    return top == name.partition(".")[0] or (beside and "." not in name and path.parent.name != "site-packages")


def _bare_code(path: Path) -> str:
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [n for n in node.body if not (isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))]
    return ast.unparse(tree)
