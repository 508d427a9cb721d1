"""What precedes the targets of a log, with no model: MISApp's figure 2 and table S1."""

import polars as pl
import torch

from appbench.nn import SessionGraphs
from datamodules.module import NextAppDataModule
from datamodules.views import WindowView

TOP = 3


def path_lengths(data: NextAppDataModule, part: str = "train", window: int = 8) -> pl.DataFrame:
    """Shortest directed paths between two different apps in the graph of each target's window, counted by length."""
    counts = torch.zeros(window - 1, dtype=torch.long)
    for batch, _ in WindowView(window, 4096).loader(data.part(part)):
        graphs = SessionGraphs.of(batch.app, batch.mask)
        (step,), reached = graphs.edges(1), graphs.same
        pairs = graphs.is_node[:, :, None] & graphs.is_node[:, None]
        for length in range(len(counts)):
            further = (reached + reached @ step).clamp(max=1)
            counts[length] += ((further > reached) & pairs).sum()
            reached = further
    share = 100 * pl.col("paths") / pl.col("paths").sum()
    table = pl.DataFrame({"length": range(1, window), "paths": counts.numpy()})
    return table.with_columns(share=share, cumulative=share.cum_sum())


def predecessor_mass(data: NextAppDataModule, part: str = "train") -> pl.DataFrame:
    """Equations S1 to S4, for each target app and each of the three positions before it. Common apps come first.

    `mass` is the share of the three likeliest apps at that position. `unique` leaves out the three likeliest of the
    last position, and `unique_other` the target's own app too, whose return is what `switchback` predicts.
    """
    chosen = data.part(part)
    windows = chosen.windows(chosen.targets, 3)
    target = chosen.labels(chosen.targets).app.numpy()
    pairs = pl.concat(
        pl.DataFrame({"app": target, "back": back, "top": windows.app[:, -back].numpy()}).filter(
            windows.mask[:, -back].numpy()
        )
        for back in (1, 2, 3)
    )
    targets, share = pl.col("len").sum().over("app", "back"), pl.col("share")
    likeliest = (
        pairs.group_by("app", "back", "top")
        .len()
        .with_columns(targets=targets, share=pl.col("len") / targets)
        .sort("share", "top", descending=[True, False])
        .group_by("app", "back", maintain_order=True)
        .head(TOP)
        .with_columns(is_new=pl.col("back").min().over("app", "top") > 1)
    )
    names = pl.lit(pl.Series(data.log.apps))
    return (
        likeliest.group_by("app", "back")
        .agg(
            pl.col("targets", "top", "share").first(),
            mass=share.sum(),
            unique=share.filter("is_new").sum(),
            unique_other=share.filter(pl.col("is_new") & (pl.col("top") != pl.col("app"))).sum(),
        )
        .sort(-pl.col("targets").cast(int).max().over("app"), "app", "back")
        .with_columns(app=names.gather(pl.col("app")), top=names.gather(pl.col("top")))
    )
