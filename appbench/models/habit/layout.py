"""What Habit remembers of an event, and the columns of its feature matrix. docs/habit.md defines each."""

from typing import Any, Literal, NamedTuple

import numpy as np

RECORD = np.dtype(
    [("first", "i8"), ("dwell", "i4"), ("app", "i4"), ("place", "i4"), ("minute", "i2"), ("day", "u1"), ("depth", "u1")]
)


def record_fields(app: Any, first: Any, last: Any, local: Any, place: Any, depth: Any) -> tuple[Any, ...]:
    """The fields of `RECORD`, from those of an `Event` or from columns of them."""
    return first, last - first, app, place, local // 60 % 1440, (local // 86400 + 3) % 7, np.minimum(depth, 255)


Group = Literal["frequency", "recency", "session", "clock", "transition", "rhythm", "place"]


class Feature(NamedTuple):
    """Its value is log(1 + gain * quantity) / 4."""

    name: str
    group: Group
    gain: float


def _features(gain: float, **groups: str) -> list[Feature]:
    return [Feature(name, group, gain) for group, names in groups.items() for name in names.split()]  # type: ignore[arg-type]


VOTES = _features(
    200,
    frequency="overall events_8 events_32 events_128 events_512 minutes_3 minutes_30 hours_4 hours_36",
    session="this_session opener opener_lately same_depth",
    clock="same_minutes same_hours yesterday same_day_kind",
    transition="after after_lately after_in_session after_dwell after_depth after_pace after_hours after_two "
    "after_run after_previous two_after two_after_previous before soon_after same_second company",
    place="here here_lately after_here",
)
"""Weighted counts of an app's past events, as a share of all apps' counts."""
TRAITS = [
    *_features(1, recency="rank lag idle", frequency="uses known_for", rhythm="last_dwell last_period last_stride"),
    *_features(20, recency="lag_0 lag_1 lag_2 lag_3 lag_4 lag_5 this_minute"),
    *_features(
        50, rhythm="due_in_events due_in_time due_now bounces return_rate return_lately return_after return_alike"
    ),
    *_features(1, rhythm="events_at_risk time_at_risk"),
]
"""Other facts about an app."""
CONTEXT = [
    *_features(
        1, session="dwell pause depth", frequency="remembered busy", transition="after_seen after_two_seen usual_pause"
    ),
    *_features(1, clock="clock_seen", place="here_seen"),
    *_features(10, session="ends_session", clock="night morning"),
]
"""Facts about the moment, the same for every app."""

FEATURES = [*VOTES, *TRAITS, *CONTEXT]
ROW = np.dtype([(feature.name, "f4") for feature in FEATURES])
