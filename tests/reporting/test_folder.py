"""Exports, single files and zips are written whole or not at all, and never replace a file of the user's."""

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
from lib.reporting.folder import LEDGER, replace_export, write_atomically
from lib.storage import archive
from tests.reporting.helpers import files_in

EARLIER = {"a.md": b"1", "tables/b.md": b"1", "gone.csv": b"1"}
VERSION_0_1 = {"report.html": b"<title>Flip test report</title>", "methods.md": b"old"}
LATER = {"a.md": b"2", "methods.md": b"2", "tables/b.md": b"2", "big.png": b"2" * 5000}


def contents(folder):
    return {name: content for name, content in files_in(folder).items() if name != LEDGER}


def without_backups(folder):
    return {name: content for name, content in contents(folder).items() if not name.startswith("earlier-export-")}


@contextmanager
def full_disk():
    """Stop any file from growing past 1,000 bytes."""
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


@pytest.mark.parametrize("before", [{}, EARLIER, VERSION_0_1])
def test_an_interrupt_at_any_point_leaves_one_whole_export(tmp_path, before):
    for last in count():
        folder, moves = tmp_path / str(last), count()
        if before is EARLIER:
            replace_export(folder, before)
        else:
            for name, content in before.items():
                write_atomically(folder / name, content)

        def interrupt(moves=moves, last=last):
            if next(moves) == last:
                raise KeyboardInterrupt

        try:
            with after_each_move(interrupt):
                replace_export(folder, LATER)
            break
        except KeyboardInterrupt:
            assert contents(folder) == before or without_backups(folder) == LATER
        replace_export(folder, LATER)
        assert without_backups(folder) == LATER
    assert last > 2 * len(LATER)


@pytest.mark.parametrize("before", [{}, EARLIER])
def test_a_retry_works_after_a_kill_at_any_point(tmp_path, before):
    folder, moves = tmp_path / "export", count()
    if before:
        replace_export(folder, before)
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
    write_atomically(path, "é")
    path.chmod(0o640)
    link.symlink_to(path)
    with pytest.raises(lib.BadInput, match="Can't write"), full_disk():
        write_atomically(link, "x" * 5000)
    assert contents(path.parent) == {"baseline.json": b"\xc3\xa9"}
    write_atomically(link, b"2")
    assert (path.read_bytes(), path.stat().st_mode & 0o777, link.is_symlink()) == (b"2", 0o640, True)


def test_a_full_disk_leaves_the_earlier_zip(tmp_path):
    (tmp_path / "a.md").write_text("1")
    earlier = archive.pack(tmp_path, tmp_path / "all.zip").read_bytes()
    assert zipfile.ZipFile(tmp_path / "all.zip").namelist() == ["a.md"]
    (tmp_path / "b.png").write_bytes(os.urandom(5000))
    with pytest.raises(lib.BadInput, match=r"all\.zip"), full_disk():
        archive.pack(tmp_path, tmp_path / "all.zip")
    assert (tmp_path / "all.zip").read_bytes() == earlier and len(contents(tmp_path)) == 3


def test_an_export_replaces_only_what_an_export_wrote(tmp_path):
    (tmp_path / "trace.png").write_bytes(b"mine")
    replace_export(tmp_path, {"gaps.csv": b"1", "tables/old.md": b"1", "by_size.csv": b"1", "methods.md": b"1"})
    (tmp_path / "by_size.csv").write_bytes(b"edited")
    replace_export(tmp_path, {"gaps.csv": b"2", "methods.md": b"2"})
    left = {"trace.png": b"mine", "by_size.csv": b"edited", "gaps.csv": b"2", "methods.md": b"2"}
    assert contents(tmp_path) == left
    (tmp_path / "methods.md").write_bytes(b"edited")
    (tmp_path / "link.csv").symlink_to(tmp_path / "nowhere")
    before = files_in(tmp_path)
    for name in ("trace.png", "methods.md", "by_size.csv", "link.csv"):
        with pytest.raises(lib.BadInput, match=name):
            replace_export(tmp_path, {"gaps.csv": b"3", name: b"3"})
    assert files_in(tmp_path) == before


def test_an_interrupted_export_can_be_run_again(tmp_path):
    replace_export(tmp_path, {"a.md": b"1", "b.md": b"1"})
    with pytest.raises(lib.BadInput, match="Can't write"):
        replace_export(tmp_path, {"a.md": b"2", "absent/c.md": b"2", "b.md": b"2"})
    replace_export(tmp_path, {"a.md": b"3", "b.md": b"3"})
    assert contents(tmp_path)["a.md"] == b"3"


def test_an_export_with_no_tables_leaves_no_folder_for_them(tmp_path):
    for files in ({"a.md": b"1"}, {"tables/b.md": b"1"}, {"a.md": b"2"}):
        replace_export(tmp_path, files)
        assert (tmp_path / "tables").exists() == ("tables/b.md" in files)


def test_an_export_by_version_0_1_is_moved_aside_whole(tmp_path):
    old = {"report.html": b"<title>Flip test report</title>", "captions.md": b"**gaps.** By model.", "gaps.png": b"old"}
    old |= {"methods.md": b"perhaps edited", "tables/verdicts.tex": b"old"}
    (tmp_path / "tables").mkdir()
    for name, content in (old | {"trace.png": b"mine"}).items():
        (tmp_path / name).write_bytes(content)
    replace_export(tmp_path, {"report.html": b"new", "methods.md": b"new"})
    assert contents(next(tmp_path.glob("earlier-export-*"))) == old
    assert (tmp_path / "trace.png").read_bytes() == b"mine" and (tmp_path / "methods.md").read_bytes() == b"new"
