"""Experiments defined as data: variants and data options, run as `bench` runs them, and what to draw."""

from typing import TYPE_CHECKING, Any

from appbench.benchmark.imports import import_large
from appbench.studies.definition import Definition

if TYPE_CHECKING:
    from appbench.studies.findings import Findings

__all__ = ["Study"]


class Study(Definition):
    """`Study.open(name)` gives a study that ships with appbench, a study file, or a board's `experiment.toml`."""

    def run(self, dataset: Any = None, **options: Any) -> "Findings":
        """Do what `appbench study` does. The options are those of `appbench.bench`."""
        import_large("appbench.studies.findings")
        from appbench.studies.findings import conduct

        return conduct(self, options if dataset is None else {"dataset": dataset, **options})
