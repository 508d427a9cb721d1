"""Each user's list of recently used apps, as it stands after every event."""

import numpy as np

from datamodules.event_log import EventLog, Ints


def recent_apps(log: EventLog, count: int) -> Ints:
    """[events, count] the last distinct apps, the event's own first; -1 where the user has used fewer."""
    rows, opens = np.arange(len(log)), log.position == 0
    levels = [log.app]
    pushed = np.ones(len(log), bool)
    for _ in range(count - 1):
        # An event pushes an app down a level unless its own app stood at that level or above.
        above = np.where(opens, -1, np.roll(levels[-1], 1))
        pushed &= log.app != above
        levels.append(above[np.maximum.accumulate(np.where(pushed, rows, 0))])
    return np.stack(levels, axis=1)


def switchback_hits(log: EventLog, targets: Ints) -> np.typing.NDArray[np.bool_]:
    """Whether each target is the first choice of the `switchback` rule."""
    current, before = recent_apps(log, 2)[targets - 1].T
    return log.app[targets] == np.where(before < 0, current, before)
