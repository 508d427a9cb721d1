"""What a drawing is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from appbench.benchmark.data import DataSpec, read_sources
from appbench.benchmark.request import Request
from appbench.reports import tables
from appbench.studies.arms import Arm
from appbench.studies.definition import Definition

if TYPE_CHECKING:
    from datamodules.module import NextAppDataModule


@dataclass(frozen=True)
class StudyContext:
    study: Definition
    request: Request
    """Under the first data option."""
    arms: list[Arm]
    """A study of the data alone has none."""

    @cached_property
    def data(self) -> NextAppDataModule:
        if self.arms:
            return self.arms[0].data
        request = self.request
        return DataSpec(read_sources(request)[0], request.split, 0, request.split_seed).module()

    @property
    def source(self) -> str:
        """The data behind the figures, with its caveats."""
        if not self.arms:
            log = self.data.log
            return f"{log.title}: {log.protocol.name} protocol, {self.request.split} split. {log.note}".strip()
        boards = [arm.leaderboard for arm in self.arms]
        titles = [f"{tables.board_title(board)}." for board in boards]
        return " ".join(dict.fromkeys(titles + [caveat for board in boards for caveat in board.caveats]))
