"""Simulated phone use: the records behind `demo`, and files in the public datasets' raw formats."""

from datamodules.simulator.raw_files import write_lsapp, write_tsinghua

__all__ = ["write_lsapp", "write_tsinghua"]
