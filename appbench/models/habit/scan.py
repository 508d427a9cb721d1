"""The compiled scan that turns a user's remembered events into a row of quantities for each of their apps.

Arrays of `RECORD` and `ROW` are read by field name. An app's row is its rank by recency, so that no result can depend
on app ids.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from appbench.models.habit.layout import CONTEXT, FEATURES, VOTES

MINUTE, HOUR, DAY = 60, 3600, 86400
N_VOTES, N_OWN, N_FEATURES = len(VOTES), len(FEATURES) - len(CONTEXT), len(FEATURES)
STRIDES = 16  # returns after more events than this are not told apart

_step = njit(fastmath=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def scan(records: Any, starts: Any, ends: Any, rows: Any, table: Any, apps: Any, quantities: Any) -> None:
    """For each past `records[start:end]`, fill in its likeliest `apps`, and the `quantities` of the first few.

    `rows` and `table` are one scratch array, seen as `ROW` and as floats. Its last row is for totals and context.
    """
    row_of = np.empty(len(rows), np.int32)
    app_of = np.empty(len(rows), np.int32)
    for target in range(len(ends)):
        past = records[starts[target] : ends[target]]
        used = _number_apps(past, row_of, app_of)
        for row in range(-1, used):
            for column in range(N_FEATURES):
                table[row, column] = 0
        _describe_uses(past, row_of, rows, used)
        _count_votes(past, row_of, rows)
        _share_votes(table, used)
        _describe_moment(past, rows[-1])
        for position, row in enumerate(_likeliest(rows, used, apps.shape[1])):
            apps[target, position] = app_of[row]
            if position < quantities.shape[1]:
                for column in range(N_FEATURES):
                    quantities[target, position, column] = table[row if column < N_OWN else -1, column]


@_step
def _near(distance: float, reach: float) -> float:
    """1 at no distance, a half at 0.3 of the reach, and 0 from the reach on."""
    return max(0.0, 1 - distance / reach) ** 2


@_step
def _alike(one: int, other: int) -> float:
    """How alike two durations are, from 0 to 1."""
    return (min(one, other) + 1) / (max(one, other) + 1)


@_step
def _end(event: Any) -> int:
    return event.first + event.dwell


@_step
def _pause(past: Any, index: int) -> int:
    """Seconds between an event and the one before."""
    return max(0, past[index].first - _end(past[index - 1])) if index else 0


@_step
def _number_apps(past: Any, row_of: Any, app_of: Any) -> int:
    """Number the apps from the latest used, and return how many there are."""
    highest = 0
    for event in past:
        highest = max(highest, event.app)
    seen, used = np.zeros(highest + 1, np.int32), 0
    for index in range(len(past) - 1, -1, -1):
        app = past[index].app
        if not seen[app]:
            app_of[used] = app
            seen[app] = used = used + 1
        row_of[index] = seen[app] - 1
    return used


@_step
def _describe_uses(past: Any, row_of: Any, rows: Any, used: int) -> None:
    """When each app was last used, and how often it has come back after as long an absence as the present one."""
    latest = len(past) - 1
    now = _end(past[latest])
    later = np.zeros(used, np.int32)  # each app's next use
    stride = np.zeros(len(past), np.int32)  # events since the same app's previous use
    for index in range(latest, -1, -1):
        event, rank, lag = past[index], row_of[index], latest - index
        row = rows[rank]
        if row.uses == 0:
            row.rank, row.lag, row.idle, row.last_dwell = rank, lag, max(0, now - _end(event)), event.dwell
            row.this_minute = _end(event) // MINUTE == now // MINUTE
        else:
            steps, period = later[rank] - index, max(0, past[later[rank]].first - _end(event))
            stride[later[rank]] = min(steps, STRIDES)
            if row.uses == 1:
                row.last_stride, row.last_period = steps, period
            weight = 1 / (1 + row.uses / 32)
            row.bounces += weight * (steps == 2)
            row.events_at_risk += weight * (steps > row.lag)
            row.due_in_events += weight * ((steps > row.lag) & (steps <= 1.25 * row.lag + 1))
            row.time_at_risk += weight * (period >= row.idle)
            row.due_in_time += weight * ((period >= row.idle) & (period <= 1.25 * row.idle + MINUTE))
            row.due_now += weight * _near(abs(period - row.idle), 5 + 0.02 * row.idle)
        row.uses += 1
        row.known_for = lag
        later[rank] = index
        if lag < 6:
            row.lag_0 += lag == 0
            row.lag_1 += lag == 1
            row.lag_2 += lag == 2
            row.lag_3 += lag == 3
            row.lag_4 += lag == 4
            row.lag_5 += lag == 5

    returns = np.zeros((STRIDES + 2, 4))  # by stride, then the total
    for index in range(max(1, latest - 511), latest + 1):
        weight = _near(latest - index, 512)
        alike = (min(stride[index - 1], 4) == min(stride[latest], 4)) & (
            min(past[index - 1].depth, 2) == min(past[latest].depth, 2)
        )
        for kind, vote in enumerate(
            (weight, _near(latest - index, 32), weight * (row_of[index - 1] == 0), weight * alike)
        ):
            returns[stride[index], kind] += vote
            returns[-1, kind] += vote
    for row in rows[:used]:
        row.due_in_events /= row.events_at_risk + 1
        row.due_in_time /= row.time_at_risk + 1
        row.due_now /= row.time_at_risk + 1
        row.bounces /= 32 * math.log1p(row.uses / 32) + 1
        if row.lag + 1 < STRIDES:
            rate, total = returns[int(row.lag) + 1], returns[-1]
            row.return_rate, row.return_lately = rate[0] / (total[0] + 1), rate[1] / (total[1] + 1)
            row.return_after, row.return_alike = rate[2] / (total[2] + 1), rate[3] / (total[3] + 1)


@_step
def _count_votes(past: Any, row_of: Any, rows: Any) -> None:
    """Each past event votes for its app, by how much the moment before it resembles the present."""
    latest, moment = len(past) - 1, rows[-1]
    current, previous = past[latest], row_of[max(0, latest - 1)]
    now, minute = _end(current), (current.minute + current.dwell // MINUTE) % 1440
    last_current, company = -1, 0.0
    for index in range(len(past)):
        event, row, lag = past[index], rows[row_of[index]], latest - index
        age, weight, lately = now - event.first, 1 / (1 + lag / 128), _near(lag, 128)
        row.overall += weight
        if lag < 512:
            row.events_8 += _near(lag, 8)
            row.events_32 += _near(lag, 32)
            row.events_128 += lately
            row.events_512 += _near(lag, 512)
            row.this_session += lag <= current.depth
        if age < 36 * HOUR:
            row.minutes_3 += _near(age, 3 * MINUTE)
            row.minutes_30 += _near(age, 30 * MINUTE)
            row.hours_4 += _near(age, 4 * HOUR)
            row.hours_36 += _near(age, 36 * HOUR)
        apart = abs(event.minute - minute)
        apart = min(apart, 1440 - apart)
        if apart < 240 and age > 12 * HOUR:
            row.same_minutes += _near(apart, 45)
            row.same_hours += _near(apart, 240)
            row.yesterday += _near(apart, 120) * (age < 36 * HOUR)
            row.same_day_kind += _near(apart, 240) * (event.day == current.day)
        row.opener += weight * (event.depth == 0)
        row.opener_lately += lately * (event.depth == 0)
        if index == 0:
            continue

        before, here = past[index - 1], past[index - 1].place == current.place
        same_depth = min(before.depth, 3) == min(current.depth, 3)
        row.same_depth += weight * same_depth
        row.here += weight * here
        row.here_lately += lately * here
        row.after_previous += weight * (row_of[index - 1] == previous)
        neighbour = rows[row_of[index - 1]]
        neighbour.before += weight * (row_of[index] == 0)
        company = 0.7 * company + _near(neighbour.lag, 12) / math.sqrt(neighbour.uses)
        row.company += weight * company**4 * 1e4
        if index > 1:
            row.two_after += weight * (row_of[index - 2] == 0)
            row.two_after_previous += weight * (row_of[index - 2] == previous)
        if row_of[index - 1] == 0:
            last_current, run = index - 1, 1
            while run < min(index, 6) and row_of[index - 1 - run] == row_of[latest - run]:
                run += 1
            row.after += weight
            row.after_lately += lately
            row.after_in_session += weight * (event.depth > 0)
            row.after_dwell += weight * _alike(before.dwell, current.dwell)
            row.after_depth += weight * same_depth
            row.after_pace += weight * _alike(_pause(past, index - 1), _pause(past, latest))
            row.after_hours += weight * _near(apart, 240)
            row.after_here += weight * here
            row.after_two += weight * (run > 1)
            row.after_run += weight * (run > 2) * (run - 2) ** 2
            moment.ends_session += weight * (event.depth == 0)
            moment.usual_pause += weight * math.sqrt(min(_pause(past, index), HOUR))
        if last_current >= 0:
            since = event.first - _end(past[last_current])
            row.soon_after += weight * _near(index - last_current, 12) * (since < 10 * MINUTE)
            row.same_second += weight * (since <= 1)


@_step
def _share_votes(table: Any, used: int) -> None:
    for row in range(used):
        for column in range(N_VOTES):
            table[-1, column] += table[row, column]
    for row in range(used):
        for column in range(N_VOTES):
            table[row, column] /= table[-1, column] + 1


@_step
def _describe_moment(past: Any, moment: Any) -> None:
    current = past[-1]
    moment.dwell, moment.pause, moment.depth = current.dwell, _pause(past, len(past) - 1), current.depth
    moment.remembered, moment.busy = len(past), moment.minutes_30
    moment.after_seen, moment.after_two_seen = moment.after, moment.after_two
    moment.clock_seen, moment.here_seen = moment.same_hours, moment.here
    moment.ends_session /= moment.after + 1
    moment.usual_pause /= moment.after + 1
    angle = 2 * math.pi * current.minute / 1440
    moment.night, moment.morning = (1 + math.cos(angle)) / 2, (1 + math.sin(angle)) / 2


@_step
def _likeliest(rows: Any, used: int, count: int) -> Any:
    """The rows with the highest mix of a few shares, best first; the latest used wins a tie."""
    order, chance = np.empty(used, np.int32), np.empty(used, np.float32)
    for rank in range(used):
        row, position = rows[rank], rank
        mix = row.overall + row.events_32 + row.after + row.after_two + row.same_hours / 2 + row.soon_after
        while position and chance[position - 1] < mix:
            order[position], chance[position] = order[position - 1], chance[position - 1]
            position -= 1
        order[position], chance[position] = rank, mix
    return order[:count]
