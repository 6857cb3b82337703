"""Exports, single files and zips are written whole or not at all."""

import os
import resource
import shutil
import sqlite3
import zipfile
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import pytest

import lib
from lib.reporting.folder import LEDGER, replace_export, write_whole
from lib.storage import archive

EARLIER = {"a.md": b"1", "tables/b.md": b"1", "gone.csv": b"1"}
RELEASED = {"report.html": b"<title>Flip test report</title>", "methods.md": b"old"}
LATER = {"a.md": b"2", "methods.md": b"2", "tables/b.md": b"2", "big.png": b"2" * 5000}


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != LEDGER)
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def newest(folder):
    return {name: content for name, content in contents(folder).items() if not name.startswith("earlier-export-")}


@contextmanager
def full_disk():
    """No file can grow past 1,000 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def after_each_move(action):
    move = Path.replace
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", lambda source, target: (move(source, target), action()))
        yield


def test_a_full_disk_leaves_the_earlier_export_and_a_retry_works(tmp_path):
    replace_export(tmp_path, EARLIER)
    with pytest.raises(lib.BadInput, match="Can't write"), full_disk():
        replace_export(tmp_path, LATER)
    assert contents(tmp_path) == EARLIER
    replace_export(tmp_path, LATER)
    assert contents(tmp_path) == LATER


@pytest.mark.parametrize("before", [{}, EARLIER, RELEASED])
def test_an_interrupt_at_any_point_leaves_one_whole_export(tmp_path, before):
    for last in count():
        folder, moves = tmp_path / str(last), count()
        if before is EARLIER:
            replace_export(folder, before)
        else:
            for name, content in before.items():
                write_whole(folder / name, content)

        def interrupt(moves=moves, last=last):
            if next(moves) == last:
                raise KeyboardInterrupt

        try:
            with after_each_move(interrupt):
                replace_export(folder, LATER)
            break
        except KeyboardInterrupt:
            assert contents(folder) == before or newest(folder) == LATER
        replace_export(folder, LATER)
        assert newest(folder) == LATER
    assert last > 2 * len(LATER)


@pytest.mark.parametrize("before", [{}, EARLIER])
def test_a_retry_works_after_a_kill_at_any_point(tmp_path, before):
    folder, moves = tmp_path / "export", count()
    replace_export(folder, before) if before else None
    with after_each_move(lambda: shutil.copytree(folder, tmp_path / f"killed-{next(moves)}")):
        replace_export(folder, LATER)
    assert next(moves) > 2 * len(LATER)
    for killed in tmp_path.glob("killed-*"):
        replace_export(killed, {"a.md": b"3", "methods.md": b"3"})
        assert contents(killed) == {"a.md": b"3", "methods.md": b"3"}


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_database_that_a_service_has_written_to_is_never_replaced(tmp_path, journal):
    with closing(sqlite3.connect(tmp_path / "new.db")) as database:
        database.executescript(f"PRAGMA journal_mode={journal}; CREATE TABLE attempts (input)")
    folder, files = tmp_path / "export", {"memory.db": (tmp_path / "new.db").read_bytes(), "summary.html": "one"}
    replace_export(folder, files)
    replace_export(folder, files)
    with closing(sqlite3.connect(folder / "memory.db", isolation_level=None)) as service:
        service.execute("INSERT INTO attempts VALUES ('learnt')")
        with pytest.raises(lib.BadInput, match=r"memory\.db"):
            replace_export(folder, files)
        replace_export(folder, {"summary.html": "two"})
    with closing(sqlite3.connect(folder / "memory.db")) as database:
        assert database.execute("SELECT * FROM attempts").fetchall() == [("learnt",)]


def test_a_single_file_is_kept_on_a_full_disk_and_replaced_through_its_link(tmp_path):
    path, link = tmp_path / "new" / "baseline.json", tmp_path / "link"
    write_whole(path, "é")
    path.chmod(0o640)
    link.symlink_to(path)
    with pytest.raises(lib.BadInput, match="Can't write"), full_disk():
        write_whole(link, "x" * 5000)
    assert contents(path.parent) == {"baseline.json": b"\xc3\xa9"}
    write_whole(link, b"2")
    assert (path.read_bytes(), path.stat().st_mode & 0o777, link.is_symlink()) == (b"2", 0o640, True)


def test_a_full_disk_leaves_the_earlier_zip(tmp_path):
    (tmp_path / "a.md").write_text("1")
    earlier = archive.pack(tmp_path, tmp_path / "all.zip").read_bytes()
    assert zipfile.ZipFile(tmp_path / "all.zip").namelist() == ["a.md"]
    (tmp_path / "b.png").write_bytes(os.urandom(5000))
    with pytest.raises(lib.BadInput, match="Can't write"), full_disk():
        archive.pack(tmp_path, tmp_path / "all.zip")
    assert (tmp_path / "all.zip").read_bytes() == earlier and len(contents(tmp_path)) == 3
