"""STAP's settings. The paper's sizes were not available, so the defaults are ours, chosen for a CPU."""

from appbench import TrainingConfig, UserError, between, choice


class Settings(TrainingConfig):
    lr: float = between(3e-3, 1e-3, 6e-3, log=True)
    weight_decay: float = 0.1
    batch_size: int = 512
    """Events in a training step, which always holds at least one window."""
    epochs: int = 8
    """The recipe's length. The curriculum and the learning rate are stretched to fit it."""
    context: int = 4096
    """Tokens in a window, two for each event."""
    stretch: float = 0.7
    """Each training window's pace is multiplied by a random factor, whose logarithm has this standard deviation."""

    indices: int = 40
    """Virtual indices. A window with more apps than this recycles them."""
    shuffle: bool = True
    """False is the ablation: the k-th app that a window uses always gets index k."""
    shuffle_seed: int = 0
    """Decides the shuffle at evaluation. Training does not read it."""

    code_width: int = 40
    """Width of an index's code. The codes are orthogonal if it is at least `indices`, and otherwise only nearly."""
    width: int = 184
    layers: int = choice(2, [1, 2, 3])
    heads: int = choice(2, [2, 3, 4])
    head_width: int = 96
    """Two codes, then the dimensions that RoPE turns."""
    hidden: int = 112

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.epochs, self.indices, self.code_width, self.layers, self.heads) < 1:
            raise UserError("STAP's epochs, indices, code_width, layers and heads must each be at least 1.")
        if self.context < 4 or self.context % 4:
            raise UserError(f"STAP's context must be a positive multiple of 4 tokens, not {self.context}.")
        if self.width <= 4 * self.code_width or self.hidden <= self.code_width:
            raise UserError(
                f"With code_width {self.code_width}, STAP's width must be above {4 * self.code_width} "
                f"and its hidden above {self.code_width}."
            )
        if self.head_width % 2 or self.head_width < 2 * self.code_width + 4:
            raise UserError(f"STAP's head_width must be even and at least {2 * self.code_width + 4}: two codes and 4.")

    @property
    def stride(self) -> int:
        """Events from the start of one evaluation window to the next, which is half of a window."""
        return self.context // 4
