"""Sequence models whose state sums up all earlier events, so that a stream need not read those again."""

from itertools import islice

from torch import Tensor

from appbench.modeling.sequence import SequenceModule, SequenceStream
from appbench.modeling.stream import Stream
from datamodules.batches import Event
from datamodules.sequences import Sequences


class RecurrentModule(SequenceModule):
    """A `SequenceModule` whose stream keeps its state between events. Write `recur` in place of `encode`."""

    def recur(self, batch: Sequences, start: Tensor | None) -> Tensor:
        """[B, T, ...] a state for each position, from that event and the state before it alone.

        `start` [B, ...] is the state before the first event, or None at the start of a sequence.
        """
        raise NotImplementedError(
            f"{type(self).__name__} needs `recur(batch, start)`, which gives a state for each position."
        )

    def encode(self, batch: Sequences) -> Tensor:
        return self.recur(batch, None)

    def stream(self, n_apps: int, user: int, within_session: bool) -> Stream:
        # A subclass that overrides either of these may need more than the latest state.
        is_recurrent = type(self).encode is RecurrentModule.encode and type(self).forward is SequenceModule.forward
        return (_RecurrentStream if is_recurrent else SequenceStream)(self, n_apps, user, within_session)


class _RecurrentStream(SequenceStream):
    """Keeps the state before the latest event, whose end and query may still change."""

    state: Tensor | None = None
    events_in_state = 0

    def observe(self, event: Event) -> None:
        held = len(self.events)
        super().observe(event)
        if len(self.events) <= held:  # the sequence has a new start
            self.state, self.events_in_state = None, 0

    def scores(self) -> Tensor:
        unread = list(islice(self.events, self.events_in_state, None))
        states = self.model.recur(self.sequence(unread), self.state)
        if len(unread) > 1:
            self.state, self.events_in_state = states[:, -2].clone(), len(self.events) - 1
        return self.model.decode(states[:, -1])[0]
