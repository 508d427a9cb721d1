"""The windows, shuffle, stream and curriculum of both STAP and the counter, and the counter's contract."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from torch.testing import assert_close

from appbench import NextAppModule, Schema, UserError
from appbench.models.stap import STAP, STAPCounter, attention, kernel
from appbench.models.stap.shuffle import Shuffle
from appbench.models.stap.stream import OneEvent
from appbench.models.stap.tokens import Inputs, rotations
from appbench.testing.contract import LOG, ModelContract, all_scores
from appbench.testing.planted import planted_log
from appbench.training.trainer import Stopping, train
from datamodules import NextAppDataModule, Part
from datamodules.protocol import PROTOCOLS
from datamodules.signals import CLOSE, KINDS, Signals

SMALL = {
    STAP: {"context": 128, "indices": 12, "width": 24, "head_width": 16, "hidden": 16},
    STAPCounter: {"context": 128, "indices": 12, "code_width": 12, "width": 56, "head_width": 32, "hidden": 16},
}
RANDOM = replace(LOG, app=np.random.default_rng(0).integers(0, len(LOG.apps), len(LOG)))
both = pytest.mark.parametrize("kind", SMALL)


class TestSTAPCounter(ModelContract):
    model = STAPCounter
    settings = SMALL[STAPCounter] | {"epochs": 3}


def untrained(kind, **settings):
    """Every weight is disturbed, so that the scores depend on all the inputs and on the shuffle."""
    torch.manual_seed(0)
    model = kind(Schema.of(LOG), kind.Config.parse(SMALL[kind] | settings))
    for name, weight in model.named_parameters():
        weight.data += torch.randn_like(weight) * (0.5 if name.endswith("dense") else 0.1)
    return model.eval()


def first_user(log):
    """A part whose targets are all of the first user's events but the first."""
    return replace(NextAppDataModule(log).part("test"), targets=torch.arange(1, log.starts[1]))


def events_of(part):
    return part.events[: len(part)].rows()


def test_the_longest_unused_index_is_recycled():
    shuffle, apps = Shuffle([2, 0, 1]), [70, 80, 90, 70, 60, 80]
    index = [shuffle.use(app) for app in apps]
    assert index == [2, 0, 1, 2, 0, 1]
    held = shuffle.owners(torch.tensor(apps), torch.tensor(index), torch.tensor([0, 3, 5]), 3)
    assert held.tolist() == [[-1, -1, 70], [80, 90, 70], [60, 80, 70]]


@both
def test_only_the_latest_apps_to_be_opened_are_scored(kind):
    scores = all_scores(untrained(kind, indices=5), first_user(RANDOM))
    for at, row in enumerate(scores):
        latest = list(dict.fromkeys(RANDOM.app[at::-1].tolist()))[:5]
        assert row.isfinite().nonzero()[:, 0].tolist() == sorted(latest)


@pytest.mark.parametrize("shuffle", [True, False])
def test_the_counters_shuffle_is_redrawn_in_training_and_follows_its_seed_at_evaluation(shuffle):
    part, model = first_user(RANDOM), untrained(STAPCounter, shuffle=shuffle, stretch=0)
    scores = all_scores(model, part)
    assert torch.equal(all_scores(model, part), scores)
    assert torch.equal(all_scores(untrained(STAPCounter, shuffle=shuffle, shuffle_seed=1), part), scores) != shuffle
    batch, _ = next(iter(model.view.loader(part)))
    assert torch.equal(model.train()(batch), model(batch)) != shuffle


@both
@pytest.mark.parametrize("shuffle", [True, False])
def test_the_training_loss_is_the_shared_one(kind, shuffle):
    model = untrained(kind, indices=5, shuffle=shuffle)
    batch, labels = next(iter(model.view.loader(first_user(RANDOM))))
    assert_close(model.loss(batch, labels), NextAppModule.loss(model, batch, labels))


@both
@pytest.mark.parametrize(
    "settings",
    [
        {"context": 32, "indices": 5},
        {"context": 4, "layers": 1},
        {"context": 64, "indices": 30, "layers": 3},
        {"context": 32, "shuffle": False},
    ],
)
def test_iswi_gives_the_batch_scores_across_cache_resets(kind, settings):
    model, part = untrained(kind, **settings), first_user(RANDOM)
    expected, stride = all_scores(model, part), model.config.stride
    lengths = model.history_lengths(part)
    with torch.inference_mode():
        stream = model.stream(len(LOG.apps), 0, False)
        for at, event in enumerate(events_of(part)[:80]):
            stream.observe(event.replace(last=event.first))
            if at % 2:
                stream.scores()  # asked for while the event is still going on
            stream.extend(event.last)
            if at % 3:
                assert_close(stream.scores(), expected[at], rtol=0, atol=1e-4)
            assert min(at + 1, stride + 1) <= len(stream.instances[0].events) == lengths[at] <= 2 * stride
            assert len(stream.instances) <= 2


@both
@pytest.mark.parametrize("protocol", ["launch", "suggest"])
def test_only_stap_reads_closes_and_its_stream_reads_them_as_batches_do(kind, protocol):
    bare = replace(RANDOM, protocol=PROTOCOLS[protocol])
    time = np.minimum(bare.last + np.arange(len(bare)) * 37 % 150, np.append(bare.first[1:], bare.last[-1]))
    signals = Signals(*(column[3:] for column in (bare.user, time, 0 * time + KINDS.index(CLOSE), bare.app)))
    model, part = untrained(kind, context=32), first_user(replace(bare, signals=signals))
    expected = all_scores(model, part)
    assert torch.equal(all_scores(model, first_user(bare)), expected) == (kind is STAPCounter)
    stream = model.stream(len(LOG.apps), 0, False)
    for at, event in enumerate(events_of(part)[:40]):
        stream.step(event)
        if at >= 3:
            stream.observe_signal(part.signals.rows()[at - 3])
        if at % 3:
            assert_close(stream.scores(), expected[at], rtol=0, atol=1e-4)


@both
def test_long_windows_with_scattered_targets_agree_with_a_stream_that_is_seldom_asked(kind):
    model, part = untrained(kind, context=1024), first_user(planted_log(users=2, events=600))
    at = torch.arange(len(part))
    chosen = (at % 5 > 0) & ((at < 200) | (at > 530))
    stream, streamed = model.stream(len(LOG.apps), 0, False), []
    for event, asked in zip(events_of(part), chosen, strict=True):
        stream.observe(event)
        if asked:
            streamed.append(stream.scores())
    expected = all_scores(model, replace(part, targets=part.targets[chosen]))
    assert_close(torch.stack(streamed), expected, rtol=0, atol=1e-4)
    assert stream.device == torch.device("cpu")


@both
@torch.no_grad()
def test_the_kernel_makes_the_same_tokens_on_any_day_and_after_any_apps(kind):
    random, transformer = np.random.default_rng(0), untrained(kind).network()
    rows = random.integers([0, 0, 0, 0, 0, 0, -1, -1], [2**31, 900, 2**31, 50, 9000, 3, 3, 3], (200, 8))
    rows[:, 1] += rows[:, 0]
    weights = OneEvent(transformer).embed
    tokens = np.stack([kernel.embed(row, *weights) for row in rows])
    assert_close(torch.from_numpy(tokens), transformer.embed(Inputs.of_rows(torch.from_numpy(rows))), rtol=0, atol=1e-5)


@both
def test_mixed_precision_gives_nearly_the_same_loss(kind):
    model = untrained(kind)
    pair = next(iter(model.view.loader(first_user(RANDOM))))
    assert_close(torch.autocast("cpu", torch.bfloat16)(model.loss)(*pair).float(), model.loss(*pair), rtol=0.05, atol=0)


@both
def test_rope_resolves_one_second_at_real_unix_times(kind):
    frequencies = untrained(kind).network().frequencies
    now, then = torch.view_as_complex(rotations(torch.tensor([[1_800_000_000, 1_800_000_001], [0, 1]]), frequencies))
    assert_close(now[1] / now[0], then[1] / then[0], rtol=0, atol=2e-6)
    assert (now[1] - now[0]).abs().max() > 1e-3


def test_evaluation_leaves_the_log_where_it_is(monkeypatch):
    part = first_user(RANDOM)
    monkeypatch.setattr(Part, "to", lambda *_: pytest.fail("the whole log was moved"))
    model = untrained(STAP)
    assert sum(len(model(batch)) for batch, _ in model.view.loader(part)) == len(part)


def test_training_off_the_cpu_uses_only_the_repeatable_attention(monkeypatch):
    fused, cuda = [], torch.backends.cuda

    def note(*_, **__):
        fused.append(cuda.mem_efficient_sdp_enabled() or cuda.flash_sdp_enabled() or cuda.cudnn_sdp_enabled())

    monkeypatch.setattr(attention.F, "scaled_dot_product_attention", note)
    for device, trains in [("meta", True), ("meta", False), ("cpu", True)]:
        attention.attend(*[torch.zeros(1, 1, 2, 2, device=device, requires_grad=trains)] * 3)
    assert fused == [False, True, True]


class Steps(Callback):
    def __init__(self):
        self.longest, self.rates = {}, []

    def on_train_batch_end(self, trainer, model, outputs, pair, index):
        lengths = [len(span.events) - span.start for span in pair[0].spans]
        self.longest[trainer.current_epoch] = max(self.longest.get(trainer.current_epoch, 0), *lengths)
        self.rates.append(trainer.optimizers[0].param_groups[0]["lr"])


@pytest.mark.parametrize(
    ("kind", "settings", "lengths"),
    [
        (STAP, {"context": 512}, [32, 64, 128, 256]),
        (STAP, {"context": 512, "curriculum": False}, [256, 256]),
        (STAPCounter, {"context": 1024}, [256, 512]),
    ],
)
def test_the_curriculum_advances_in_a_users_own_trainer(kind, settings, lengths):
    steps, data = Steps(), NextAppDataModule(planted_log(users=1, events=800))
    model = untrained(kind, **settings).train()
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "limit_val_batches": 0}
    Trainer(accelerator="cpu", max_epochs=len(lengths), callbacks=[steps], **quiet).fit(model, data)
    assert list(steps.longest.values()) == lengths
    assert steps.rates[0] == model.config.lr > steps.rates[-1] > 0
    assert all(rate >= later for rate, later in pairwise(steps.rates))


@both
def test_nothing_cuts_the_recipe_short(kind):
    config = kind.Config.parse(SMALL[kind] | {"epochs": 4})
    data = NextAppDataModule(planted_log(users=1, events=60))
    _, progress = train(kind, config, data, stopping=Stopping(patience=1, floor=(101.0,) * 9))
    assert len(progress.curve) == 4 and not progress.pruned and not progress.capped


def test_without_the_shuffle_the_exported_step_takes_real_ids():
    form = untrained(STAP, shuffle=False).portable()
    assert "order" not in json.loads(form.files()["streaming.json"])
    for inputs, outputs in form.cases:
        assert_close(form.module(*inputs), outputs, rtol=0, atol=1e-4)


def test_the_export_agrees_with_the_stream_and_takes_no_float64_cosine():
    onnx = pytest.importorskip("onnx")
    from appbench.serving.export.convert import convert

    content = convert(untrained(STAPCounter, layers=1).portable(), "stap")  # raises if the two differ
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(content)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    assert {types[node.input[0]] for node in graph.node if node.op_type in ("Sin", "Cos")} == {onnx.TensorProto.FLOAT}


@pytest.mark.parametrize(
    ("kind", "setting"),
    [(STAP, each) for each in ({"context": 4098}, {"head_width": 63}, {"layers": 0}, {"indices": 0}, {"map_for": "a"})]
    + [(STAPCounter, each) for each in ({"width": 160}, {"hidden": 40}, {"head_width": 82})],
)
def test_settings_that_cannot_work_are_refused(kind, setting):
    with pytest.raises(UserError, match=next(iter(setting))):
        kind.Config.parse(setting)
