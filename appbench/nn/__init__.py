"""Blocks that several models share."""

from appbench.nn.dropout import Dropout
from appbench.nn.embeddings import AppEmbedding, IdEmbedding, UserEmbedding, sinusoids
from appbench.nn.feedforward import FeedForward
from appbench.nn.series import SeriesConfig, SeriesModel, moving_average
from appbench.nn.transformer import Attention, DecoderLayer, EncoderLayer, check_heads

__all__ = [
    "AppEmbedding",
    "Attention",
    "DecoderLayer",
    "Dropout",
    "EncoderLayer",
    "FeedForward",
    "IdEmbedding",
    "SeriesConfig",
    "SeriesModel",
    "UserEmbedding",
    "check_heads",
    "moving_average",
    "sinusoids",
]
