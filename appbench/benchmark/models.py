"""From the names and settings that a user gave to the models that will stand on the board."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from appbench.benchmark.imports import import_large
from appbench.benchmark.request import ModelChoice, Request
from appbench.benchmark.settings import apply_settings, is_range, settings_by_model
from appbench.modeling.config import Choice, Config, Range, WindowConfig
from appbench.modeling.registry import SETS, MissingDependency, ModelCode, find_code, members
from appbench.results.board import Entry
from appbench.results.identity import Identity
from datamodules.errors import UserError, explain
from datamodules.event_log import EventLog

if TYPE_CHECKING:
    from appbench.modeling.module import NextAppModule


@dataclass(frozen=True)
class ModelSpec:
    """A model with its settings, as plain data."""

    code: ModelCode
    name: str
    """What the user wants its row called, if anything."""
    variant: str
    given: dict[str, Any]
    """The settings and ranges that the user stated."""
    config: dict[str, Any]
    changes: dict[str, Any]
    """Where `config` differs from the defaults."""
    space: dict[str, Range]
    card: str
    cost: float
    is_fitted: bool
    """It takes something from the training part, as rules and pretrained models do not."""
    reads_windows: bool
    unsuitable: str
    """Why it cannot be scored on this data, if so."""


def resolve_models(request: Request, scored_on: EventLog) -> tuple[list[ModelSpec], list[tuple[ModelChoice, Entry]]]:
    """The models that load, cheapest first, and the rows of those that do not."""
    import_large("lightning")
    found, absent = [], []
    for choice in _expanded(request.choices):
        try:
            found.append((choice, find_code(choice.model)))
        except MissingDependency as error:
            absent.append((choice, _absent(choice, "skipped", error)))
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            absent.append((choice, _absent(choice, "failed", error)))

    names = [(_names(choice, code), code.load().Config) for choice, code in found]
    specs = [
        _spec(code, choice.name, variant, {**settings, **choice.settings, **changes}, request, scored_on)
        for (choice, code), settings in zip(found, settings_by_model(request.settings, names), strict=True)
        for variant, changes in (request.variants or {"": {}}).items()
    ]
    return sorted(specs, key=lambda spec: spec.cost), absent


def _expanded(choices: list[ModelChoice]) -> list[ModelChoice]:
    expanded: list[ModelChoice] = []
    for choice in choices:
        if choice.model in SETS and choice.name:
            raise UserError(f"{choice.model} is a set of models, so it cannot be called {choice.name}. Name one model.")
        models = members(str(choice.model)) if choice.model in SETS else [choice.model]
        expanded += [each for model in models if (each := replace(choice, model=model)) not in expanded]
    named = [choice.model for choice in expanded if choice.name and not choice.settings]
    return [choice for choice in expanded if choice.name or choice.settings or choice.model not in named]


def _absent(choice: ModelChoice, state: Any, error: BaseException) -> Entry:
    name = Path(choice.model).name if isinstance(choice.model, str) else choice.model.__name__
    return Entry(state, explain(error), identity=Identity(name))


def _names(choice: ModelChoice, code: ModelCode) -> list[str]:
    """What its settings may stand under, from the least particular to the most."""
    given = choice.model if isinstance(choice.model, str) else code.name
    return list(dict.fromkeys([code.name.rpartition(":")[2], code.name, given, choice.name or given]))


def _spec(
    code: ModelCode, name: str, variant: str, given: Mapping[str, Any], request: Request, scored_on: EventLog
) -> ModelSpec:
    from appbench.modeling.module import NextAppModule

    model = code.load()
    try:
        config, space = apply_settings(model.Config, given)
    except UserError as error:
        raise UserError(f"{code.name}: {error}") from error
    for key, value in given.items():
        if is_range(value) and not request.run_budget.trials:
            raise UserError(
                f"{code.name}: {key} is given a range, and nothing is tuned. Add --trials, or give one value."
            )
    defaults = asdict(model.Config())
    tuned = space if request.run_budget.trials else {}
    cannot_transfer = request.test_on and not _is_vocabulary_free(model, config, tuned, scored_on)
    return ModelSpec(
        code=code,
        name=name,
        variant=variant,
        given=dict(given),
        config=asdict(config),
        changes={key: value for key, value in asdict(config).items() if value != defaults[key]},
        space=space,
        card=model.card(),
        cost=model.cost,
        is_fitted=model.fit is not NextAppModule.fit or not (model.is_rule or model.pretrained_on),
        reads_windows=isinstance(config, WindowConfig),
        unsuitable="It has a fixed vocabulary, so it cannot transfer."
        if cannot_transfer
        else model.unsuitable(scored_on) or "",
    )


def _is_vocabulary_free(model: type[NextAppModule], config: Config, space: dict[str, Range], log: EventLog) -> bool:
    """A setting can tie a model to its catalogue, so it is built and asked, also with each choice to be tuned over."""
    from datamodules.schema import Schema

    if not model.vocabulary_free:
        return False
    own, schema = asdict(config), Schema.of(log)
    choices = {key: span.values for key, span in space.items() if isinstance(span, Choice)}
    for change in [{}, *({key: value} for key, values in choices.items() for value in values if value != own[key])]:
        with suppress(Exception, SystemExit):  # training reports it, as a failure of that row alone
            if not model(schema, model.Config.parse(own | change)).vocabulary_free:
                return False
    return True
