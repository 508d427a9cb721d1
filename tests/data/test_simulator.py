import re
import subprocess
import sys
import tarfile
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from unrar.cffi import RarFile

from datamodules import prepare
from datamodules.archives import unpack
from datamodules.datasets.demo import Demo
from datamodules.datasets.lsapp import LSApp
from datamodules.datasets.tsinghua import Tsinghua
from datamodules.errors import UserError
from datamodules.simulator import behaviour, write_lsapp, write_tsinghua
from datamodules.splits import split_log

each_format = pytest.mark.parametrize(("write", "dataset"), [(write_lsapp, LSApp), (write_tsinghua, Tsinghua)])


def test_demo_has_its_stated_size_and_side_data():
    log = prepare(Demo())
    assert (len(log.app), len(log.users), len(log.apps)) == (12_000, 40, 60)
    assert 2_500 < len(split_log(log, "standard", 0, 0).train) < 3_500
    assert log.simulated and len(log.categories) == 10 and log.poi.sum(1).all()


def test_demo_depends_on_its_seed_alone():
    assert Demo(seed=1).read(False).rows.equals(Demo(seed=1).read(False).rows)
    assert prepare(Demo(seed=1)).digest != prepare(Demo(seed=2)).digest


def test_events_survive_being_simulated_in_blocks(monkeypatch):
    monkeypatch.setattr(behaviour, "BLOCK", 700)
    log = prepare(Demo(users=9, events=4_321))
    assert (len(log.app), len(log.users)) == (4_321, 9)


@pytest.mark.parametrize("cue", ["user", "previous", "day_part", "place_kind"])
def test_each_cue_tells_about_the_next_app(cue):
    log = prepare(Demo())
    kinds = np.array(log.places, int)[log.place] % behaviour.PLACE_KINDS
    cues = {"user": log.user, "previous": np.roll(log.app, 1), "day_part": log.first // 14400 % 6, "place_kind": kinds}
    counts = np.zeros((cues[cue].max() + 1, len(log.apps)))
    np.add.at(counts, (cues[cue], log.app), 1)
    by_chance = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    assert (counts - by_chance).max(1).sum() / counts.sum() > 0.03


def test_people_switch_back_after_a_glance_and_sleep_at_night():
    log = prepare(Demo())
    now = np.flatnonzero(log.depth >= 2)
    back, glance = log.app[now] == log.app[now - 2], (log.last - log.first)[now - 1] < behaviour.GLANCE
    assert back[glance].mean() > back[~glance].mean() + 0.2
    by_hour = np.bincount(log.first // 3600 % 24)
    assert by_hour[20] > 4 * by_hour[3]


def test_lsapp_has_the_raw_format(tmp_path):
    with tarfile.open(write_lsapp(tmp_path, 30_000) / "lsapp.tsv.gz", "r:gz") as archive:
        assert archive.getnames() == ["lsapp.tsv"]
        header, *lines = archive.extractfile("lsapp.tsv").read().decode().splitlines()
    assert header == "user_id\tsession_id\ttimestamp\tapp_name\tevent_type"
    row = r"\d+\t\d+\t201[78]-\d\d-\d\d \d\d:\d\d:\d\d\t[^\t]+\t(Opened|Closed|User Interaction|Broken)"
    types = [re.fullmatch(row, line)[1] for line in lines]
    assert len(set(types)) == 4 and types.count("Opened") / 30_000 == pytest.approx(0.457, abs=0.01)
    assert len(prepare(LSApp(tmp_path)).app) / 30_000 == pytest.approx(600_000 / 3_658_589, rel=0.05)


def test_tsinghua_has_the_raw_format_and_skew(tmp_path):
    write_tsinghua(tmp_path, 30_000)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["App2Category.rar", "App_usage_trace.rar", "Categorys.rar", "base_poi.rar"]
    lines = RarFile(tmp_path / "App_usage_trace.rar").read("App_usage_trace.txt").decode().splitlines()
    assert all(re.fullmatch(r"\d+ 2016042[0-6]\d{6} \d+ \d+ \d+", line) for line in lines)
    records = Tsinghua(tmp_path).read(False)
    assert records.rows["user"].unique_counts().max() / 30_000 == pytest.approx(0.26, abs=0.01)
    assert records.poi.shape == (9851, 18) and len(records.categories) == 2000


def test_a_very_busy_user_stays_in_order_and_within_the_days():
    start = datetime(2016, 4, 20, tzinfo=UTC)
    sizes = np.array([20_000, 100])
    rows = behaviour.simulate(behaviour.World(60, 8, start, 1), sizes, sizes * 3, np.random.default_rng(0))
    assert rows.select(pl.col("time").diff().over("user").min()).item() >= 0
    assert rows["time"].is_between(start.timestamp(), start.timestamp() + 86_399).all()


@each_format
@pytest.mark.parametrize("rows", [1, 7, 2_000])
def test_files_have_the_size_asked_and_stay_simulated_once_unpacked(tmp_path, write, dataset, rows):
    packed, unpacked = write(tmp_path / "packed", rows), tmp_path / "unpacked"
    unpacked.mkdir()
    for archive in packed.iterdir():
        for name, content in unpack(archive, ""):
            (unpacked / name).write_bytes(content)
    for reader in (dataset(packed), dataset(unpacked)):
        assert reader.read(False).rows.height == rows and reader.simulated


@each_format
def test_files_depend_on_their_seed_alone(tmp_path, write, dataset):
    one, again, other = (
        dataset(write(tmp_path / str(n), 300, seed)).files()[0].read_bytes() for n, seed in enumerate([1, 1, 2])
    )
    assert one == again != other


def test_impossible_sizes_are_refused(tmp_path):
    with pytest.raises(UserError, match="at least one"):
        Demo(users=5, events=4)
    with pytest.raises(UserError, match="at least one"):
        write_lsapp(tmp_path, 0)


def test_readers_and_simulator_need_no_torch():
    code = "import sys, datamodules.datasets.demo, datamodules.datasets.ubiqlog; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
