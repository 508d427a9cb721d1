"""Blocks that several models share."""

from appbench.nn.dropout import Dropout
from appbench.nn.embeddings import AppEmbedding, IdEmbedding, UserEmbedding, sinusoids
from appbench.nn.feedforward import FeedForward
from appbench.nn.transformer import Attention, DecoderLayer, EncoderLayer

__all__ = [
    "AppEmbedding",
    "Attention",
    "DecoderLayer",
    "Dropout",
    "EncoderLayer",
    "FeedForward",
    "IdEmbedding",
    "UserEmbedding",
    "sinusoids",
]
