"""The protocol and the splits, against a slow and obvious reading of docs/protocol.md."""

import hashlib
from dataclasses import replace
from itertools import groupby

import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from datamodules import PROTOCOLS, Protocol, UserError, open_dataset, prepare
from datamodules.cleaning import clean
from datamodules.datasets.base import Dataset, Records
from datamodules.recency import recent_apps
from datamodules.splits import require_targets, split_log
from datamodules.summary import summarise


class Rows(Dataset):
    name = "rows"

    def __init__(self, rows):
        self.rows = rows

    def files(self):
        return []

    def read(self, launches_only):
        frame = pl.DataFrame(self.rows, schema=["user", "time", "app", "place"], orient="row")
        return Records(frame, [("read", len(frame))])


def naive_events(rows, protocol):
    events = []
    for user, records in groupby(sorted(rows, key=lambda row: row[:2]), key=lambda row: row[0]):
        merged = []
        for _, time, app, place in records:
            if merged and merged[-1]["app"] == app and time - merged[-1]["last"] < protocol.merge_gap:
                merged[-1]["last"] = time
            else:
                merged.append({"user": user, "app": app, "place": place, "first": time, "last": time})
        if len(merged) < protocol.min_events:
            continue
        sessions = []
        for event in merged:
            if not sessions or event["first"] - sessions[-1][-1]["last"] > protocol.session_gap:
                sessions.append([])
            sessions[-1].append(event | {"depth": len(sessions[-1])})
        events += [event for session in sessions if len(session) <= protocol.max_session for event in session]
    return events


def naive_split(events, protocol, split, fold):
    users = sorted({event["user"] for event in events}, key=lambda u: hashlib.sha256(f"0:{u}".encode()).digest())
    times = sorted(event["first"] for event in events)
    parts, targets = [], []
    for index, event in enumerate(events):
        own = [i for i, other in enumerate(events) if other["user"] == event["user"]]
        position = own.index(index)
        if split == "standard":
            parts.append(0 if position < 7 * len(own) // 10 else 1 if position < 8 * len(own) // 10 else 2)
        elif split == "time":
            parts.append(sum(event["first"] >= times[tenths * len(times) // 10] for tenths in (7, 8)))
        else:
            parts.append({fold: 2, (fold + 1) % 10: 1}.get(users.index(event["user"]) % 10, 0))
        if (event["depth"] if protocol.within_session else position) >= protocol.min_history:
            targets.append(index)
    train, val, test = ([index for index in targets if parts[index] == part] for part in range(3))
    if split == "cold" and protocol.known_apps_only:
        known = {event["app"] for event, part in zip(events, parts, strict=True) if part == 0}
        test = [index for index in test if events[index]["app"] in known]
    return train, val, test


records = st.tuples(
    st.sampled_from(["7", "007", "é", "B", "a"]), st.integers(0, 25), st.sampled_from("xxyyzvw"), st.sampled_from("pq")
)
protocols = st.builds(
    Protocol,
    merge_gap=st.integers(0, 4),
    min_events=st.integers(0, 6),
    session_gap=st.integers(0, 4),
    max_session=st.integers(3, 20),
    min_history=st.integers(1, 3),
    within_session=st.booleans(),
    known_apps_only=st.booleans(),
)


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.lists(records, min_size=15, max_size=70), protocols, st.sampled_from([0, 1, 9]))
def test_events_and_targets_are_those_of_the_naive_protocol(rows, protocol, fold):
    expected = naive_events(rows, protocol)
    assume(expected)
    log = clean(Rows(rows), protocol)
    columns = zip(log.user, log.app, log.place, log.first, log.last, log.depth, strict=True)
    assert [(log.users[u], log.apps[a], log.places[p], *rest) for u, a, p, *rest in columns] == [
        tuple(event.values()) for event in expected
    ]
    assert log.apps == sorted({event["app"] for event in expected})
    for name in ("standard", "cold", "time"):
        split = split_log(log, name, fold)
        found = split.train.tolist(), split.val.tolist(), split.test.tolist()
        assert found == naive_split(expected, protocol, name, fold)
    for index, recent in enumerate(recent_apps(log, 4).tolist()):
        past = log.app[index - log.position[index] : index + 1].tolist()
        assert recent == [*dict.fromkeys(reversed(past)), -1, -1, -1][:4]


def test_a_step_that_leaves_nothing_is_named():
    with pytest.raises(UserError, match=r"fewer than 50 events.*largest user has 2.*--min-events"):
        clean(Rows([("u", 1, "a", "p"), ("u", 2, "b", "p")]), Protocol())


def test_a_log_of_short_sessions_is_sent_to_the_launch_protocol():
    log = clean(Rows([("u", 1000 * index, "ab"[index % 2], "p") for index in range(60)]), Protocol())
    with pytest.raises(UserError, match="--protocol launch"):
        require_targets(log, "standard", "training", split_log(log).train)


def test_the_cache_follows_content_and_settings(tmp_path, monkeypatch):
    path = tmp_path / "log.csv"

    def write(apps):
        path.write_text("user,timestamp,app\n" + "".join(f"u,{1_700_000_000 + i},{apps[i % 2]}\n" for i in range(60)))

    write("ab")
    first = prepare(open_dataset(data=path))
    with monkeypatch.context() as patch:
        patch.setattr("datamodules.cleaning.clean", None)
        again = prepare(open_dataset(data=path))
    assert (again.digest, again.steps, again.protocol) == (first.digest, first.steps, first.protocol)
    assert prepare(open_dataset(data=path), replace(PROTOCOLS["paper"], session_gap=0)).depth.max() == 0
    write("cd")
    assert prepare(open_dataset(data=path)).apps == ["c", "d"]


@pytest.mark.parametrize(
    ("name", "path", "protocol", "counts", "switchback"),
    [
        ("ubiqlog", "ubiqlog", "paper", (239_270, 33, 203_914, 47_514, 7_001, 12_509), 26.22),
        ("ubiqlog", "ubiqlog", "launch", (239_270, 33, 203_914, 142_691, 20_395, 40_795), 21.34),
        (None, "gesis/launches.csv", "paper", (63_361, 46, 40_855, 5_752, 749, 1_590), 39.87),
        (None, "gesis/launches.csv", "launch", (63_361, 46, 40_855, 28_529, 4_089, 8_191), 26.43),
    ],
)
def test_real_data_gives_the_counts_of_an_independent_implementation(
    real_data, name, path, protocol, counts, switchback
):
    from appbench.training.scoring import rank_targets
    from baselines.switchback import Switchback
    from datamodules import NextAppDataModule

    data = NextAppDataModule(open_dataset(name, real_data / path), protocol)
    summary = summarise(data.log, "standard", [data.split])
    records = next(left for step, left in data.log.steps if step.startswith("sort"))
    assert (records, *(summary[key] for key in ("users", "events", "train", "val", "test"))) == counts
    scored = rank_targets(Switchback(data.schema, Switchback.Config()), data.part("test")).means()["acc@1"]
    assert round(scored, 2) == round(summary["switchback_share"], 2) == switchback


def test_a_users_log_never_takes_a_public_datasets_name():
    assert open_dataset(data="lsapp.csv").name == "own lsapp"


@pytest.mark.parametrize("ids", [(2, 10, 7), (2, -10, 7), (2, 10**12, 7)], ids=["small", "negative", "large"])
def test_integer_ids_are_numbered_as_their_text_is(ids):
    rows = [(ids[step // 40], 600 * step, ids[step % 3], (*ids, None)[step % 4]) for step in range(120)]
    as_text = [(str(user), time, str(app), place and str(place)) for user, time, app, place in rows]
    log, expected = (clean(Rows(given), Protocol(min_events=1)) for given in (rows, as_text))
    assert (log.users, log.apps, log.places) == (expected.users, expected.apps, expected.places)
    for column in ("user", "app", "place"):
        assert getattr(log, column).tolist() == getattr(expected, column).tolist()
