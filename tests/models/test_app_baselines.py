from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from appbench import Events, UserError
from appbench.nn import TopCounts, cluster
from appbench.testing import ModelContract, all_scores, planted_log
from appbench.training.scoring import rank_targets
from appbench.training.trainer import Stopping, train
from baselines.appformer import Appformer, calendar
from baselines.appusage2vec import AppUsage2Vec
from baselines.cosem import CoSEM
from baselines.hypergraph import Hypergraph
from baselines.neusa import NeuSA
from baselines.sagcn import SAGCN
from baselines.tgt import TGT
from datamodules import NextAppDataModule
from datamodules.protocol import PROTOCOLS

DATA = NextAppDataModule(planted_log())
TRAIN = DATA.part("train")


def windows(model, targets):
    return TRAIN.windows(torch.as_tensor(targets), model.view.length)


class AppContract(ModelContract):
    epochs = 2

    def test_padding_changes_no_score(self):
        model = self.trained()
        batch = windows(model, [1, 2, 3])
        other = batch.replace(
            first=batch.first - 5000 * ~batch.mask,
            local=batch.local - 100_000 * ~batch.mask,
            place=batch.place * batch.mask,
        )
        assert_close(model(other), model(batch))

    def test_it_uses_the_place_if_it_says_so(self):
        model = self.trained()
        batch = windows(model, range(20, 40))
        assert model.reads_place != torch.equal(model(batch.replace(place=batch.place.roll(1, 0))), model(batch))


class LeavesItsBatchOut:
    def test_the_loss_sees_counts_fitted_without_its_targets(self):
        model, held = self.model(DATA.schema, self.config(**self.exact)).eval(), TRAIN.targets[5:200:3].clone()
        pair = windows(model, held), TRAIN.labels(held)

        def loss():
            torch.manual_seed(0)
            return model.loss(*pair)

        model.fit(TRAIN)
        left_out = loss()
        model.fit(replace(TRAIN, targets=TRAIN.targets[~torch.isin(TRAIN.targets, held)]))
        (counts,) = (block for block in model.modules() if isinstance(block, TopCounts))
        counts.without = lambda targets: counts.counts
        assert_close(left_out, loss())


class TestSAGCN(AppContract, LeavesItsBatchOut):
    model, exact = SAGCN, {"neighbours": 48}

    @pytest.mark.parametrize("protocol", PROTOCOLS)
    def test_the_long_profile_is_the_fading_mean_of_earlier_sessions_too(self, protocol):
        model, part = SAGCN(DATA.schema, self.config()), self.part(replace(DATA.log, protocol=PROTOCOLS[protocol]))
        part = replace(part, targets=torch.tensor([140]))
        ((batch, _),) = model.view.loader(part)
        past = part.events[:140]
        weights = (-(past.last[-1] - past.first) / 86_400).exp()
        assert_close(model.long_profile(batch, torch.eye(14))[0], past.app.bincount(weights / weights.sum(), 14))
        assert model.history_lengths(part).tolist() == [140]

    def test_a_huge_catalogue_needs_no_square_matrix(self):
        schema = replace(DATA.schema, n_apps=20_000, n_places=10_000, n_categories=0, poi=torch.zeros(0, 0))
        model = SAGCN(schema, self.config(width=8))
        model.fit(TRAIN)
        assert max(value.numel() for value in model.state_dict().values()) < 1_000_000

    @pytest.mark.parametrize("neighbours", [2, 48])
    def test_the_convolutions_gradient_matches_finite_differences(self, neighbours):
        torch.manual_seed(0)
        model = SAGCN(DATA.schema, self.config(width=2, neighbours=neighbours))
        model.fit(TRAIN)
        counts = model.edges.without(TRAIN.targets[:100]).double()
        tables = [table.weight for table in model.double().own]
        assert torch.autograd.gradcheck(lambda *_: model.convolve(counts), tables)


class TestNeuSA(AppContract, LeavesItsBatchOut):
    model, settings, exact = NeuSA, {"width": 32}, {}


class TestHypergraph(AppContract):
    model, settings = Hypergraph, {"width": 32, "hidden": 32}

    def test_edges_are_runs_of_distinct_apps(self):
        model = self.trained()
        batch = TRAIN.windows(torch.tensor([6]), 8).replace(app=torch.tensor([[13, 13, 4, 5, 4, 6, 7, 5]]))
        member, first = model.incidence(batch)
        edges = [sorted(batch.app[0, edge].tolist()) for edge in (member & first)[0].T if edge.any()]
        threes, fives = [[4, 5], [4, 5, 6], [4, 6, 7], [5, 6, 7]], [[4, 5, 6, 7]] * 2
        assert edges == [[4], [5], [4], [6], [7], [5], *threes, *fives]

    @pytest.mark.parametrize("history", [12, 256])
    def test_it_reads_the_ends_of_the_last_four_sessions(self, history):
        model, part = Hypergraph(DATA.schema, self.config(history=history)), replace(TRAIN, targets=torch.arange(1, 99))
        found, lengths = model.sessions(windows(model, part.targets)), model.history_lengths(part)
        events = TRAIN.events.rows()
        for target, apps, real, length in zip(
            range(1, 99), found.app.split(4), found.mask.split(4), lengths, strict=True
        ):
            sessions = [[], [], [], []]
            for event in events[max(0, target - history) : target]:
                if event.depth == 0:
                    sessions.append([])
                sessions[-1].append(event.app)
            expected = [session[-8:] for session in sessions[-4:]]
            assert [row[kept].tolist() for row, kept in zip(apps, real, strict=True)] == expected
            assert length == sum(map(len, expected))

    def test_the_fourth_last_session_changes_the_scores_and_the_fifth_does_not(self):
        model = self.trained()
        batch = windows(model, [100])
        session = ((batch.depth == 0) & batch.mask).cumsum(1)
        back = session[:, -1:] - session

        def changes(where):
            return not torch.equal(model(batch.replace(app=batch.app.where(~where, 12))), model(batch))

        assert (back == 4).any() and changes(back == 3) and not changes(back == 4)

    def test_a_window_that_has_no_quarters_is_refused(self):
        with pytest.raises(UserError, match="multiple of 4"):
            self.config(window=6, history=0)


class TestAppUsage2Vec(AppContract):
    model, settings, epochs = AppUsage2Vec, {"width": 32}, 4

    def test_targets_in_the_top_five_weigh_a_tenth(self):
        model = AppUsage2Vec(DATA.schema, self.config(found_weight=0.1)).eval()
        batch, labels = windows(model, [30]), TRAIN.labels(torch.tensor([30]))
        surprise, apps = (-model(batch)[0].log_softmax(0)).sort()
        losses = [model.loss(batch, replace(labels, app=apps[[rank]])) for rank in (4, 5)]
        assert_close(losses, [0.1 * surprise[4], surprise[5]])

    def test_under_suggest_the_hour_is_the_querys(self):
        model, part = self.trained(), self.part(replace(DATA.log, protocol=PROTOCOLS["suggest"]))
        batch = part.windows(part.targets, model.view.length)
        assert torch.equal(model(batch.replace(local=batch.local + 3600)), model(batch))
        assert not torch.equal(model(batch.replace(query_local=batch.query_local + 3600)), model(batch))


class TestCoSEM(AppContract):
    model, epochs = CoSEM, 4

    def test_it_cannot_see_order(self):
        model = self.trained()
        batch = windows(model, range(20, 40))
        assert_close(model(batch.replace(app=batch.app.flip(1))), model(batch))


class TestAppformer(AppContract):
    model, settings = Appformer, {"width": 16, "heads": 2, "hidden": 16, "layers": 1}

    @pytest.mark.parametrize("dates", [False, True])
    def test_only_with_dates_does_the_same_week_months_later_score_differently(self, dates):
        model, _ = train(Appformer, self.config(dates=dates), DATA, stopping=Stopping(1))
        batch = windows(model, range(20, 40))
        assert dates != torch.equal(model(batch.replace(local=batch.local + 10 * 7 * 86_400)), model(batch))


class TestTGT(AppContract):
    model, settings, epochs = TGT, {"width": 32, "heads": 2, "hidden": 32, "layers": 1}, 8

    def test_ages_are_whole_minutes_before_the_latest_event_up_to_42(self):
        model = self.trained()
        first = torch.tensor([[-9000, 0, 59, 60, 61, 599, 600, 659]]) + 60_000
        assert model.ages(windows(model, [30]).replace(first=first)).tolist() == [[42, 10, 10, 9, 9, 1, 0, 0]]

    def test_skipping_padding_in_training_changes_no_gradient(self):
        model = TGT(DATA.schema, self.config(dropout=0.0, layers=2))
        model.users.hide = 0  # like dropout, it acts at random in training
        batch = windows(model, [1, 2, 5, 30])
        assert not batch.mask.all()
        skipped, whole = (
            torch.autograd.grad(model.train(training)(batch).square().sum(), list(model.layers.parameters()))
            for training in (True, False)
        )
        assert_close(skipped, whole, atol=1e-4, rtol=1e-4)

    def test_the_hour_code_turns_evenly_through_midnight(self):
        codes = self.trained().hour_codes
        assert_close((codes - codes.roll(1, 0)).norm(dim=1), (codes[1] - codes[0]).norm().expand(24))


@pytest.mark.parametrize(
    ("contract", "epochs"),
    [(TestSAGCN, 8), (TestHypergraph, 4), (TestNeuSA, 6), (TestAppUsage2Vec, 6), (TestAppformer, 4)],
)
def test_a_model_that_sees_order_learns_to_go_back(contract, epochs):
    log, random = planted_log(side_data=False), np.random.default_rng(0)
    for row in range(2, len(log)):
        log.app[row] = log.app[row - 2] if random.random() < 0.85 else random.integers(6)
    data = NextAppDataModule(log)
    model, _ = train(contract.model, contract.config(lr=0.01), data, stopping=Stopping(epochs))
    assert rank_targets(model, data.part("val")).means()["acc@1"] > 70, "guessing between the last two gives 50"


def test_top_counts_keep_the_commonest_and_forget_on_request():
    counts = TopCounts(rows=3, kept=2)
    row, column = torch.tensor([[2, 2, 2, 2, 2, 2, 0], [7, 9, 9, 9, 4, 4, 5]])[..., None]
    counts.fit(torch.arange(10, 17), row, column)
    assert counts.columns.tolist() == [[5, 0], [0, 0], [9, 4]]
    assert counts.without(torch.tensor([16, 10, 12])).tolist() == [[0, 0], [0, 0], [2, 2]]
    assert counts.counts.tolist() == [[1, 0], [0, 0], [3, 2]]


@pytest.mark.parametrize(("method", "centre"), [("kmodes", [0, 0]), ("kmeans", [0, 1])])
def test_a_centre_is_its_clusters_mode_or_mean(method, centre):
    points = torch.tensor([[0.0, 0], [0, 0], [0, 3]])
    assert cluster(points, 1, method)[1].tolist() == [centre]
    labels, centres = cluster(points, 5, method)
    assert len(centres) == 2 and torch.equal(centres[labels], points)


def test_the_calendar_agrees_with_pythons():
    seconds = torch.arange(0, 4_000_000_000, 80_021)
    dates = (datetime.fromtimestamp(second, UTC) for second in seconds.tolist())
    expected = [[date.month - 1, date.day - 1, date.weekday(), date.hour, date.minute] for date in dates]
    assert torch.stack(calendar(Events({"local": seconds})), 1).tolist() == expected


def test_sagcn_scores_with_weights_loaded_while_evaluating():
    trained = TestSAGCN.trained()
    model, part = SAGCN(DATA.schema, trained.config).eval(), DATA.part("val")
    model.load_state_dict(trained.state_dict())
    assert_close(model(part.windows(part.targets, model.view.length)), all_scores(trained, part))
