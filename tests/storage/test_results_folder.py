"""A results folder survives interruptions and damage, and a rerun makes only the calls that it lacks."""

import errno
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib.storage import results_folder, writer
from tests.storage.small_run import SMALL, CountingModel, assert_holds_whole_run, run_and_count_calls
from tests.support.helpers import saved_lines


def test_a_rerun_does_only_what_is_missing(tmp_path):
    assert run_and_count_calls(SMALL, tmp_path) > 80
    before = saved_lines(tmp_path)
    assert run_and_count_calls(SMALL, tmp_path) == lib.dry_run(CountingModel(), SMALL, tmp_path).calls == 0
    assert saved_lines(tmp_path) == before
    more = lib.design(SMALL, sizes=[8, 16], conditions=["true"])
    assert lib.dry_run(CountingModel(), more, tmp_path).calls == run_and_count_calls(more, tmp_path) == 2 * 4
    same_calls = lib.design("balanced", seeds=2, loop_seeds=2, trials=6, orders=4, sizes=[8], conditions=["true"])
    assert run_and_count_calls(same_calls, tmp_path) == 0 and set(lib.load(tmp_path).design) == {"quick", "balanced"}


def test_an_edited_prompt_never_gets_an_old_reply(tmp_path):
    assert run_and_count_calls(SMALL, tmp_path) == run_and_count_calls(
        SMALL, tmp_path, template=lib.Template(system="Pick one of {choices}.")
    )


@given(st.integers(0, 85))
def test_an_interrupt_at_any_call_loses_nothing(tmp_path_factory, at):
    out = tmp_path_factory.mktemp("run")
    with pytest.raises(KeyboardInterrupt):
        lib.run(CountingModel(at), SMALL, out)
    assert at + run_and_count_calls(SMALL, out) == run_and_count_calls(SMALL, None)
    assert_holds_whole_run(out)
    assert lib.load(out).planned.all()


@pytest.mark.parametrize("damage", ["torn", "missing", "empty", "zeros", "middle missing", "marker torn"])
def test_a_damaged_file_costs_only_its_own_calls(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(writer, "MAX_FILE_BYTES", 20_000)
    whole = run_and_count_calls(SMALL, tmp_path)
    *earlier, last = sorted(tmp_path.glob("calls/*"))
    content = last.read_bytes()
    if damage.endswith("missing"):
        (last if damage == "missing" else earlier[-1]).unlink()
    elif damage == "marker torn":
        (tmp_path / results_folder.MARKER_FILE).write_text('{"for')
    else:
        last.write_bytes({"torn": content[:-200], "empty": b"", "zeros": b"\0" * 500}[damage])
    fewest_lost_calls = 0 if damage == "marker torn" else 1
    assert fewest_lost_calls <= run_and_count_calls(SMALL, tmp_path) < whole / 3
    assert_holds_whole_run(tmp_path)


def test_a_full_disk_stops_clearly_and_the_run_resumes(tmp_path, monkeypatch):
    real, written = Path.open, []

    def filling(path, mode="r", *args, **options):
        written.append(mode)
        if written.count("ab") > 30:
            with real(path, "ab") as file:
                file.write(b'{"experiment":"fi')
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *args, **options)

    with monkeypatch.context() as patch, pytest.raises(lib.Stopped, match="No space left"):
        patch.setattr(Path, "open", filling)
        run_and_count_calls(SMALL, tmp_path)
    assert len(lib.load(tmp_path)) == 30
    run_and_count_calls(SMALL, tmp_path)
    assert_holds_whole_run(tmp_path)


def test_two_runs_in_one_folder_are_refused(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(lib.BadInput, match="Another run"):
        run_and_count_calls(SMALL, tmp_path)


@pytest.mark.parametrize("where", [results_folder.MARKER_FILE, "calls/000001-*"])
def test_a_newer_format_is_refused_untouched(tmp_path, where):
    run_and_count_calls(SMALL, tmp_path)
    (path,) = tmp_path.glob(where)
    path.write_text(path.read_text().replace('"format": 2', '"format": 3'))

    def contents():
        return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in tmp_path.rglob("*") if file.is_file()}

    before = contents()
    for attempt in (lambda: lib.load(tmp_path), lambda: run_and_count_calls(lib.design(SMALL, seeds=3), tmp_path)):
        with pytest.raises(lib.BadInput, match="format 3"):
            attempt()
    assert contents() == before


def test_files_are_small_and_few_and_record_versions(tmp_path):
    run_and_count_calls("published", tmp_path)
    sizes = [path.stat().st_size for path in tmp_path.glob("calls/*")]
    assert len(sizes) < 40 and max(sizes) < 1.1e6
    assert saved_lines(tmp_path)[0]["versions"]["pandas"] == pd.__version__
