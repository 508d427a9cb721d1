import io
import zipfile

import pytest

from datamodules.datasets import ubiqlog
from datamodules.datasets.ubiqlog import UbiqLog
from datamodules.errors import UserError

DAY = 1385856000  # 2013-12-01
WIFI = b'{"WiFi":{"SSID":"Application","time":"12-1-2013 00:00:01"}}\n'


def line(process, start):
    start = start if isinstance(start, str) else f"12-1-2013 00:{start // 60:02}:{start % 60:02}"
    return f'{{"Application":{{"ProcessName":"{process}","Start":"{start}","End":"{start}"}}}}\n'.encode()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def read(tmp_path, *lines):
    (tmp_path / "logs.zip").write_bytes(zipped({"UbiqLog4UCI/3_F/log_12-1-2013.txt": b"".join(lines)}))
    dataset = UbiqLog(tmp_path)
    records = dataset.read(False)
    return [(time - DAY, app) for _, time, app in records.rows.rows()], [left for _, left in records.steps], dataset


LOGS = {
    "UbiqLog4UCI/10_M/log_12-1-2013[1].txt": line("chat", 5) + WIFI,
    "UbiqLog4UCI/2_F/log_12-1-2013.txt": line("maps", 9).replace(b"\n", b"\r\n"),
    "UbiqLog4UCI/2_F/notes.txt": line("ignored", 1),
    "__MACOSX/UbiqLog4UCI/2_F/._log_12-1-2013.txt": b"\0\5",
}


@pytest.mark.parametrize("packing", ["zip", "nested zip", "unpacked"])
def test_every_packing_gives_the_same_rows(tmp_path, packing):
    files = {
        "zip": {"UbiqLog4UCI.zip": zipped(LOGS), "unrelated.zip": b"broken"},
        "nested zip": {"download.zip": zipped({"UbiqLog4UCI.zip": zipped(LOGS), "__MACOSX/._UbiqLog4UCI.zip": b"\0"})},
        "unpacked": LOGS,
    }[packing]
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert UbiqLog(tmp_path).read(False).rows.rows() == [(2, DAY + 9, "maps"), (10, DAY + 5, "chat")]


def test_skipped_lines_are_counted(tmp_path):
    persian = "12-1-2013 00:00:47".translate({ord("0") + digit: 0x6F0 + digit for digit in range(10)})
    rows, left, _ = read(
        tmp_path,
        WIFI,
        line("cut", 1)[:-9] + b"\n",
        line("bytes", 2).replace(b"bytes", b"\xff\xfe"),
        line("old", "1-1-1970 00:00:00"),
        line("undated", "soon"),
        line("chat", 3),
        line("chat:push", 3),
        line("maps", persian).strip(),
    )
    assert rows == [(3, "chat"), (47, "maps")]
    assert left == [8, 7, 5, 3, 2, 2, 2, 2]


def test_launches_are_told_from_services_and_home_screens(tmp_path):
    service = [line("service", second) for second in [*range(9), 10, 30]]  # alone 1 time in 11
    chat = [line("chat", second) for second in [*range(9), 20]]  # 1 in 10
    home = [line("com.Launcher2", 22), line("com.sony.home", 21)]
    tied = [line("a", 30), line("a", 31), line("B", 30), line("B", 32)]
    ranked = [line("z", 0), line("z", 40)]
    rows, left, _ = read(tmp_path, *service, *chat, *home, *tied, *ranked)
    chats = [(second, "chat") for second in [*range(1, 9), 20]]
    assert rows == [(0, "z"), *chats, (30, "B"), (31, "a"), (32, "B"), (40, "z")]
    assert left[-4:] == [29, 18, 16, 14]


def test_a_partial_copy_says_so(tmp_path, monkeypatch):
    assert "partial copy" in read(tmp_path, line("chat", 1), WIFI)[2].note
    monkeypatch.setattr(ubiqlog, "FULL_COPY_FILES", 1)
    assert read(tmp_path, line("chat", 1), WIFI)[2].note == ""
    assert "Application lines only" in read(tmp_path, line("chat", 1))[2].note


def test_moving_an_unpacked_log_to_another_user_changes_the_settings(tmp_path):
    (tmp_path / "1_M").mkdir()
    (tmp_path / "1_M" / "log_12-1-2013.txt").write_bytes(line("chat", 1))
    before = UbiqLog(tmp_path).settings()
    (tmp_path / "1_M").rename(tmp_path / "2_M")
    assert UbiqLog(tmp_path).settings() != before


@pytest.mark.parametrize(
    ("content", "message"),
    [(zipped(LOGS)[:-40], "damaged"), (zipped({"a.txt": b""}), "no Application"), (b"<html>", "no Application")],
    ids=["cut", "other zip", "web page"],
)
def test_a_wrong_file_is_explained(tmp_path, content, message):
    (tmp_path / "logs.zip").write_bytes(content)
    with pytest.raises(UserError, match=message):
        UbiqLog(tmp_path / "logs.zip").read(False)


def test_missing_files_are_explained(tmp_path):
    for path in (tmp_path, tmp_path / "nowhere"):
        with pytest.raises(UserError, match=r"archive\.ics\.uci\.edu"):
            UbiqLog(path).files()


def test_real_partial_copy(real_data):
    dataset = UbiqLog(real_data / "ubiqlog")
    rows = dataset.read(False).rows
    assert (rows.height, rows["user"].n_unique()) == (239_270, 33)
    assert "partial copy" in dataset.note and not dataset.simulated
