"""Each shortcut that training or scoring takes gives the values and gradients of the plain formula."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from appbench.models.stap import kernel
from appbench.models.stap.attention import attend, attend_in_window
from appbench.nn import GRU, Attention, Dropout, FeedForward
from appbench.testing.planted import planted_log
from baselines.hypergraph import Hypergraph
from datamodules import NextAppDataModule


def with_gradients(compute, *inputs):
    torch.manual_seed(0)  # the same dropout masks each time
    result = compute()
    return [result, *torch.autograd.grad(result, inputs, torch.randn(result.shape, dtype=result.dtype))]


def leaves(*shapes):
    return [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in shapes]


def test_feed_forward_with_dropout():
    block, (x,) = FeedForward(6, 16, 0.3).double(), leaves((5, 3, 6))
    plain = with_gradients(lambda: block.contract(block.dropout(block.expand(x).relu())), x, *block.parameters())
    assert_close(with_gradients(lambda: block(x), x, *block.parameters()), plain)


def test_dropout_added_in_one_pass():
    dropout, (x, update) = Dropout(0.3), leaves((9, 7), (9, 7))
    plain = with_gradients(lambda: x + dropout(update), x, update)
    assert_close(with_gradients(lambda: dropout.add(x, update), x, update), plain)


@pytest.mark.parametrize("queries", [1, 3, 11])
@pytest.mark.parametrize("heads", [1, 4])
def test_attention_with_dropout(queries, heads):
    attention, (x, memory) = Attention(8, heads, 0.3).double(), leaves((100, queries, 8), (100, 6, 8))
    mask = torch.arange(6) >= torch.arange(100)[:, None, None] % 5

    def plain():
        parts = attention.query(x), *attention.key_value(memory).chunk(2, -1)
        query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
        shares = F.scaled_dot_product_attention(query, key, torch.eye(6).double(), mask[:, None])
        return attention.out((attention.dropout(shares) @ value).transpose(1, 2).flatten(2))

    inputs = x, memory, *attention.parameters()
    assert_close(with_gradients(lambda: attention(x, memory, mask), *inputs), with_gradients(plain, *inputs))


@pytest.mark.parametrize("mask", [None, torch.ones(1, 4, 4).tril().bool()], ids=["open", "causal"])
@pytest.mark.parametrize("batch", [1, 100])
def test_self_attention_trains_on_what_it_gives(batch, mask):
    attention, (x,) = Attention(8, 2, 0.0).double(), leaves((batch, 4, 8))
    trains, gives = (
        with_gradients(lambda m=mode: attention.train(m)(x, x, mask), x, *attention.parameters())
        for mode in (True, False)
    )
    assert_close(trains, gives)
    assert trains[0].is_contiguous()


@pytest.mark.parametrize("at", [None, torch.arange(1, 300, 2), torch.tensor([7, 8, 200])], ids=["all", "half", "few"])
def test_attention_in_a_long_window(at):
    inputs = leaves((1, 2, 300 if at is None else len(at), 4), (1, 2, 300, 4), (1, 2, 300, 4))
    plain = with_gradients(lambda: attend(*inputs, at), *inputs)
    assert_close(with_gradients(lambda: attend_in_window(*inputs, at), *inputs), plain)


@pytest.mark.parametrize("sharpness", [1, 30, 1000])
@pytest.mark.parametrize("length", [2, 4, 302])
def test_the_compiled_attention(length, sharpness):
    queries, keys, values = sharpness * torch.randn(2, 6), torch.randn(length, 6), torch.randn(length, 6)
    reads = kernel._attend(*(each.numpy() for each in (*queries, keys, values)))
    visible = torch.ones(length, length).tril().bool()[-2:]
    plain = F.scaled_dot_product_attention(queries, keys, values, visible)
    assert_close(torch.from_numpy(reads), plain, rtol=1e-4, atol=1e-4)


def test_the_compiled_exponential():
    x = -torch.logspace(-3, 6, 1000)
    assert_close(torch.tensor([kernel._exp(each) for each in x.numpy()]), x.exp(), rtol=1e-5, atol=1e-25)


def test_gru_leaves_out_padding():
    gru, x, mask = GRU(5, 7).eval(), torch.randn(3, 6, 5), torch.arange(6) < torch.tensor([[2], [5], [1]])
    assert_close(gru.states(x, mask), gru(x)[0] * mask[..., None])


def test_hypergraph_trains_on_the_scores_that_it_gives():
    data = NextAppDataModule(planted_log())
    model = Hypergraph(data.schema, Hypergraph.Config(width=8, hidden=8, dropout=0.0))
    batch = data.part("train").windows(torch.arange(1, 40), model.view.length)
    trains, scores = (
        with_gradients(lambda m=mode: model.train(m)(batch), *model.parameters()) for mode in (True, False)
    )
    assert_close(trains, scores, rtol=1e-3, atol=1e-4)
