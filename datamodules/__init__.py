"""Datasets, and the protocol, splits and batching that they share."""
