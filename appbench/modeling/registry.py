"""Finding a model's code: by entry point, as `file.py:Class`, or as a class."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, EntryPoints
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from appbench.modeling.fingerprint import Fingerprint
from appbench.modeling.source import source_digest
from datamodules.errors import UserError, did_you_mean
from datamodules.plug_ins import registered_in
from datamodules.storage import digest
from datamodules.user_code import OUR_PACKAGES, UserCode, split_reference

if TYPE_CHECKING:
    from appbench.modeling.module import NextAppModule

SETS = ("rules", "default", "all")


class MissingDependency(UserError):
    """A model needs a package that is not installed."""


@dataclass
class ModelCode:
    """A model's class, as it was when it was found. It pickles, so that another process runs the very same code."""

    name: str
    """A registered name, `file.py:Class` with no folder, or the name of a class."""
    source: str
    """A hash of the code."""
    path: Path | None = None
    """The file that defines it, unless it is registered or a notebook's."""
    built_in: bool = False
    _recipe: Any = None
    _loaded: Any = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        recipe = _pickle_by_value(self._loaded) if self._recipe is None else self._recipe
        return vars(self) | {"_recipe": recipe, "_loaded": None}

    @classmethod
    def of_built_in(cls, name: str, source: str) -> ModelCode:
        """It is imported only when it is loaded."""
        return cls(name, source, None, True, _entry_points()[name])

    @property
    def is_registered(self) -> bool:
        return self.path is None and self._recipe is not None

    @property
    def user_code(self) -> UserCode | None:
        return self._recipe[0] if isinstance(self._recipe, tuple) else None

    def load(self) -> type[NextAppModule]:
        if self._loaded is None and isinstance(self._recipe, bytes):
            import cloudpickle

            self._loaded = cloudpickle.loads(self._recipe)
        elif self._loaded is None:
            model = _load(self._recipe)
            if source_digest(model, self.user_code) != self.source:
                raise UserError(f"The code of {self.name} differs here from the command's own. Run the command again.")
            self._loaded = model
        return self._loaded


def _entry_points() -> EntryPoints:
    return registered_in("appbench.models")


def has_plug_ins() -> bool:
    return any(entry.module.partition(".")[0] not in OUR_PACKAGES for entry in _entry_points())


def registered() -> list[str]:
    return sorted(_entry_points().names)


def members(set_name: str) -> list[str]:
    """The registered models that declare themselves to be of the set `rules`, `default` or `all`."""
    names = []
    for entry in _entry_points():
        try:
            model = _load(_recipe(entry))
            is_member = {"rules": model.is_rule, "default": model.included_in == "default"}
            belongs = model.included_in != "none" and is_member.get(set_name, True)
        except Exception:  # a broken plug-in is shown under `all`, and troubles no other set
            belongs = set_name == "all"
        if belongs:
            names.append(entry.name)
    return sorted(set(names))


def find_model(model: str | type[NextAppModule]) -> type[NextAppModule]:
    """A model's class, by its registered name or as `file.py:Class`."""
    return find_code(model).load()


def find_code(wanted: str | type[NextAppModule]) -> ModelCode:
    if not isinstance(wanted, str):
        return _from_class(wanted)
    if reference := split_reference(wanted):
        path, recipe = reference[0].resolve(), (UserCode.of_file(reference[0]), reference[1])
        name, model = f"{path.name}:{reference[1]}", _checked(_load(recipe), wanted)
        return ModelCode(name, source_digest(model, recipe[0]), path, False, recipe, model)
    if wanted not in registered():
        guess = did_you_mean(wanted, [*registered(), *SETS])
        raise UserError(
            f"There is no model {wanted!r}.{guess} `appbench models` lists them; your own is file.py:Class."
        )
    entry = _entry_points()[wanted]
    try:
        model = _checked(_load(found := _recipe(entry)), wanted)
    except ModuleNotFoundError as error:
        raise MissingDependency(f"{wanted} needs the package {error.name}, which is not installed.") from error
    source = source_digest(model, found[0] if isinstance(found, tuple) else None)
    return ModelCode(wanted, source, None, entry.module.partition(".")[0] in OUR_PACKAGES, found, model)


def _recipe(entry: EntryPoint) -> EntryPoint | tuple[UserCode, str]:
    """A plug-in that is installed for editing is the user's code like any other."""
    code = UserCode(entry.module)
    return (code, entry.attr) if code.file(entry.module) else entry


def _load(recipe: EntryPoint | tuple[UserCode, str]) -> Any:
    return recipe[0].get(recipe[1]) if isinstance(recipe, tuple) else recipe.load()


def _checked(model: Any, name: object) -> type[NextAppModule]:
    from appbench.modeling.module import NextAppModule

    if not (isinstance(model, type) and issubclass(model, NextAppModule)):
        raise UserError(
            f"{name} is not a subclass of appbench.NextAppModule. Give a model as a name, file.py:Class or a class."
        )
    for package in model.requires:
        if not find_spec(package):
            raise MissingDependency(f"{name} needs the package {package}, which is not installed.")
    return model


def _from_class(wanted: Any) -> ModelCode:
    model = _checked(wanted, getattr(wanted, "__name__", f"A {type(wanted).__name__}"))
    for entry in _entry_points():
        is_ours = entry.module.partition(".")[0] in OUR_PACKAGES and model.__module__.startswith(entry.module)
        if is_ours and entry.attr == model.__name__ and entry.load() is model:
            return find_code(entry.name)
    fingerprint = Fingerprint(model)
    source = digest(
        fingerprint.digest, source_digest(model, modules=fingerprint.libraries if fingerprint.modules else ())
    )
    file = getattr(sys.modules.get(model.__module__), "__file__", None)
    can_be_named = file and model.__module__ != "__main__" and model.__qualname__ == model.__name__
    return ModelCode(model.__name__, source, Path(str(file)).resolve() if can_be_named else None, _loaded=model)


def _pickle_by_value(model: type) -> bytes:
    """With the user's modules that it uses, since their files may have changed, or be on another machine."""
    import cloudpickle

    names = Fingerprint(model).modules - {"__main__"} - cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as undo:
        for module in filter(None, map(sys.modules.get, names)):
            cloudpickle.register_pickle_by_value(module)
            undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(model)
