"""The named sets of options that decide which records become events, and which events are targets."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from datamodules.errors import UserError

SPLITS = ("standard", "cold", "time")
FOLDS = 10


def _option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Protocol:
    """The defaults are the `paper` protocol."""

    launches_only: bool = _option(False, "keep only the records that stand for a launch")
    merge_gap: int = _option(300, "a record joins the event before if it has the same app and is less than N s later")
    min_events: int = _option(50, "drop users with fewer events")
    session_gap: int = _option(300, "a pause of more than N s starts a session")
    max_session: int = _option(5000, "drop sessions with more events")
    min_history: int = _option(8, "a target needs N earlier events")
    within_session: bool = _option(True, "windows, and the history that a target needs, stay inside one session")
    known_apps_only: bool = _option(True, "in the cold split, drop test targets whose app no training user has")
    query_at_target: bool = _option(False, "tell the model the target's minute, place and context")

    def __post_init__(self) -> None:
        for option in fields(self):
            least = 1 if option.name in ("min_history", "max_session") else 0
            if getattr(self, option.name) < least:
                raise UserError(f"--{option.name.replace('_', '-')} must be at least {least}.")

    def merges(self, same_app: Any, pause: Any) -> Any:
        """Whether a record joins its user's latest event, `pause` seconds after it. It takes values or columns."""
        return same_app & (pause < self.merge_gap)

    def opens_session(self, pause: Any) -> Any:
        """Whether an event starts a session, `pause` seconds after its user's latest record."""
        return pause > self.session_gap

    @property
    def name(self) -> str:
        return next((name for name, named in PROTOCOLS.items() if named == self), "custom")


_LAUNCH = Protocol(launches_only=True, min_history=1, within_session=False, known_apps_only=False)
PROTOCOLS = {"paper": Protocol(), "launch": _LAUNCH, "suggest": replace(_LAUNCH, query_at_target=True)}
"""The named protocols: `paper`, `launch` and `suggest`."""


def as_protocol(protocol: str | Protocol) -> Protocol:
    if isinstance(protocol, Protocol):
        return protocol
    if protocol not in PROTOCOLS:
        raise UserError(f"There is no protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[protocol]
