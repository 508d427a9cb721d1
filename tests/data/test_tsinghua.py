import shutil
import sys
import zlib

import polars as pl
import pytest

from datamodules.archives import unpack
from datamodules.datasets.tsinghua import Tsinghua
from datamodules.errors import UserError
from datamodules.simulator.raw_files import stored_rar

FILES = {
    "App_usage_trace": b"0 20160420081319 8194 361 1920\n0 20160420081359 8194 361 5\n1 20160426235959 0 2 77\n",
    "App2Category": b"2\t9\r\n361\t4",
    "Categorys": b"4\t'Chat\\_Apps'\r\n'one','two'\r\n9\t'Daily life '\r\n'three',''\xa3\r\n",
    "base_poi": b"BaseID\tMedical care\tHotel\r\n0\t0\t0\r\n8194\t1\t3\r\n",
}
START = 1461139999  # 2016-04-20 08:13:19


def write(folder, **changes):
    for stem, content in (FILES | changes).items():
        (folder / f"{stem}.txt").write_bytes(content)
    return folder


def check(dataset):
    records = dataset.read(False)
    assert records.rows.columns == ["user", "time", "place", "app"]
    assert records.rows.rows() == [(0, START, 8194, 361), (0, START + 40, 8194, 361), (1, 1461715199, 0, 2)]
    assert records.categories == {"2": "Daily life", "361": "Chat_Apps"}
    assert records.poi.to_dict(as_series=False) == {"place": [0, 8194], "Medical care": [0, 1], "Hotel": [0, 3]}
    assert not dataset.simulated and "4,171,950" in dataset.note


def test_reads_a_folder_or_the_trace_with_its_neighbours(tmp_path):
    check(Tsinghua(write(tmp_path)))
    check(Tsinghua(tmp_path / "App_usage_trace.txt"))


def test_reads_files_unpacked_into_folders_under_other_spellings(tmp_path):
    for stem, content in FILES.items():
        (tmp_path / stem).mkdir()
        (tmp_path / stem / f"{stem.replace('Categorys', 'Categories').upper()}.txt").write_bytes(content)
    check(Tsinghua(tmp_path))


@pytest.mark.parametrize("layout", [["{}.txt"], ["folder\\{}.TXT", "readme.txt"], ["renamed.dat"]])
def test_reads_archives_of_any_layout(tmp_path, layout):
    (folder := tmp_path / "数据").mkdir()
    for stem, content in FILES.items():
        members = {layout[0].format(stem): content} | dict.fromkeys(layout[1:], b"Research use only.")
        (folder / f"{stem.lower()}.rar").write_bytes(stored_rar(members))
    check(Tsinghua(folder))


def test_launches_are_the_earliest_per_user_minute_and_app(tmp_path):
    trace = [
        "0 20160420081359 1 2 0",  # later than the next line
        "0 20160420081319 2 2 0",
        "0 20160420081319 3 361 0",
        "0 20160420081319 4 2 0",
        "0 20160420081400 5 2 0",
        "1 20160420081319 6 2 0",
    ]
    records = Tsinghua(write(tmp_path, App_usage_trace="\n".join(trace).encode())).read(True)
    assert records.rows["place"].to_list() == [2, 3, 5, 6]
    assert [left for _, left in records.steps] == [6, 4]


@pytest.mark.parametrize(
    ("stem", "line", "number"),
    [
        ("App_usage_trace", b"1 2016042623595 0 2 77", 4),
        ("App_usage_trace", b"1 20160426245959 0 2 77", 4),
        ("App_usage_trace", b"1 20160426236059 0 2 77", 4),
        ("App_usage_trace", b"1 20160426235961 0 2 77", 4),
        ("App_usage_trace", b"1 20160431235959 0 2 77", 4),
        ("App_usage_trace", b"1 -2016042623595 0 2 77", 4),
        ("App_usage_trace", b"1 20160426235959 0 2", 4),
        ("App_usage_trace", b"1 20160426235959 0 -2 77", 4),
        ("App2Category", b"\r\n7\t55", 3),
        ("base_poi", b"5\t1", 4),
    ],
)
def test_a_bad_row_is_named_by_line(tmp_path, stem, line, number):
    with pytest.raises(UserError, match=f"{stem}.txt, line {number}:"):
        Tsinghua(write(tmp_path, **{stem: FILES[stem] + line})).read(False)


@pytest.mark.parametrize("stem", FILES)
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_a_wrong_file_is_named(tmp_path, stem, content):
    with pytest.raises(UserError, match=stem):
        Tsinghua(write(tmp_path, **{stem: content})).read(False)


@pytest.mark.parametrize("damage", [lambda rar: rar[:-30], lambda rar: rar[:30], lambda rar: rar.replace(b"77", b"78")])
def test_a_damaged_archive_is_refused(tmp_path, damage):
    archive = stored_rar({"App_usage_trace.txt": FILES["App_usage_trace"]})
    (write(tmp_path) / "App_usage_trace.rar").write_bytes(damage(archive))
    with pytest.raises(UserError, match=r"App_usage_trace\.rar.*fresh copy"):
        Tsinghua(tmp_path).read(False)


def test_a_tiny_share_of_bad_rows_is_dropped_and_counted(tmp_path):
    trace = b"user time station app bytes\n" + FILES["App_usage_trace"] * 100
    poi = FILES["base_poi"] + b"".join(b"%d\t1\t1\r\n" % station for station in range(1, 300)) + b"5\t1"
    records = Tsinghua(write(tmp_path, App_usage_trace=trace, base_poi=poi)).read(False)
    assert [left for _, left in records.steps] == [301, 300, 300]
    assert "1 malformed rows of the side files" in records.steps[-1][0]
    assert records.poi.height == 301


def test_without_unrar_only_rar_archives_are_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "unrar.cffi.unrarlib", None)
    check(Tsinghua(write(tmp_path)))
    (tmp_path / "base_poi.rar").write_bytes(stored_rar({"base_poi.txt": FILES["base_poi"]}))
    with pytest.raises(UserError, match=r"base_poi\.rar.*unrar2-cffi.*Unpack"):
        Tsinghua(tmp_path).read(False)


def test_a_missing_side_file_is_named_with_its_url(tmp_path):
    (write(tmp_path) / "base_poi.txt").unlink()
    with pytest.raises(UserError, match=r"appusage/base_poi\.rar"):
        Tsinghua(tmp_path).files()


def test_real_side_files(tmp_path, real_data):
    shutil.copytree(real_data / "tsinghua", tmp_path / "side", copy_function=shutil.copyfile)
    (tmp_path / "App_usage_trace.txt").write_bytes(FILES["App_usage_trace"])
    records = Tsinghua(tmp_path).read(False)
    assert len(records.categories) == 2000 and len(set(records.categories.values())) == 20
    assert records.categories["1"] == "Social_Networking" and "Lifestyle" in records.categories.values()
    assert records.poi.shape == (9851, 18) and records.poi.columns[1] == "Medical care"
    assert records.poi.filter(pl.sum_horizontal(pl.exclude("place")) == 0).height == 445


@pytest.mark.parametrize("name", ["rar3-solid.rar", "rar5-solid.rar", "rar5-crc.rar", "seektest.rar"])
def test_real_compressed_archives(real_data, name):
    path = real_data / "rar" / name
    listed = {member.filename: member.CRC for member in pytest.importorskip("unrar.cffi").RarFile(path).infolist()}
    assert len(listed) == 2
    assert {name: zlib.crc32(content) for name, content in unpack(path, "")} == listed
