from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Count, Schema, choice
from appbench.nn import SeriesConfig, SeriesModel


class TimesNet(SeriesModel):
    """Folds the window into a grid for each of its strongest periods, and convolves the grids.

    Wu et al., 2023, at the sizes of the public baselines of Atten-Transformer. Each window picks its own periods. The
    original picks them for a whole batch, which makes a score depend on the other samples in the batch. The
    convolutions are evaluated as one matrix for each period, which is exact.
    """

    class Config(SeriesConfig):
        window: Annotated[int, Field(ge=2)] = choice(8, [4, 8, 16])
        layers: Count = choice(2, [1, 2])
        hidden: Count = 128
        kernels: Count = 6
        """Square convolutions in an inception block, of sizes 1, 3, 5 and so on."""
        periods: Count = choice(3, [2, 3, 4])

    config: Config
    cost = 2.0

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.blocks = nn.ModuleList(TimesBlock(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    def encode(self, series: Tensor, mask: Tensor) -> Tensor:
        for block in self.blocks:
            series = self.norm(block(series, last_only=block is self.blocks[-1]))
        return series[:, -1]


class TimesBlock(nn.Module):
    def __init__(self, config: TimesNet.Config) -> None:
        super().__init__()
        length = config.window
        self.expand = Inception(config.width, config.hidden, config.kernels)
        self.contract = Inception(config.hidden, config.width, config.kernels)
        self.top = min(config.periods, length // 2)
        periods, period_of_frequency = (length // torch.arange(1, length // 2 + 1)).unique(return_inverse=True)
        self.periods: list[int] = periods.tolist()
        self.to_periods = nn.Buffer(F.one_hot(period_of_frequency).float(), persistent=False)  # [frequencies, periods]
        spectra = torch.fft.rfft(torch.eye(length), dim=0)[1:]
        self.to_spectrum = nn.Buffer(torch.stack([spectra.real, spectra.imag]), persistent=False)  # [2, frequencies, T]

    def shares(self, x: Tensor) -> Tensor:
        """[B, T, d] -> [B, periods]: a softmax over the strongest frequencies, summed where they share a period."""
        real, imaginary = torch.tensordot(self.to_spectrum, x.transpose(0, 1), 1)  # [frequencies, B, d]
        amplitude = (real.square() + imaginary.square() + 1e-12).sqrt().mean(-1).T
        # Rounding gives ties, as in a window of one event, to the lower frequency whatever the batch.
        rank = (amplitude.detach() * 1e3).round() - torch.arange(amplitude.shape[1], device=x.device) / x.shape[1]
        strongest = rank.topk(self.top).indices
        return (amplitude.gather(1, strongest).softmax(1)[..., None] * self.to_periods[strongest]).sum(1)

    def forward(self, x: Tensor, last_only: bool = False) -> Tensor:
        """[B, T, d] -> [B, T, d], or [B, 1, d] with `last_only`."""
        length = x.shape[1]
        steps = torch.arange(length, device=x.device)
        wanted, result = (steps[-1:], x[:, -1:]) if last_only else (steps, x)
        expand, contract = self.expand.kernel(), self.contract.kernel()
        for period, share in zip(self.periods, self.shares(x).unbind(1), strict=True):
            cells = torch.arange(length + -length % period, device=x.device)  # whole rows
            hidden = F.gelu(convolve(x, *expand, steps, cells, period))
            result = result + share[:, None, None] * convolve(hidden, *contract, cells, wanted, period)
        return result


class Inception(nn.Module):
    """The mean of several same-padded convolutions, which is one convolution."""

    def __init__(self, inputs: int, outputs: int, kernels: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            torch.randn(size, size, inputs, outputs) * (2 / outputs) ** 0.5 / size for size in range(1, 2 * kernels, 2)
        )
        self.biases = nn.Parameter(torch.zeros(kernels, outputs))

    def kernel(self) -> tuple[Tensor, Tensor]:
        """The weight [size, size, in, out], with a rim of zeros, and the bias [out]."""
        rim = (0, 0, 0, 0, 1, 1, 1, 1)
        total = F.pad(self.weights[0], rim)
        for weight in list(self.weights)[1:]:
            total = F.pad(total + weight, rim)
        return total / len(self.weights), self.biases.mean(0)


def convolve(x: Tensor, weight: Tensor, bias: Tensor, sources: Tensor, targets: Tensor, period: int) -> Tensor:
    """[B, sources, in] -> [B, targets, out], between cells of a grid with `period` columns, numbered row by row."""
    radius = len(weight) // 2
    rows = (sources[:, None] // period - targets // period).clamp(-radius, radius) + radius  # too far lands on the rim
    columns = (sources[:, None] % period - targets % period).clamp(-radius, radius) + radius
    taps = weight.flatten(0, 1).index_select(0, (rows * len(weight) + columns).flatten())
    matrix = taps.unflatten(0, rows.shape).transpose(1, 2).flatten(2).flatten(0, 1)  # [sources * in, targets * out]
    return torch.addmm(bias.repeat(len(targets)), x.flatten(1), matrix).unflatten(1, (len(targets), -1))
