"""What Habit remembers of an event, and the columns of its feature matrix. specification.md defines each."""

from typing import Any, NamedTuple

import numpy as np

RECORD = np.dtype(
    [("first", "i8"), ("dwell", "i4"), ("app", "i4"), ("place", "i4"), ("minute", "i2"), ("day", "u1"), ("depth", "u1")]
)


def record_fields(app: Any, first: Any, last: Any, local: Any, place: Any, depth: Any) -> tuple[Any, ...]:
    """The fields of `RECORD`, from those of an `Event` or from columns of them."""
    return first, last - first, app, place, local // 60 % 1440, (local // 86400 + 3) % 7, np.minimum(depth, 255)


class Feature(NamedTuple):
    """The network sees 0.7 * log(1 + gain * quantity) - 1."""

    name: str
    group: str
    gain: float


def _features(gain: float, **groups: str) -> list[Feature]:
    return [Feature(name, group, gain) for group, names in groups.items() for name in names.split()]


VOTES = _features(
    300,
    frequency="overall events_8 events_32 events_256 minutes_3 minutes_30 hours_12 fresh",
    session="this_session opener opener_lately",
    clock="same_minutes same_hours yesterday same_weekday fresh_hours",
    transition="after after_lately after_last after_fresh after_opening after_depth after_pace after_hours after_idle "
    "after_two after_run after_previous two_after before soon_after same_second company",
    rhythm="same_idle",
    dwell="after_dwell",
    place="here here_lately after_here",
)
"""Weighted counts of an app's past events, each turned into a smoothed share."""
RATES = _features(20, session="opens", rhythm="repeats bounces prompt", dwell="long_stays")
"""Shares of an app's own uses."""
TRAITS = [
    *_features(1, frequency="uses", recency="rank lag lag_before", session="last_depth last_pause", dwell="last_dwell"),
    *_features(0.1, frequency="known_for", recency="idle idle_before"),
    *_features(20, recency="lag_0 lag_1 lag_2 lag_3 lag_4 lag_5 this_minute"),
    *_features(50, rhythm="due_in_events due_in_time due_soon due_now"),
    *_features(1, rhythm="events_at_risk time_at_risk"),
    *_features(50, rhythm="return_rate return_lately return_after return_alike"),
]
"""Other facts about an app."""
CONTEXT = [
    *_features(1, dwell="dwell", session="pause previous_pause depth session_length", frequency="busy"),
    *_features(1, transition="after_seen after_two_seen", clock="clock_seen", place="here_seen"),
    *_features(10, session="ends_session", transition="prompts predictable", clock="night morning"),
]
"""Facts about the moment, the same for every app."""

FEATURES = [*VOTES, *RATES, *TRAITS, *CONTEXT]
ROW = np.dtype([(feature.name, "f4") for feature in FEATURES])
