"""How simulated people use their phones. Only the position within a session is a Python loop."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.int64]

HOUR, DAY = 3600, 86400
HOME, WORK, SHOPS, TRANSIT = range(4)
PLACE_KINDS = 4  # a place's kind is its id modulo this
DAY_PARTS = 6
OWN_APPS, COMMON_APPS = 28, 16  # each user has so many, and the most popular are on every phone
MEAN_SESSION = 8.4  # events
GLANCE = 15  # seconds; after a shorter stay, people tend to switch back
BLOCK = 500_000  # events simulated at once, which bounds the working memory
ACTIVITY = np.array([3, 1, 1, 1, 1, 2, 5, 9, 10, 9, 9, 10, 12, 11, 9, 9, 10, 11, 12, 13, 14, 13, 10, 6])  # by hour


@dataclass(frozen=True)
class World:
    """What there is to use, where and when. Apps are numbered by falling popularity."""

    apps: int
    places: int
    start: datetime
    days: int


@dataclass(frozen=True)
class Habits:
    """Tables of apps, with a row for each user."""

    own: Ints  # [users, OWN_APPS], favourites first
    after: Ints  # [users, apps]
    at_time: Ints  # [users, DAY_PARTS]
    at_place: Ints  # [users, PLACE_KINDS]


def simulate(world: World, events: Ints, records: Ints, rng: np.random.Generator) -> pl.DataFrame:
    """Integer `user`, `time`, `app` and `place`, in order. User u has `events[u]` events in `records[u]` rows."""
    habits = _draw_habits(world, len(events), rng)
    block = (np.cumsum(events) - events) // BLOCK
    blocks = np.split(np.arange(len(events)), np.flatnonzero(np.diff(block)) + 1)
    return pl.concat(_simulate_users(world, habits, users, events[users], records[users], rng) for users in blocks)


def points_of_interest(places: int, columns: list[str], rng: np.random.Generator) -> pl.DataFrame:
    """Counts for each place, in order of id. Each kind of place is rich in its own share of the columns."""
    typical = np.arange(places)[:, None] % PLACE_KINDS == np.arange(len(columns)) % PLACE_KINDS
    return pl.DataFrame(rng.poisson(np.where(typical, 20, 1)), schema=columns, orient="row")


def apportion(total: int, weights: NDArray[np.float64]) -> Ints:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    return np.diff(np.rint(np.cumsum(weights) / weights.sum() * total), prepend=0).astype(np.int64)


def _draw_habits(world: World, users: int, rng: np.random.Generator) -> Habits:
    liking = rng.gumbel(size=(users, world.apps)) - 1.2 * np.log(np.arange(world.apps) + 2)
    liking[:, :COMMON_APPS] += 100
    own = np.argsort(-liking, axis=1)[:, :OWN_APPS]

    def table(cues: int) -> Ints:
        """For each cue, most people follow a common custom. The rest have their own."""
        custom = (np.arange(cues) + rng.integers(1, COMMON_APPS, size=cues)) % COMMON_APPS  # never the cue itself
        personal = np.take_along_axis(own, rng.integers(OWN_APPS, size=(users, cues)), axis=1)
        return np.where(rng.random((users, cues)) < 0.88, custom, personal)

    return Habits(own, table(world.apps), table(DAY_PARTS), table(PLACE_KINDS))


def _simulate_users(
    world: World, habits: Habits, users: Ints, events: Ints, records: Ints, rng: np.random.Generator
) -> pl.DataFrame:
    user = np.repeat(np.arange(len(users)), events)
    user_start = np.cumsum(events) - events
    opens = rng.random(len(user)) < 1 / MEAN_SESSION
    opens[user_start] = True
    starts = np.flatnonzero(opens)
    lengths = np.diff(starts, append=len(user))

    spare = records - events
    joins = rng.integers(np.repeat(user_start, spare), np.repeat(user_start + events, spare))
    size = 1 + np.bincount(joins, minlength=len(user))
    # An event's records, and a session's events, stay well under 300 seconds apart.
    dwell = np.minimum(rng.lognormal(3.3, 1.2, len(user)), 280 * (size - 1))
    pause = np.minimum(1 + rng.exponential(8, len(user)), 200)
    pause[starts + lengths - 1] = 330
    # Whoever has more to do than fits in half of the days lives faster.
    pace = np.minimum(1, world.days * DAY / 2 / np.bincount(user, dwell + pause))[user]
    first = _schedule(world, user, starts, lengths, (dwell + pause) * pace, rng)
    place = np.repeat(_locate(world, user[starts], first[starts].astype(np.int64), rng), lengths)
    app = _choose_apps(habits, users[user], first.astype(np.int64), place, dwell, starts, lengths, rng)

    spacing = dwell * pace / np.maximum(size - 1, 1)
    rank = np.arange(size.sum()) - np.repeat(np.cumsum(size) - size, size)
    return pl.DataFrame(
        {
            "user": np.repeat(users[user].astype(np.int32), size),
            "time": (np.repeat(first, size) + rank * np.repeat(spacing, size)).astype(np.int64),
            "app": np.repeat(app.astype(np.int16), size),
            "place": np.repeat(place.astype(np.int16), size),
        }
    )


def _schedule(
    world: World, user: Ints, starts: Ints, lengths: Ints, takes: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """When each event begins. A session starts at a waking hour, or once the session before it is over."""
    count = len(starts)
    hour = rng.choice(24, count, p=ACTIVITY / ACTIVITY.sum()) + rng.random(count)
    wish = rng.integers(world.days, size=count) * DAY + hour * HOUR
    elapsed = np.cumsum(takes) - takes
    # Each user gets a stretch of one long timeline, so that one sort and one running maximum serve them all.
    stretch = user[starts] * 2.0 * world.days * DAY
    idle = np.maximum.accumulate(np.sort(wish + stretch) - elapsed[starts]) - stretch
    # What would run past the last day is brought forward.
    idle = np.minimum(idle, world.days * DAY - np.cumsum(np.bincount(user, takes))[user[starts]])
    return world.start.replace(tzinfo=UTC).timestamp() + np.repeat(idle, lengths) + elapsed


def _locate(world: World, user: Ints, time: Ints, rng: np.random.Generator) -> Ints:
    """Where each session happens: at work in office hours, else at home, and now and then out."""
    hour, weekday = time // HOUR % 24, (time // DAY + 3) % 7
    kind = np.where((weekday < 5) & (hour >= 9) & (hour < 18), WORK, HOME)
    out = (hour >= 7) & (rng.random(len(user)) < 0.3)
    kind = np.where(out, rng.choice([SHOPS, TRANSIT], len(user)), kind)
    districts = world.places // PLACE_KINDS
    usual = rng.integers(districts, size=(user[-1] + 1, PLACE_KINDS))[user, kind]
    return (usual + out * rng.integers(4, size=len(user))) % districts * PLACE_KINDS + kind


def _choose_apps(
    habits: Habits,
    user: Ints,
    time: Ints,
    place: Ints,
    dwell: NDArray[np.float64],
    starts: Ints,
    lengths: Ints,
    rng: np.random.Generator,
) -> Ints:
    """Each event switches back, follows from the app before, suits the time or the place, or is just a favourite."""
    count = len(user)
    back = rng.random(count) < np.where(np.roll(dwell, 1) < GLANCE, 0.4, 0.03)
    motive = rng.random(count)
    follows = motive < 0.55
    slot = ((OWN_APPS + 1) ** rng.random(count)).astype(np.int64) - 1  # about Zipf's law
    at_time = habits.at_time[user, time % DAY * DAY_PARTS // DAY]
    at_place = habits.at_place[user, place % PLACE_KINDS]
    app = np.select([motive > 0.83, motive > 0.71], [at_time, at_place], habits.own[user, slot])
    for position in range(1, lengths.max()):
        starts, lengths = starts[lengths > position], lengths[lengths > position]
        now = starts + position
        current = app[now - 1]
        choice = np.where(follows[now], habits.after[user[now], current], app[now])
        if position > 1:
            choice = np.where(back[now], app[now - 2], choice)
        for shift in (0, 1):  # the same app again would be no switch, and two favourites cannot both be it
            choice = np.where(choice == current, habits.own[user[now], (slot[now] + shift) % OWN_APPS], choice)
        app[now] = choice
    return app
