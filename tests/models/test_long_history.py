"""The sequence base, its batches, and the models on it."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from appbench import SequenceModule, UserError
from appbench.modeling.registry import find_model
from appbench.nn import GRU
from appbench.testing import ModelContract, all_scores, planted_log
from appbench.training.scoring import rank_targets
from appbench.training.trainer import Stopping, train
from baselines.deepapp import DeepApp
from baselines.deeppattern import DeepPattern
from baselines.gru4rec import GRU4Rec
from baselines.hstu import HSTU, time_buckets
from baselines.hstu_counts import HALF_LIVES, CountScores, HSTUCounts
from baselines.repeatnet import RepeatNet
from baselines.sasrec import SASRec
from datamodules import PROTOCOLS, NextAppDataModule
from datamodules.sequences import DAY, SequenceView

MySequenceModel = find_model(f"{Path(__file__).parents[2] / 'docs/examples/my_sequence_model.py'}:MySequenceModel")
LOG = planted_log()
DATA = {name: NextAppDataModule(replace(LOG, protocol=PROTOCOLS[name])) for name in PROTOCOLS}
SCHEMA, TRAIN = DATA["launch"].schema, DATA["launch"].part("train")
CUTS = "history", "day", "window"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def shuffled(seed=0):
    return torch.Generator().manual_seed(seed)


def build(model, schema=SCHEMA, **settings):
    return model(schema, model.Config.parse({"width": 8} | settings)).eval()


def first_pair(model, part=TRAIN):
    return next(iter(model.view.loader(part, shuffled())))


def rows_seen(view, part, shuffle=None):
    """Each target's row, with the rows that its sequence holds up to it. They travel as a column of their own."""
    part = replace(part, events=part.events.replace(row=torch.arange(len(part.events))))
    return [
        (target, batch.row[sequence, : at + 1].tolist())
        for batch, labels in view.loader(part, shuffle)
        for target, sequence, at in zip(labels.index.tolist(), batch.sequence, batch.at, strict=True)
    ]


def streamed(model, events, n_apps=SCHEMA.n_apps, within_session=False):
    with torch.inference_mode():
        stream = model.stream(n_apps, 0, within_session)
        return torch.stack([stream.step(event) for event in events.rows()])


@pytest.mark.parametrize("protocol", ["launch", "paper"])
@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("window", [1, 7, 200])
def test_every_target_is_met_once_after_its_own_users_latest_events(protocol, cut, window):
    model, part = build(GRU4Rec, cut=cut, window=window, batch_size=64), DATA[protocol].part("train")
    evaluated, trained = rows_seen(model.view, part), sorted(rows_seen(model.view, part, shuffled()))
    for seen in (evaluated, trained):
        assert [target for target, _ in seen] == part.targets.tolist()
        for target, rows in seen:
            assert rows == list(range(target - len(rows), target)) and len(rows) <= window
            assert part.user[rows[0]] == part.user[target]
    assert model.history_lengths(part).tolist() == [len(rows) for _, rows in evaluated]


@pytest.mark.parametrize("protocol", DATA)
def test_evaluation_shows_more_than_half_a_window_across_sessions(protocol):
    part = DATA[protocol].part("test")
    assert set(SequenceView(40, 64).history_lengths(part).tolist()) == set(range(21, 41))
    assert torch.equal(SequenceView(200, 64).history_lengths(part), part.positions(part.targets))


def test_a_daily_sequence_is_the_whole_of_the_latest_events_day():
    day = (TRAIN.events.local // DAY + 10**6 * TRAIN.user).tolist()
    assert len(set(day)) > SCHEMA.n_users
    for shuffle in (None, shuffled()):
        for target, rows in rows_seen(SequenceView(200, 64, daily=True), TRAIN, shuffle):
            assert rows[0] == day.index(day[target - 1])


def test_an_epoch_reads_each_event_once_in_batches_of_about_the_size_asked_for():
    view = SequenceView(20, 100)
    batches = [batch for batch, _ in view.loader(TRAIN, shuffled())]
    assert sum(batch.mask.sum() for batch in batches) == len(TRAIN)
    assert sum(batch.mask.numel() for batch in batches) < 1.2 * len(TRAIN)
    assert all(80 <= len(batch.at) <= 130 for batch in batches)
    assert all((batch.app[~batch.mask] == SCHEMA.n_apps + 1).all() for batch in batches)
    assert sorted(rows_seen(view, TRAIN, shuffled(0))) != sorted(rows_seen(view, TRAIN, shuffled(1)))


def test_sparse_targets_do_not_swell_a_batch():
    batches = SequenceView(20, 100).loader(replace(TRAIN, targets=TRAIN.targets[::5]), shuffled())
    assert all(80 <= batch.mask.sum() <= 130 for batch, _ in batches)


@pytest.mark.parametrize("protocol", ["launch", "paper"])
@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("window", [1, 7, 8])
def test_a_stream_cuts_as_evaluation_does(protocol, cut, window):
    model, part = build(GRU4Rec, cut=cut, window=window), DATA[protocol].part("test")
    part = replace(part, events=part.events.replace(local=part.events.local + DAY // 2))
    assert len((part.events.local[:149] // DAY).unique()) > 1
    expected = all_scores(model, replace(part, targets=torch.arange(1, 150)))
    assert_close(streamed(model, part.events[:149], within_session=part.within_session), expected)


def test_a_recurrent_stream_reads_again_only_the_latest_event_until_it_drops_old_ones():
    model, lengths = build(GRU4Rec, window=8), []
    model.gru.register_forward_hook(lambda _, inputs, __: lengths.append(inputs[0].shape[1]))
    streamed(model, TRAIN.events[:11])
    assert lengths == [1, 2, 2, 2, 2, 2, 2, 2, 5, 2, 2]


def test_a_recurrent_stream_may_be_asked_often_or_seldom():
    model, events = build(DeepApp, cut="history"), DATA["suggest"].part("test").events[:10]
    stream, expected = model.stream(SCHEMA.n_apps, 0, False), streamed(model, events)
    for index, event in enumerate(events.rows()):
        stream.observe(event)
        if index % 3 == 0:
            stream.ask(copy.replace(event.query, local=event.query.local + 3600))
            assert not torch.allclose(stream.scores(), expected[index])
        stream.ask(event.query)
        if index % 3 != 1:
            assert_close(stream.scores(), expected[index])


@pytest.mark.parametrize("method", ["encode", "forward"])
def test_a_recurrent_models_subclass_that_reads_more_than_one_state_streams_as_it_scores(method):
    def encode(self, batch):
        return self.recur(batch, None).cumsum(1)

    def forward(self, batch):
        return self.decode(batch.at_targets(encode(self, batch)))

    model = build(type("Pooled", (GRU4Rec,), {method: {"encode": encode, "forward": forward}[method]}))
    assert_close(streamed(model, TRAIN.events[:20]), all_scores(model, TRAIN)[:20])


def test_a_context_column_reaches_batches_streams_and_exports():
    class Wired(SequenceModule):
        def encode(self, batch):
            return (batch.wifi + batch.battery).cumsum(1)

        def decode(self, states):
            return states[:, None].expand(-1, self.schema.n_apps)

    schema = replace(SCHEMA, context={"wifi": 3, "battery": None})
    wifi, battery = torch.randint(3, (len(TRAIN.events),)), torch.rand(len(TRAIN.events))
    part = replace(TRAIN, events=TRAIN.events.replace(wifi=wifi, battery=battery), schema=schema)
    model, expected = Wired(schema, Wired.Config(window=20)), (wifi + battery)[:20].cumsum(0)
    assert_close(all_scores(model, part)[:20, 0], expected)
    assert_close(streamed(model, part.events[:20])[:, 0], expected)
    assert {"wifi", "battery"} <= model.portable().inputs.keys()
    batch = next(batch for batch, _ in model.view.loader(part, shuffled()) if not batch.mask.all())
    assert (batch.wifi[~batch.mask] == 4).all()


@pytest.mark.parametrize("model", [MySequenceModel, GRU4Rec, SASRec, DeepApp, DeepPattern, RepeatNet, HSTU, HSTUCounts])
def test_an_export_scores_padded_windows_as_the_stream_does(model):
    pytest.importorskip("onnxruntime")
    from appbench.serving.export.convert import convert, runner

    model = build(model, window=6)
    form = model.portable()
    predict = runner(convert(form, "model"), form)
    for count in (1, 4, 6):
        batch = TRAIN.windows(torch.tensor([count]), 6)
        (scores,) = predict([*batch.columns.values(), batch.mask, batch.user])()
        assert_close(torch.from_numpy(scores[0]), streamed(model, TRAIN.events[:count])[-1], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "epochs", "settings"),
    [
        (GRU4Rec, 2, {}),
        (SASRec, 4, {"layers": 1}),
        (DeepApp, 2, {}),
        (RepeatNet, 3, {}),
        (HSTU, 6, {"layers": 1}),
    ],
)
def test_its_network_learns_to_go_back(model, epochs, settings):
    log, random = planted_log(users=60, side_data=False), np.random.default_rng(0)
    for row in range(2, len(log)):
        log.app[row] = log.app[row - 2] if random.random() < 0.85 else random.integers(6)
    data = NextAppDataModule(log)
    config = model.Config(window=6, width=32, lr=0.01, dropout=0.0, batch_size=128, **settings)
    trained, _ = train(model, config, data, stopping=Stopping(epochs))
    assert rank_targets(trained, data.part("val")).means()["acc@1"] > 70, "guessing between the last two gives 50"


@pytest.mark.parametrize("model", [SASRec, HSTU])
def test_heads_must_divide_the_width(model):
    with pytest.raises(UserError, match="3 heads"):
        build(model, heads=3)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("count", "length"), [(1, 1), (1, 6), (3, 1), (3, 6)])
def test_our_gru_has_the_states_and_gradients_of_torchs(bias, count, length):
    gru, x = GRU(5, 7, bias).double(), torch.randn(count, length, 5).double().requires_grad_()
    weights = torch.randn(count, length, 7)
    ours, torchs = (
        [states, *torch.autograd.grad((states * weights).sum(), [x, *gru.parameters()])]
        for states in (gru.states(x), gru(x)[0])
    )
    assert_close(ours, torchs)


@pytest.mark.parametrize("model", [DeepApp, HSTU, HSTUCounts])
def test_it_reads_the_querys_time_as_it_streams(model):
    model, part = build(model), replace(DATA["suggest"].part("test"), targets=torch.arange(1, 20))
    expected = all_scores(model, part)
    assert_close(streamed(model, part.events[:19]), expected, rtol=1e-3, atol=1e-3)
    later = {name: part.events.columns[name] + 3600 for name in ("query_time", "query_local")}
    assert not torch.allclose(all_scores(model, replace(part, events=part.events.replace(**later))), expected)


def test_deepapp_starts_orthogonal_and_drops_only_inputs():
    model = build(DeepApp, dropout=0.5).train()
    assert_close(model.gru.weight_hh_l0.T @ model.gru.weight_hh_l0, torch.eye(8))
    batch, _ = first_pair(model)
    assert model.encode(batch).all() and not torch.equal(model.encode(batch), model.encode(batch))


@pytest.mark.parametrize("task", ["place", "user"])
def test_an_auxiliary_task_trains_deepapps_gru_unless_its_label_is_unknown(task):
    model = build(DeepApp)
    head, (batch, labels) = getattr(model, f"{task}_head"), first_pair(model)
    unknown = replace(labels, **{task: torch.full_like(labels.app, head.out_features)})
    known, ignored = (
        torch.autograd.grad(model.loss(batch, given), [head.weight, model.gru.weight_hh_l0])
        for given in (labels, unknown)
    )
    assert known[0].any() and not ignored[0].any()
    assert not torch.allclose(known[1], ignored[1])


def test_repeatnet_gives_a_repeats_chance_to_the_sequences_apps_and_the_rest_to_the_others():
    model = build(RepeatNet, window=6)
    torch.nn.init.zeros_(model.mode.weight)
    chances = all_scores(model, TRAIN).exp()
    for chance, (_, rows) in zip(chances, rows_seen(model.view, TRAIN), strict=True):
        assert chance[TRAIN.events.app[rows].unique()].sum().item() == pytest.approx(0.5, abs=1e-5)
    assert_close(chances.sum(1), torch.ones(len(TRAIN)))


def test_repeatnets_gradients_are_finite_with_nothing_left_to_explore():
    model = build(RepeatNet, window=100)
    batch, labels = first_pair(model)
    assert len(batch.app[0][batch.mask[0]].unique()) == SCHEMA.n_apps
    model.loss(batch, labels).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("protocol", ["launch", "suggest"])
def test_an_hstu_layer_follows_the_papers_equations(protocol):
    model = build(HSTU, layers=1, heads=2, window=6)
    (layer,), (batch, _) = model.layers, first_pair(model, DATA[protocol].part("train"))
    now = batch.query_time if protocol == "suggest" else batch.last
    for weight in layer.parameters():
        torch.nn.init.normal_(weight)
    x = model.apps(batch.app[0]) * 8**0.5 + model.positions[: batch.app.shape[1]]
    gate, value, query, key = F.silu(layer.project(F.layer_norm(x, [8], eps=1e-6))).view(-1, 4, 2, 4).unbind(1)
    for i in range(len(x)):
        mixed = torch.zeros(2, 4)
        for j in range(i + 1):
            bias = layer.distance_bias[i - j] + layer.gap_bias[time_buckets(now[0, i] - batch.first[0, j])]
            mixed += F.silu((query[i] * key[j]).sum(1, keepdim=True) + bias) * value[j] / 6
        expected = x[i] + layer.out(gate[i].flatten() * F.layer_norm(mixed.flatten(), [8], eps=1e-6))
        assert_close(model.encode(batch)[0, i], F.normalize(expected, dim=0), rtol=1e-3, atol=1e-4)


def test_our_counts_for_hstu_are_of_the_events_so_far():
    view, counts = SequenceView(30, 64), CountScores(4)
    part = replace(TRAIN, targets=TRAIN.targets[:40])
    ((batch, _),), states = view.loader(part), torch.randn(40, 4)
    expected = torch.zeros(40, SCHEMA.n_apps, len(HALF_LIVES))
    for totals, (_, rows) in zip(expected, rows_seen(view, part), strict=True):
        for back, row in enumerate(reversed(rows)):
            totals[TRAIN.events.app[row]] += 0.5 ** (back / torch.tensor(HALF_LIVES))
    assert_close(counts(states, batch), (expected.log1p() * counts.weights(states)[:, None]).sum(2))


def test_hstu_under_its_papers_name_has_none_of_our_counts():
    ours, papers = build(HSTUCounts), build(HSTU)
    assert {name.partition(".")[0] for name in ours.state_dict().keys() - papers.state_dict().keys()} == {"counts"}
    assert all_scores(papers, TRAIN).abs().max() <= 20, "a cosine over the temperature"


class SequenceContract(ModelContract):
    epochs = 4

    @classmethod
    def config(cls, **changes):
        return super().config(**{"window": 12, "width": 32} | changes)


class TestTheExample(SequenceContract):
    model = MySequenceModel


class TestGRU4Rec(SequenceContract):
    model, settings = GRU4Rec, {"hidden": 32}


class TestSASRec(SequenceContract):
    model, settings = SASRec, {"hidden": 32, "layers": 1}


class TestDeepApp(SequenceContract):
    model = DeepApp


class TestDeepPattern(SequenceContract):
    model = DeepPattern


class TestRepeatNet(SequenceContract):
    model, settings, epochs = RepeatNet, {"dropout": 0.1}, 6


class TestHSTU(SequenceContract):
    model, settings = HSTU, {"layers": 1}


class TestHSTUCounts(SequenceContract):
    model, settings = HSTUCounts, {"layers": 1}
