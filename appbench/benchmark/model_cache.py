"""Remembering what the built-in models said of themselves, so that planning need not import them, and torch, again."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict
from pathlib import Path
from typing import Any

from appbench.benchmark.models import ModelSpec, resolve_models
from appbench.benchmark.request import ModelChoice, Request
from appbench.modeling.config import Between, Choice
from appbench.modeling.registry import ModelCode, has_plug_ins, registered
from appbench.results.board import Entry
from datamodules.event_log import EventLog
from datamodules.storage import atomic, cache_dir, digest
from datamodules.user_code import OUR_PACKAGES

_began_fresh = ContextVar("began_fresh", default=False)


def _is_fresh() -> bool:
    """Once models are imported, they may have been changed in memory, or their files edited since."""
    return _began_fresh.get() or "appbench.modeling.module" not in sys.modules


@contextmanager
def planning_together() -> Iterator[None]:
    """Inside, every plan's models are remembered, although the first plan imports them."""
    token = _began_fresh.set(_is_fresh())
    try:
        yield
    finally:
        _began_fresh.reset(token)


def remembered_models(request: Request, scored_on: EventLog) -> tuple[list[ModelSpec], list[tuple[ModelChoice, Entry]]]:
    """What `resolve_models` gives. A user's code may depend on anything, so it is always asked again."""
    if not _is_fresh() or has_plug_ins():
        return resolve_models(request, scored_on)
    path = cache_dir() / "models" / f"{_key(request, scored_on)}.json"
    with suppress(OSError, KeyError, TypeError, ValueError):
        return [_from_json(**values) for values in json.loads(path.read_bytes())], []
    models, absent = resolve_models(request, scored_on)
    if not absent and all(model.code.built_in for model in models):
        with suppress(OSError), atomic(path) as scratch:
            scratch.write_text(json.dumps([_to_json(model) for model in models]))
    return models, absent


def _key(request: Request, log: EventLog) -> str:
    root = Path(__file__).parents[2]
    code = sorted(file for name in OUR_PACKAGES for file in (root / name).rglob("*") if file.suffix in (".py", ".pt"))
    asked = request.choices, request.settings, request.variants, request.run_budget.trials, bool(request.test_on)
    return digest(repr(asked), log.digest, log.name, asdict(log.protocol), registered(), sys.version, *code)


def _to_json(model: ModelSpec) -> dict[str, Any]:
    space = {name: asdict(span) for name, span in model.space.items()}
    return vars(model) | {"code": [model.code.name, model.code.source], "space": space}


def _from_json(code: list[str], space: dict[str, Any], **values: Any) -> ModelSpec:
    ranges = {
        name: Choice(tuple(span["values"])) if "values" in span else Between(**span) for name, span in space.items()
    }
    return ModelSpec(code=ModelCode.of_built_in(*code), space=ranges, **values)
