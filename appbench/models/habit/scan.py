"""The compiled scan that turns a user's remembered events into a row of quantities for each of their apps.

Arrays of `RECORD` and `ROW` are read by field name. An app's row is its rank by recency, so that no result can depend
on app ids. specification.md has the same in formulas.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from appbench.models.habit.layout import CONTEXT, FEATURES, RATES, VOTES

MINUTE, HOUR, DAY = 60, 3600, 86400
N_VOTES, N_RATES, N_OWN, N_FEATURES = len(VOTES), len(RATES), len(FEATURES) - len(CONTEXT), len(FEATURES)
STRIDES = 16  # returns after this many events or more are not told apart
PROMPT = 5  # seconds

_step = njit(fastmath=True, error_model="numpy")


@njit(cache=True, fastmath=True, error_model="numpy")
def scan(records: Any, starts: Any, ends: Any, rows: Any, table: Any, apps: Any, quantities: Any) -> None:
    """For each past `records[start:end]`, fill in its likeliest `apps`, and the `quantities` of the first few.

    `rows` and `table` are one scratch array, seen as `ROW` and as floats. Its last row is for totals and context.
    """
    for target in range(len(ends)):
        past = records[starts[target] : ends[target]]
        row_of, app_of, earlier = _number_apps(past)
        for row in range(-1, len(app_of)):
            for column in range(N_FEATURES):
                table[row, column] = 0
        _describe_uses(past, row_of, earlier, rows)
        _count_returns(past, row_of, earlier, rows[: len(app_of)])
        _count_votes(past, row_of, rows)
        _count_transitions(past, row_of, earlier, rows)
        _normalise(rows, table, len(app_of))
        _describe_moment(past, row_of, len(app_of), rows[-1])
        for position, row in enumerate(_likeliest(rows[: len(app_of)])[: apps.shape[1]]):
            apps[target, position] = app_of[row]
            if position < quantities.shape[1]:
                for column in range(N_FEATURES):
                    quantities[target, position, column] = table[row if column < N_OWN else -1, column]


@_step
def _near(distance: float, reach: float) -> float:
    """1 at no distance, a half at 0.3 of the reach, and 0 from the reach on."""
    return max(0.0, 1 - distance / reach) ** 2


@_step
def _alike(one: float, other: float) -> float:
    return min(one, other) / max(one, other)


@_step
def _fade(lag: int) -> float:
    return 128 / (128 + lag)


@_step
def _end(event: Any) -> int:
    return event.first + event.dwell


@_step
def _pause(past: Any, index: int) -> int:
    """Seconds between an event and the one before."""
    return max(0, past[index].first - _end(past[index - 1])) if index > 0 else 0


@_step
def _minutes_apart(event: Any, current: Any) -> int:
    """On the clock face, from an event's start to the current event's end."""
    apart = abs(event.minute - (current.minute + current.dwell // MINUTE) % 1440)
    return min(apart, 1440 - apart)


@_step
def _number_apps(past: Any) -> tuple[Any, Any, Any]:
    """Each event's row, each row's app, and the index of the same app's use before each event, or -1."""
    highest = 0
    for event in past:
        highest = max(highest, event.app)
    later, used = np.zeros(highest + 1, np.int32), 0  # by app: 1 + the index of its next use
    row_of, app_of, earlier = np.empty((3, len(past)), np.int32)
    for index in range(len(past) - 1, -1, -1):
        app = past[index].app
        if later[app]:
            row_of[index], earlier[later[app] - 1] = row_of[later[app] - 1], index
        else:
            row_of[index], app_of[used], used = used, app, used + 1
        later[app], earlier[index] = index + 1, -1
    return row_of, app_of[:used], earlier


@_step
def _describe_uses(past: Any, row_of: Any, earlier: Any, rows: Any) -> None:
    """How each app was last used, and how often it has come back after as long an absence as the present one."""
    latest, now = len(past) - 1, _end(past[-1])
    for index in range(latest, -1, -1):
        event, row, lag = past[index], rows[row_of[index]], latest - index
        if row.uses == 0:
            row.rank, row.lag, row.idle = row_of[index], lag, max(0, now - _end(event))
            row.last_dwell, row.last_depth, row.last_pause = event.dwell, event.depth, _pause(past, index)
            row.this_minute = _end(event) // MINUTE == now // MINUTE
        elif row.uses == 1:
            row.lag_before, row.idle_before = lag, max(0, now - _end(event))
        row.uses += 1
        row.known_for = lag
        if lag < 6:
            row.lag_0 += lag == 0
            row.lag_1 += lag == 1
            row.lag_2 += lag == 2
            row.lag_3 += lag == 3
            row.lag_4 += lag == 4
            row.lag_5 += lag == 5
        if earlier[index] < 0:
            continue
        weight, stride = 32 / (32 + row.uses), index - earlier[index]
        wait = event.first - _end(past[earlier[index]]) - row.idle
        row.opens += weight * (event.depth == 0)
        row.repeats += weight * (stride == 1)
        row.bounces += weight * (stride == 2)
        row.prompt += weight * (_pause(past, index) < PROMPT)
        row.long_stays += weight * event.dwell / (event.dwell + 30)
        row.events_at_risk += weight * (stride > row.lag)
        row.due_in_events += weight * ((stride > row.lag) & (stride <= 1.25 * row.lag + 1))
        row.time_at_risk += weight * (wait >= 0)
        row.due_in_time += weight * ((wait >= 0) & (wait <= 0.25 * row.idle + MINUTE))
        row.due_soon += weight * ((wait >= 0) & (wait <= 310))
        row.due_now += weight * _near(abs(wait), 5 + 0.02 * row.idle)


@_step
def _count_returns(past: Any, row_of: Any, earlier: Any, rows: Any) -> None:
    """How often the user goes back, to any app, by as many events as each app now lies behind."""

    def stride(index: int) -> int:
        return min(index - earlier[index], STRIDES) if earlier[index] >= 0 else STRIDES

    def situation(index: int) -> int:
        return 3 * min(stride(index), 4) + min(past[index].depth, 2)

    latest = len(past) - 1
    returns = np.zeros((STRIDES + 1, 4))  # row 0 is the total
    for index in range(max(1, latest - 511), latest + 1):
        weight, lately = _near(latest - index, 512), _near(latest - index, 32)
        after, alike = row_of[index - 1] == 0, situation(index - 1) == situation(latest)
        for kind, vote in enumerate((weight, lately, weight * after, weight * alike)):
            returns[stride(index), kind] += vote
            returns[0, kind] += vote
    for row in rows:
        if row.lag + 1 < STRIDES:
            count, total = returns[int(row.lag) + 1], returns[0]
            row.return_rate, row.return_lately = count[0] / (total[0] + 1), count[1] / (total[1] + 1)
            row.return_after, row.return_alike = count[2] / (total[2] + 1), count[3] / (total[3] + 1)


@_step
def _count_votes(past: Any, row_of: Any, rows: Any) -> None:
    """Each past event votes for its app, by how near it lies in events, in time and on the clock."""
    latest, current = len(past) - 1, past[-1]
    for index in range(len(past)):
        event, row, lag = past[index], rows[row_of[index]], latest - index
        age, apart = max(0, _end(current) - event.first), _minutes_apart(event, current)
        row.overall += _fade(lag)
        row.opener += _fade(lag) * (event.depth == 0)
        if lag < 256:
            row.events_8 += _near(lag, 8)
            row.events_32 += _near(lag, 32)
            row.events_256 += _near(lag, 256)
            row.this_session += lag <= current.depth
            row.opener_lately += _near(lag, 64) * (event.depth == 0)
        if age < 12 * HOUR:
            row.minutes_3 += _near(age, 3 * MINUTE)
            row.minutes_30 += _near(age, 30 * MINUTE)
            row.hours_12 += _near(age, 12 * HOUR)
        elif apart < 240:
            row.same_minutes += _near(apart, 45)
            row.same_hours += _near(apart, 240)
            row.yesterday += _near(apart, 120) * (age < 36 * HOUR)
            row.same_weekday += _near(apart, 240) * (event.day == current.day)


@_step
def _count_transitions(past: Any, row_of: Any, earlier: Any, rows: Any) -> None:
    """Each past event votes for its app, by how much the moment before it resembles the present."""
    latest, current, moment = len(past) - 1, past[-1], rows[-1]
    last_current, currents_left, company = -1, rows[0].uses - 1, 0.0
    for index in range(1, len(past)):
        event, row, before, neighbour = past[index], rows[row_of[index]], past[index - 1], rows[row_of[index - 1]]
        weight, lately, here = _fade(latest - index), _near(latest - index, 128), before.place == current.place
        idle = max(0, _end(before) - _end(past[earlier[index]])) if earlier[index] >= 0 else 10 * DAY
        same_idle, hours = _alike(idle + 10, row.idle + 10), _near(_minutes_apart(event, current), 240)
        fresh = (earlier[index] < 0) | (index - earlier[index] > 10)
        company = max(1e-6, 0.7 * company) + _near(neighbour.lag, 12) / math.sqrt(neighbour.uses)
        row.fresh += weight * fresh
        row.fresh_hours += hours * fresh
        row.same_idle += weight * same_idle**2
        row.here += weight * here
        row.here_lately += lately * here
        row.company += weight * (10 * company) ** 4
        row.after_previous += weight * (row_of[index - 1] == row_of[latest - 1])
        row.two_after += weight * (index > 1 and row_of[index - 2] == 0)
        neighbour.before += weight * (row_of[index] == 0)
        if row_of[index - 1] == 0:
            last_current, currents_left, run = index - 1, currents_left - 1, 1
            while run < min(index, 6) and row_of[index - 1 - run] == row_of[latest - run]:
                run += 1
            row.after += weight
            row.after_lately += lately
            row.after_last += _near(currents_left, 4)
            row.after_fresh += weight * fresh
            row.after_opening += weight * (event.depth == 0)
            row.after_depth += weight * (min(before.depth, 3) == min(current.depth, 3))
            row.after_pace += weight * _alike(_pause(past, index - 1) + 1, _pause(past, latest) + 1)
            row.after_hours += weight * hours
            row.after_idle += weight * same_idle
            row.after_two += weight * (run > 1)
            row.after_run += weight * max(0, run - 2) ** 2
            row.after_dwell += weight * _alike(before.dwell + 1, current.dwell + 1)
            row.after_here += weight * here
            moment.prompts += weight * (_pause(past, index) < PROMPT)
        if last_current >= 0:
            since = event.first - _end(past[last_current])
            row.soon_after += weight * _near(index - last_current, 12) * (since < 10 * MINUTE)
            row.same_second += weight * (since <= 1)


@_step
def _normalise(rows: Any, table: Any, used: int) -> None:
    """Turn counts into shares. Votes lean on the app's overall share, which is the first column."""
    for rank in range(used):
        for column in range(N_VOTES):
            table[-1, column] += table[rank, column]
    for rank in range(used):
        row, overall = rows[rank], table[rank, 0] / (table[-1, 0] + 1)
        for column in range(N_VOTES):
            table[rank, column] = table[rank, column] / (table[-1, column] + 1) + overall / 5
        for column in range(N_VOTES, N_VOTES + N_RATES):
            table[rank, column] /= 32 * math.log1p(row.uses / 32) + 1
        row.due_in_events /= row.events_at_risk + 1
        row.due_in_time /= row.time_at_risk + 1
        row.due_soon /= row.time_at_risk + 1
        row.due_now /= row.time_at_risk + 1


@_step
def _describe_moment(past: Any, row_of: Any, used: int, moment: Any) -> None:
    latest, current = len(past) - 1, past[-1]
    moment.dwell, moment.depth, moment.busy = current.dwell, current.depth, moment.minutes_30
    moment.pause, moment.previous_pause = _pause(past, latest), _pause(past, latest - 1)
    moment.session_length = max(0, _end(current) - past[max(0, latest - current.depth)].first)
    moment.after_seen, moment.after_two_seen = moment.after, moment.after_two
    moment.clock_seen, moment.here_seen = moment.same_hours, moment.here
    moment.ends_session = moment.after_opening / (moment.after + 1)
    moment.prompts /= moment.after + 1
    angle = 2 * math.pi * current.minute / 1440
    moment.night, moment.morning = (1 + math.cos(angle)) / 2, (1 + math.sin(angle)) / 2
    follower, total = np.zeros(used, np.int32), 1.0  # by row: 1 + the row that last followed it
    for index in range(max(1, latest - 511), latest + 1):
        moment.predictable += _near(latest - index, 128) * (follower[row_of[index - 1]] == row_of[index] + 1)
        total += _near(latest - index, 128)
        follower[row_of[index - 1]] = row_of[index] + 1
    moment.predictable /= total


@_step
def _likeliest(rows: Any) -> Any:
    """The rows by a mix of a few shares, best first; the latest used wins a tie."""
    order, chance = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
    for rank, row in enumerate(rows):
        mix, position = (
            row.events_32 + row.fresh + row.after + row.after_two + row.soon_after + row.same_hours / 2,
            rank,
        )
        while position and chance[position - 1] < mix:
            order[position], chance[position] = order[position - 1], chance[position - 1]
            position -= 1
        order[position], chance[position] = rank, mix
    return order
