from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from appbench import Event, Predictor, Schema, UserError
from appbench.models.habit import Candidates, Habit, PretrainedHabit, Statistics, UserState, pretrained
from appbench.models.habit import features as part_features
from appbench.models.habit.sampling import ALWAYS, sample_candidates
from appbench.models.habit.view import CandidateView
from appbench.testing import ModelContract
from appbench.testing.contract import CUED, LOG, all_scores
from appbench.testing.planted import planted_log
from appbench.training.scoring import rank_targets
from appbench.training.stopping import Stopping
from appbench.training.trainer import train
from datamodules import NextAppDataModule
from datamodules.preparation import open_dataset, prepare
from datamodules.signals import KINDS, NOTIFICATION, Signals

NOON = 1_700_049_600
SMALL = Statistics(memory=30, candidates=6)


class TestHabit(ModelContract):
    model = Habit
    settings = {"memory": 40, "candidates": 12, "width": 16, "epochs": 1}  # noqa: RUF012

    def test_the_cache_ends_with_training(self):
        assert self.trained().view.cache is None

    def test_apps_are_known_by_name_in_another_log(self):
        model, part = self.trained(), self.part()
        reordered = replace(LOG, app=len(LOG.apps) - 1 - LOG.app, apps=LOG.apps[::-1])
        assert_close(all_scores(model, self.part(reordered)).flip(1), all_scores(model, part))
        strangers = replace(LOG, apps=[f"other {name}" for name in LOG.apps])
        assert not torch.allclose(all_scores(model, self.part(strangers)), all_scores(model, part))


class TestPretrainedHabit(ModelContract):
    model = PretrainedHabit

    def test_it_finds_a_pattern_without_training(self):
        assert not self.trained().learns
        assert rank_targets(self.trained(), self.part()).means()["acc@1"] > 80

    def test_it_does_better_when_told_the_time(self):
        data = NextAppDataModule(cued_by("time"))
        untold = NextAppDataModule(replace(data.log, protocol=LOG.protocol))
        told, untold = (rank_targets(self.trained(), each.part("test")).means()["acc@1"] for each in (data, untold))
        assert told > untold + 20

    def test_it_heeds_notifications_that_the_user_answers(self):
        assert rank_targets(self.trained(), self.part(cued_by("signals"))).means()["acc@1"] > 80


def cued_by(cue):
    """Apps follow no order, and one thing alone gives each away. The best that can be done without it is 25%."""
    random, log = np.random.default_rng(0), planted_log(users=4, events=200)
    app = random.integers(0, 4, len(log))
    first = NOON + np.cumsum(400 * 3 ** (app if cue == "time" else random.integers(0, 4, len(log))))
    log = replace(log, app=app, first=first, last=first, depth=0 * app, protocol=CUED.protocol)
    if cue == "signals":
        return replace(log, signals=Signals(log.user, first - 70, np.full(len(log), KINDS.index(NOTIFICATION)), app))
    if cue == "category":
        return replace(log, context={"wifi": app}, context_names={"wifi": list("abcd")})
    if cue == "number":
        return replace(log, context={"light": (app + random.random(len(log)) / 2).astype(np.float32)})
    return log


@pytest.mark.parametrize(
    ("cue", "off"),
    [("time", {"query": False}), ("signals", {"signals": False}), ("category", {"without": "context"}), ("number", {})],
)
def test_a_cue_is_learned_unless_it_is_turned_off(cue, off):
    def accuracy(**settings):
        data = NextAppDataModule(cued_by(cue))
        model, _ = train(Habit, Habit.Config(memory=64, candidates=4, width=16, epochs=2, lr=0.02, **settings), data)
        return rank_targets(model, data.part("test")).means()["acc@1"]

    assert accuracy() > 80
    assert not off or accuracy(**off) < 45


def test_eviction_looks_further_ahead_than_the_next_launch():
    """Within any two launches 0 is opened, but never straight after itself."""
    log, random = planted_log(users=4, events=200), np.random.default_rng(0)
    data = NextAppDataModule(replace(log, app=np.where(log.position % 2, random.integers(1, 6, len(log)), 0)))
    model, _ = train(Habit, Habit.Config(memory=64, candidates=6, width=16, epochs=2, lr=0.02, horizon=2), data)
    (batch, labels), *_ = model.view.loader(data.part("test"))
    scores, after_zero = model(batch), labels.app > 0
    assert (scores[after_zero].argmax(1) > 0).all()
    assert (model.eviction_scores(batch, scores)[after_zero].argmax(1) == 0).float().mean() > 0.9


def test_the_horizon_ends_with_the_users_training_events():
    part = NextAppDataModule(LOG).part("train")
    for _, labels in CandidateView(SMALL, 64, horizon=5).loader(part, torch.Generator()):
        for row, upcoming in zip(labels.index.tolist(), labels.upcoming.tolist(), strict=True):
            own = part.events.app[row : part.starts[part.user[row] + 1]].tolist()
            assert upcoming == (own + own[-1:] * 4)[:5]


def numbered(count, size):
    """Candidates whose app ids and features are their positions, with two runners-up."""
    apps = torch.arange(count + 2, dtype=torch.int32).expand(size, -1)
    return Candidates.of(torch.full((size,), 99), apps, apps[:, :count, None].half(), 100)


@pytest.mark.parametrize(("count", "stride"), [(24, 6), (17, 4), (9, 6), (7, 6), (3, 6), (24, 1)])
def test_a_sample_holds_the_target_and_stands_for_all_candidates(count, stride):
    torch.manual_seed(0)
    position = torch.arange(count)
    apps, features, known, _ = sample_candidates(numbered(count, count), position, stride)
    assert ((apps == position[:, None]).sum(1) == 1).all() and (apps < count).all()
    assert (features[..., 0] == apps)[apps >= 0].all() and (known[:, 1:] == apps)[apps >= 0].all()
    assert (known[:, 0] == 99).all()

    for elsewhere in (-1, 0, count):
        apps, _, _, weight = sample_candidates(numbered(count, 4000), torch.full((4000,), elsewhere), stride)
        shares = torch.stack([((apps == app) * weight).sum(1).mean() for app in range(count)])
        assert_close(shares, torch.ones(count), rtol=0, atol=0.15)


def test_training_on_samples_learns_the_chances_of_all_candidates():
    """Twenty apps are equally likely, so most targets are among the candidates that a sample thins out."""
    log = planted_log(users=4, events=600)
    apps = [f"app {number}" for number in range(20)]
    app = np.random.default_rng(0).integers(0, 20, len(log))
    data = NextAppDataModule(replace(log, app=app, apps=apps, app_category=np.zeros(20, int)))
    model, _ = train(Habit, Habit.Config(memory=200, candidates=18, width=16, epochs=1, app_width=0, horizon=4), data)
    (batch, _), *_ = model.view.loader(data.part("test"))
    scores, thinned = model(batch), batch.apps[:, ALWAYS:18].long()
    assert scores.exp().gather(1, thinned).sum(1).mean().item() == pytest.approx(12 / 20, abs=0.07)
    assert model.eviction_scores(batch, scores).gather(1, thinned).mean().item() == pytest.approx(1 - 0.95**4, abs=0.03)


def test_one_event_gives_no_certainty():
    predictor = Predictor.load()
    predictor.observe("mail", NOON)
    assert predictor.top()[0].probability < 0.3
    assert predictor.top(at=NOON + 30)[0].probability < 0.1  # it cannot be opened again so soon


def opened(apps, gap=20):
    """One session of five-second events."""
    times = NOON + gap * np.arange(len(apps))
    return [
        Event(app, time, time + 5, time, 0, depth) for depth, (app, time) in enumerate(zip(apps, times, strict=True))
    ]


def fed(events, statistics=SMALL):
    state = UserState(statistics)
    for event in events:
        state.observe(event)
    return state


def quantities(events):
    """By app and feature name, with the logarithm undone."""
    found = fed(events).candidates(99)
    names, _, gains = zip(*SMALL.features, strict=True)
    values = torch.expm1((found.features[0].float() + 1) / 0.7) / torch.tensor(gains)
    return {
        app: dict(zip(names, row, strict=True))
        for app, row in zip(found.apps[0].tolist(), values.tolist(), strict=False)
    }


def streamed(model, events, n_apps):
    with torch.inference_mode():
        stream = model.stream(n_apps, 0, False)
        return torch.stack([stream.step(event) for event in events])


def untrained(schema=Schema(1, 1), **settings):  # noqa: B008
    torch.manual_seed(0)
    return Habit(schema, Habit.Config.parse({"app_width": 0} | settings)).eval()


def test_features_are_those_of_the_specification():
    found = quantities(opened([7, 3, 7, 5, 7, 3, 7]))
    w = 128 / (128 + np.arange(6, -1, -1))
    smoothing = (w[1] + w[5]) / (w.sum() + 1) / 5
    after = w[1] + w[3] + w[5]
    expected = {
        "uses": 2,
        "rank": 1,
        "lag_1": 1,
        "lag_2": 0,
        "lag_5": 1,
        "idle": 20,
        "idle_before": 100,
        "after": (w[1] + w[5]) / (after + 1) + smoothing,
        "after_two": smoothing,  # only 5 has followed 3, 7
        "after_last": (1 + 0.25) / (1 + 0.5625 + 0.25 + 1) + smoothing,
        "time_at_risk": 32 / 33,
        "due_in_time": 32 / 65,
        "due_now": 0,
        "after_seen": after,
        "pause": 15,
        "session_length": 125,
    }
    assert {name: found[3][name] for name in expected} == pytest.approx(expected, rel=5e-3, abs=1e-3)
    assert found[5]["after_two"] == pytest.approx(w[3] / (w[3] + 1) + w[3] / (w.sum() + 1) / 5, rel=5e-3)


def test_renaming_apps_changes_nothing_even_among_ties():
    random = np.random.default_rng(0)
    apps, rename = np.concatenate([np.arange(40), random.integers(0, 40, 60)]), random.permutation(40)
    model = untrained(candidates=6)
    scores = streamed(model, opened(apps, gap=0), 40)
    assert torch.equal(streamed(model, opened(rename[apps], gap=0), 40)[:, rename], scores)


def test_the_state_is_bounded_and_forgets_the_oldest_events():
    events = opened([9] * 5 + [1, 2, 3] * 10)
    state = fed(events)
    assert state.records.nbytes == 24 * SMALL.memory
    assert torch.equal(state.candidates(10).features, fed(events[5:]).candidates(10).features)
    assert 9 not in state.candidates(10).apps


def test_every_app_gets_its_share_of_the_probability():
    events, model = opened(range(10)), untrained(candidates=3)
    order = fed(events, model.statistics).candidates(12).apps[0, :10]
    chances = model.probabilities(streamed(model, events, 12))
    assert_close(chances[[0, 1, 5, 9]].sum(1), torch.ones(4))
    assert (chances[-1, order[3:]].diff() < 0).all() and chances[-1, 10] == chances[-1, 11]

    # What the catalogue lacks can still be opened, so its size changes nothing for the user's own apps.
    assert_close(model.probabilities(streamed(model, events, 10))[-1], chances[-1, :10])


@pytest.mark.parametrize(("without", "matters"), [("nothing", True), ("place", False)])
def test_a_hidden_group_changes_no_score(without, matters):
    data = NextAppDataModule(LOG)
    model, part = untrained(data.schema, without=without), data.part("val")
    moved = replace(part, events=part.events.replace(place=part.events.place.roll(1)))
    assert torch.equal(all_scores(model, part), all_scores(model, moved)) != matters


def test_bad_input_is_refused_before_the_compiled_scan():
    state = UserState(SMALL)
    with pytest.raises(UserError, match="at least one event"):
        state.candidates(3)
    with pytest.raises(UserError, match="ids count from 0"):
        state.observe(Event(-1, NOON, NOON, NOON, 0, 0))
    with pytest.raises(UserError, match="before it starts"):
        state.observe(Event(1, NOON, NOON - 1, NOON, 0, 0))
    with pytest.raises(UserError, match="before it starts"):
        fed(opened([1])).extend(NOON - 1)
    with pytest.raises(UserError, match="memory cannot be 0"):
        Habit.Config.parse({"memory": 0})


def features(loader):
    return torch.cat([batch.features for batch, _ in loader])


def rows(loader):
    return torch.cat([labels.index for _, labels in loader])


def test_features_are_built_once_and_never_served_for_other_data(monkeypatch):
    view, parts = CandidateView(SMALL, 64, {}), [NextAppDataModule(planted_log(seed=s)).part("val") for s in (0, 1)]
    expected = [features(CandidateView(SMALL, 64).loader(part)) for part in parts]
    assert view.loader(parts[0]).cached_bytes > len(parts[0]) * SMALL.bytes_per_target
    view.loader(parts[1])
    monkeypatch.delattr(Statistics, "describe")
    assert_close([features(view.loader(part)) for part in parts], expected, rtol=0, atol=0)


def test_another_run_shares_features_only_if_all_that_they_read_is_the_same(monkeypatch):
    def kept(log, statistics=replace(SMALL, context={"battery": True})):  # noqa: B008
        return part_features.PartFeatures(NextAppDataModule(log).part("val"), statistics, keep=True).kept[1]

    first = kept(CUED)
    assert kept(replace(CUED)) is first
    others = [
        replace(CUED, protocol=LOG.protocol),
        replace(CUED, signals=Signals()),
        replace(CUED, context={**CUED.context, "battery": CUED.context["battery"] ** 2}),
    ]
    assert not any(torch.equal(kept(log), first) for log in others)
    assert kept(CUED, replace(SMALL, candidates=5)).shape != first.shape

    monkeypatch.setattr(part_features, "SHARED_BYTES", 0)
    assert kept(CUED) is first and kept(CUED) is not first


def test_shared_features_still_count_as_training_time(monkeypatch):
    def training():
        return train(Habit, TestHabit.config(), NextAppDataModule(LOG), stopping=Stopping(1))[1].seconds

    monkeypatch.setattr(part_features, "_shared", shared := {})
    training()
    shared.update({key: (columns, 1000.0) for key, (columns, _) in shared.items()})
    assert training() // 1000 == len(shared) == 2  # the training and validation parts


def test_threads_change_no_feature(monkeypatch):
    part = NextAppDataModule(CUED).part("test")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    expected = features(CandidateView(SMALL, 64).loader(part))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(features(CandidateView(SMALL, 64).loader(part)), expected)


def test_a_part_beyond_the_cache_is_sampled_for_training_and_scored_whole():
    part, limit = NextAppDataModule(LOG).part("train"), 200 * SMALL.bytes_per_target
    view = CandidateView(SMALL, 64, {}, limit)
    epochs = [view.loader(part, torch.Generator().manual_seed(seed)) for seed in (0, 1)]
    first, second = (set(rows(epoch).tolist()) for epoch in epochs)
    assert len(first) == len(second) == 200 and first != second
    assert epochs[0].cached_bytes < limit
    assert torch.equal(rows(view.loader(part)), part.targets)


@pytest.mark.parametrize("within_session", [False, True])
def test_session_openers_are_trained_on_only_where_they_can_be_targets(within_session):
    part = replace(NextAppDataModule(LOG).part("train_events"), within_session=within_session)
    trained = rows(CandidateView(SMALL, 64).loader(part, torch.Generator().manual_seed(0)))
    expected = part.targets[part.events.depth[part.targets] > 0] if within_session else part.targets
    assert torch.equal(trained.sort().values, expected)
    assert torch.equal(CandidateView(SMALL, 64).training_targets(part), expected)  # what the board counts


def test_pretrained_weights_know_their_data_by_name_and_by_content(tmp_path, monkeypatch):
    assert all(name in PretrainedHabit.unsuitable(replace(LOG, name=name)) for name in ("gesis", "ubiqlog"))
    assert PretrainedHabit.unsuitable(LOG) is None

    pretrained.save_pretrained(untrained(), [LOG], tmp_path / "weights.pt")
    monkeypatch.setattr(pretrained, "shipped", lambda: torch.load(tmp_path / "weights.pt", weights_only=True))
    copy = replace(LOG, name="mine", first=LOG.first + 3600, apps=[name.upper() for name in LOG.apps])
    assert "planted" in PretrainedHabit.unsuitable(copy)
    assert PretrainedHabit.unsuitable(replace(planted_log(seed=1), name="mine")) is None


@pytest.mark.parametrize(
    ("dataset", "path", "source"),
    [("ubiqlog", "ubiqlog", "ubiqlog"), (None, "gesis/launches.csv", "gesis"), (None, "app-usage/user1.csv", None)],
)
def test_pretrained_weights_know_the_public_logs_under_another_name(real_data, dataset, path, source):
    log = replace(prepare(open_dataset(dataset, real_data / path), "launch"), name="mine")
    assert PretrainedHabit.unsuitable(log) == (source and f"its weights were trained on {source}")
