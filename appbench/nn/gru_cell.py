"""The gated update that recurrent and graph layers share."""

import torch
from torch import Tensor, nn


class GRUCell(nn.Module):
    """`torch.nn.GRUCell`'s equations in fewer passes over memory."""

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.gates_from_input, self.gates_from_state = (
            nn.Linear(inputs, 2 * width, bias),
            nn.Linear(width, 2 * width, False),
        )
        self.new_from_input, self.new_from_state = nn.Linear(inputs, width, bias), nn.Linear(width, width, bias)

    def forward(self, x: Tensor, state: Tensor | None = None) -> Tensor:
        """[N, inputs], [N, width] -> [N, width]. No state means zeros."""
        gates, new = self.gates_from_input(x), self.new_from_input(x)
        if state is None:
            state = torch.zeros_like(new)
            recalled = state if self.new_from_state.bias is None else self.new_from_state.bias
        else:
            state, weight = state.type_as(gates), self.gates_from_state.weight.type_as(gates)  # for mixed precision
            gates, recalled = gates.addmm_(state, weight.T), self.new_from_state(state)
        reset, keep = gates.sigmoid_().chunk(2, 1)
        new = new.addcmul_(reset, recalled).mul_(2).sigmoid_() * 2 - 1  # tanh, at half the cost of torch's on a CPU
        return torch.lerp(new, state, keep)
