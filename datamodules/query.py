"""What a model is told about the moment at which it is asked."""

from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

QUERY_PREFIX = "query_"
_OF_EVENTS_ALONE = ("app", "first", "last", "local", "depth")


class Query(SimpleNamespace):
    """When and where a prediction is asked for: tensors in a batch, and plain numbers in a stream.

    `time` is in Unix seconds, and `local` is that on the user's clock. `place` and the context columns, which are
    attributes too, are as in `Events`. Under `suggest` they are the target's, with its time rounded down to the minute.
    Under the other protocols they are those of the latest record.
    """

    time: Any
    local: Any
    place: Any

    @property
    def hour(self) -> Any:
        return hour_of(self.local)

    @property
    def weekday(self) -> Any:
        """0 is Monday."""
        return weekday_of(self.local)

    @property
    def columns(self) -> dict[str, Any]:
        """As the event before it holds it."""
        return {QUERY_PREFIX + name: value for name, value in vars(self).items()}

    def map(self, function: Callable[[Any], Any]) -> Query:
        return Query(**{name: function(value) for name, value in vars(self).items()})

    def __getitem__(self, index: Any) -> Query:
        return self.map(lambda value: value[index])

    @classmethod
    def after(cls, events: Mapping[str, Any]) -> Query:
        """The query that these columns hold for what follows each event, or else that of its last record."""
        if holds_query(events):
            return cls(**{name.removeprefix(QUERY_PREFIX): events[name] for name in events if is_query(name)})
        return cls.at(events["last"], events)

    @classmethod
    def at(cls, time: Any, events: Mapping[str, Any]) -> Query:
        """A query at `time`, with the clock, place and context of these events."""
        surroundings = {name: events[name] for name in events if name not in _OF_EVENTS_ALONE and not is_query(name)}
        return cls(time=time, local=events["local"] + (time - events["first"]), **surroundings)


def query_time(asked: Any, last: Any) -> Any:
    """The minute in which a model is `asked`, or the user's `last` record if that is later. It takes columns too.

    The exact second is withheld, since it gives away how an app was reached.
    """
    wait = asked - asked % 60 - last
    return last + wait * (wait > 0)


def is_query(column: str) -> bool:
    return column.startswith(QUERY_PREFIX)


def holds_query(columns: Iterable[str]) -> bool:
    return f"{QUERY_PREFIX}time" in columns


def hour_of(local: Any) -> Any:
    """The hour of the day at these seconds on the user's clock. It takes values or columns."""
    return local // 3600 % 24


def weekday_of(local: Any) -> Any:
    """Likewise the weekday; 0 is Monday."""
    return (local // 86400 + 3) % 7
