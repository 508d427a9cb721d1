"""Simulated phone use: the records behind `demo`, and files in the public datasets' raw formats."""
