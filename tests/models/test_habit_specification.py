"""A slow, literal port of specification.md, against which the compiled scan is checked."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest

from appbench import Event
from appbench.models.habit import Statistics, UserState
from appbench.models.habit.layout import FEATURES


def near(x, reach):
    return max(0, 1 - x / reach) ** 2


def alike(x, y):
    return min(x, y) / max(x, y)


class Port:
    def __init__(self, events):
        self.app, self.first, self.end, local, self.place, self.depth = map(list, zip(*events, strict=True))
        self.t, self.now = len(events) - 1, self.end[-1]
        self.dwell = [event.last - event.first for event in events]
        self.minute, self.day = [x // 60 % 1440 for x in local], [(x // 86400 + 3) % 7 for x in local]
        self.pause = [0] + [max(0, b - a) for a, b in zip(self.end, self.first[1:], strict=False)]
        self.e = [self.latest_use(app, i) for i, app in enumerate(self.app)]
        self.stride = [math.inf if e is None else i - e for i, e in enumerate(self.e)]
        self.w = [128 / (128 + self.t - i) for i in range(len(events))]
        self.rows = {app: self.traits(app) for app in set(self.app)}
        counts = defaultdict(Counter)
        for app, weights in self.votes():
            for name, weight in weights.items():
                counts[name][app] += weight
        for app, row in self.rows.items():
            share = defaultdict(float, {name: count[app] / (count.total() + 1) for name, count in counts.items()})
            row |= self.context({name: counts[name].total() for name in self.TOTALS})
            row |= {f.name: share[f.name] + share["overall"] / 5 for f in FEATURES if f.gain == 300}

    TOTALS = ("minutes_30", "same_hours", "here", "after", "after_two", "after_opening")

    def latest_use(self, app, before):
        return next((i for i in reversed(range(before)) if self.app[i] == app), None)

    def traits(self, app):
        t, stride = self.t, self.stride
        uses = [i for i in range(t, -1, -1) if self.app[i] == app]
        u, v = uses[0], self.e[uses[0]]
        lag, idle = t - u, max(0, self.now - self.end[u])
        row = {"uses": len(uses), "rank": len(set(self.app[u + 1 :])), "lag": lag, "idle": idle}
        row |= {"lag_before": 0 if v is None else t - v, "idle_before": 0 if v is None else self.now - self.end[v]}
        row |= {"last_depth": self.depth[u], "last_pause": self.pause[u], "last_dwell": self.dwell[u]}
        row |= {"known_for": t - uses[-1], "this_minute": self.end[u] // 60 == self.now // 60}
        row |= {f"lag_{k}": t - k in uses for k in range(6)}

        def total(term):
            returns = enumerate(uses[:-1], 1)
            return sum(32 / (32 + n) * term(i, self.first[i] - self.end[self.e[i]] - idle) for n, i in returns)

        n = 32 * math.log(1 + len(uses) / 32) + 1
        by_events, by_time = total(lambda i, _: stride[i] > lag), total(lambda _, wait: wait >= 0)
        row["opens"] = total(lambda i, _: self.depth[i] == 0) / n
        row["repeats"] = total(lambda i, _: stride[i] == 1) / n
        row["bounces"] = total(lambda i, _: stride[i] == 2) / n
        row["prompt"] = total(lambda i, _: self.pause[i] < 5) / n
        row["long_stays"] = total(lambda i, _: self.dwell[i] / (self.dwell[i] + 30)) / n
        row["events_at_risk"], row["time_at_risk"] = by_events, by_time
        row["due_in_events"] = total(lambda i, _: lag < stride[i] <= 1.25 * lag + 1) / (by_events + 1)
        row["due_in_time"] = total(lambda _, wait: 0 <= wait <= idle / 4 + 60) / (by_time + 1)
        row["due_soon"] = total(lambda _, wait: 0 <= wait <= 310) / (by_time + 1)
        row["due_now"] = total(lambda _, wait: near(abs(wait), 5 + idle / 50)) / (by_time + 1)

        def rate(reach, counts=lambda i: True):
            weights = {i: near(t - i, reach) for i in range(1, t + 1) if counts(i)}
            return (lag < 15) * sum(w for i, w in weights.items() if stride[i] == lag + 1) / (1 + sum(weights.values()))

        s = [(min(steps, 4), min(depth, 2)) for steps, depth in zip(stride, self.depth, strict=True)]
        row["return_rate"], row["return_lately"] = rate(512), rate(32)
        row["return_after"] = rate(512, lambda i: self.app[i - 1] == self.app[t])
        row["return_alike"] = rate(512, lambda i: s[i - 1] == s[t])
        return row

    def votes(self):
        t, app, depth, k = self.t, self.app, self.depth, 0
        for i, w in enumerate(self.w):
            lag, age, opens = t - i, max(0, self.now - self.first[i]), depth[i] == 0
            apart = min((sign * (self.minute[i] - self.minute[t] - self.dwell[t] // 60)) % 1440 for sign in (1, -1))
            hours, lately = near(apart, 240), near(lag, 128)
            yield app[i], {"overall": w, **{f"events_{reach}": near(lag, reach) for reach in (8, 32, 256)}}
            yield app[i], {"minutes_3": near(age, 180), "minutes_30": near(age, 1800), "hours_12": near(age, 43200)}
            yield app[i], {"this_session": lag <= depth[t], "opener": w * opens, "opener_lately": near(lag, 64) * opens}
            if age >= 43200:
                yield app[i], {"same_minutes": near(apart, 45), "yesterday": near(apart, 120) * (age < 36 * 3600)}
                yield app[i], {"same_hours": hours, "same_weekday": hours * (self.day[i] == self.day[t])}
            if i == 0:
                continue
            fresh, here, neighbour = self.stride[i] > 10, self.place[i - 1] == self.place[t], self.rows[app[i - 1]]
            x = 864_000 if self.e[i] is None else max(0, self.end[i - 1] - self.end[self.e[i]])
            idle = alike(x + 10, self.rows[app[i]]["idle"] + 10)
            k = max(1e-6, 0.7 * k) + near(neighbour["lag"], 12) / math.sqrt(neighbour["uses"])
            yield app[i], {"fresh": w * fresh, "fresh_hours": hours * fresh, "same_idle": w * idle**2}
            yield app[i], {"here": w * here, "here_lately": lately * here, "company": w * (10 * k) ** 4}
            yield app[i], {"after_previous": w * (app[i - 1] == app[t - 1])}
            yield app[i], {"two_after": w * (i >= 2 and app[i - 2] == app[t])}
            yield app[i - 1], {"before": w * (app[i] == app[t])}
            if (p := self.latest_use(app[t], i)) is not None:
                since = self.first[i] - self.end[p]
                yield app[i], {"soon_after": w * near(i - p, 12) * (since < 600), "same_second": w * (since <= 1)}
            if app[i - 1] == app[t]:
                run = max(r for r in range(1, min(i, 6) + 1) if app[i - r : i] == app[-r:])
                yield app[i], {"after": w, "after_lately": lately, "after_last": near(app[i:t].count(app[t]), 4)}
                yield app[i], {"after_fresh": w * fresh, "after_idle": w * idle, "after_here": w * here}
                yield app[i], {"after_opening": w * opens, "after_hours": w * hours}
                yield app[i], {"after_depth": w * (min(depth[i - 1], 3) == min(depth[t], 3))}
                yield app[i], {"after_pace": w * alike(self.pause[i - 1] + 1, self.pause[t] + 1)}
                yield app[i], {"after_dwell": w * alike(self.dwell[i - 1] + 1, self.dwell[t] + 1)}
                yield app[i], {"after_two": w * (run >= 2), "after_run": w * max(0, run - 2) ** 2}

    def context(self, totals):
        t, app, angle = self.t, self.app, 2 * math.pi * self.minute[self.t] / 1440
        later, seen = range(1, t + 1), totals["after"] + 1

        def hit(i):
            return next((app[j] == app[i] for j in range(i - 1, max(0, t - 512), -1) if app[j - 1] == app[i - 1]), 0)

        return {
            "dwell": self.dwell[t],
            "depth": self.depth[t],
            "pause": self.pause[t],
            "previous_pause": self.pause[max(0, t - 1)],
            "session_length": self.now - self.first[max(0, t - self.depth[t])],
            "busy": totals["minutes_30"],
            "clock_seen": totals["same_hours"],
            "here_seen": totals["here"],
            "after_seen": totals["after"],
            "after_two_seen": totals["after_two"],
            "ends_session": totals["after_opening"] / seen,
            "prompts": sum(self.w[i] for i in later if app[i - 1] == app[t] and self.pause[i] < 5) / seen,
            "predictable": sum(near(t - i, 128) * hit(i) for i in later) / (1 + sum(near(t - i, 128) for i in later)),
            "night": (1 + math.cos(angle)) / 2,
            "morning": (1 + math.sin(angle)) / 2,
        }

    def candidates(self):
        def order(app):
            row = self.rows[app]
            mix = sum(row[name] for name in ("events_32", "fresh", "after", "after_two", "soon_after"))
            return -(mix + row["same_hours"] / 2), row["rank"]

        apps = sorted(self.rows, key=order)
        return apps, [[0.7 * math.log1p(f.gain * self.rows[app][f.name]) - 1 for f in FEATURES] for app in apps]


@pytest.mark.parametrize("count", [1, 2, 9, 150, 640, 641])
def test_the_scan_agrees_with_a_port_of_the_specification(count):
    random, events, now, depth = np.random.default_rng(0), [], 1_700_000_000, -1
    state = UserState(Statistics(memory=600, candidates=20))
    for app, place, gap, dwell in random.random((count, 4)).tolist():
        first = now + int(20_000**gap) - 1
        depth, now = 0 if first - now > 300 else depth + 1, first + int(200**dwell) - 1
        events.append(Event(int(app**3 * 20), first, now, first + 3600, int(place * 3), depth))
        state.observe(events[-1])
    found, (apps, features) = state.candidates(20), Port(events[-600:]).candidates()
    assert found.apps[found.apps >= 0].tolist() == apps
    np.testing.assert_allclose(found.features[found.mask].float(), features, atol=0.01)
