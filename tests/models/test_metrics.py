from itertools import permutations

import pytest
import torch

from appbench import RankingMetrics, UserError, cross_entropy


def oracle(scores, target):
    """Sort under every order of breaking ties, and average."""
    orders = list(permutations(range(len(scores))))
    ranks = [sorted(order, key=lambda app: -scores[app]).index(target) + 1 for order in orders]
    ranks = ranks if scores[target] > -torch.inf else []
    values = {f"acc@{k}": sum(rank <= k for rank in ranks) for k in (1, 3, 5)}
    values |= {f"mrr@{k}": sum(1 / rank for rank in ranks if rank <= k) for k in (3, 5)}
    return {name: 100 * value / len(orders) for name, value in values.items()}


def test_metrics_equal_a_brute_force_oracle_with_ties_and_unscored_apps():
    torch.manual_seed(0)
    scores, target = torch.randint(0, 4, (60, 6)).float().log(), torch.randint(0, 6, (60,))
    metrics = RankingMetrics()
    for rows in torch.arange(60).split(23):
        metrics.update(scores[rows], target[rows])
    expected = [oracle(row, app) for row, app in zip(scores.tolist(), target.tolist(), strict=True)]
    for name, value in metrics.compute().items():
        assert value.item() == pytest.approx(sum(row[name] for row in expected) / 60)


def test_a_constant_model_scores_chance():
    scores = RankingMetrics()(torch.zeros(7, 20), torch.arange(7))
    assert [scores[f"acc@{k}"].item() for k in (1, 3, 5)] == pytest.approx([5, 15, 25])


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_an_invalid_score_in_any_batch_fails(bad):
    metrics = RankingMetrics()
    metrics.update(torch.tensor([[1.0, bad]]), torch.tensor([0]))
    metrics.update(torch.tensor([[1.0, 0.0]]), torch.tensor([0]))
    with pytest.raises(UserError, match="NaN"):
        metrics.compute()


def test_unscored_targets_are_left_out_of_the_loss():
    scores = torch.tensor([[1.0, 2.0, -torch.inf], [0.0, 3.0, -torch.inf], [-torch.inf] * 3], requires_grad=True)
    loss = cross_entropy(scores, torch.tensor([0, 2, 1]))
    loss.backward()
    assert loss.item() == pytest.approx(-torch.tensor([1.0, 2.0]).log_softmax(0)[0].item())
    assert scores.grad[0].isfinite().all()
    assert not scores.grad[1:].any()


def test_the_metric_holds_few_tensors_however_many_batches_it_sees():
    metrics = RankingMetrics()
    for size in range(200, 0, -1):
        metrics.update(torch.arange(4.0).expand(size, -1), torch.full((size,), size % 4))
    assert len(metrics.counts) < 15
    assert metrics.ranks().greater.tolist() == [3 - size % 4 for size in range(200, 0, -1) for _ in range(size)]
