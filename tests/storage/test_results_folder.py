import errno
import gc
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib.models import simulated
from lib.storage import archive, results_folder
from tests.support import ROOT
from tests.support.helpers import STABLE, saved_lines

SMALL = lib.design("quick", seeds=2, loop_seeds=2, trials=6)


class Counting(simulated.Simulated):
    def __init__(self, interrupt_at=None):
        super().__init__("ref:reader", self.counted, "sample")
        self.calls, self.interrupt_at = 0, interrupt_at

    def counted(self, request):
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt
        self.calls += 1
        return simulated.reader(request)


def calls(design, out, **options):
    lib.run(model := Counting(), design, out, **options)
    return model.calls


def same(folder):
    pd.testing.assert_frame_equal(lib.load(folder)[STABLE], lib.run(Counting(), SMALL)[STABLE])


def test_a_rerun_does_only_what_is_missing(tmp_path):
    assert calls(SMALL, tmp_path) > 80
    before = saved_lines(tmp_path)
    assert calls(SMALL, tmp_path) == lib.dry_run(Counting(), SMALL, tmp_path).calls == 0
    assert saved_lines(tmp_path) == before
    more = lib.design(SMALL, sizes=[8, 16], conditions=["true"])
    assert lib.dry_run(Counting(), more, tmp_path).calls == calls(more, tmp_path) == 2 * 4
    same_calls = lib.design("balanced", seeds=2, loop_seeds=2, trials=6, orders=4, sizes=[8], conditions=["true"])
    assert calls(same_calls, tmp_path) == 0 and set(lib.load(tmp_path).design) == {"quick", "balanced"}


def test_an_edited_prompt_never_gets_an_old_reply(tmp_path):
    assert calls(SMALL, tmp_path) == calls(SMALL, tmp_path, template=lib.Template(system="Pick one of {choices}."))


@given(st.integers(0, 85))
def test_an_interrupt_at_any_call_loses_nothing(tmp_path_factory, at):
    out = tmp_path_factory.mktemp("run")
    with pytest.raises(KeyboardInterrupt):
        lib.run(Counting(at), SMALL, out)
    assert at + calls(SMALL, out) == calls(SMALL, None)
    same(out)
    assert lib.load(out).planned.all()


@pytest.mark.parametrize("damage", ["torn", "missing", "empty", "zeros", "middle missing", "marker torn"])
def test_damaged_files_are_survived(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(results_folder, "PART_BYTES", 20_000)
    whole = calls(SMALL, tmp_path)
    *earlier, last = sorted(tmp_path.glob("calls/*"))
    content = last.read_bytes()
    if damage.endswith("missing"):
        (last if damage == "missing" else earlier[-1]).unlink()
    elif damage == "marker torn":
        (tmp_path / results_folder.MARKER).write_text('{"for')
    else:
        last.write_bytes({"torn": content[:-200], "empty": b"", "zeros": b"\0" * 500}[damage])
    assert (damage != "marker torn") <= calls(SMALL, tmp_path) < whole / 3
    same(tmp_path)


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
        calls(SMALL, tmp_path)
    assert len(lib.load(tmp_path)) == 30
    calls(SMALL, tmp_path)
    same(tmp_path)


def test_two_runs_in_one_folder_are_refused(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(lib.BadInput, match="Another run"):
        calls(SMALL, tmp_path)


@pytest.mark.parametrize("where", [results_folder.MARKER, "calls/000001-*"])
def test_a_newer_format_is_refused_untouched(tmp_path, where):
    calls(SMALL, tmp_path)
    (path,) = tmp_path.glob(where)
    path.write_text(path.read_text().replace('"format": 2', '"format": 3'))

    def contents():
        return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in tmp_path.rglob("*") if file.is_file()}

    before = contents()
    for attempt in (lambda: lib.load(tmp_path), lambda: calls(lib.design(SMALL, seeds=3), tmp_path)):
        with pytest.raises(lib.BadInput, match="format 3"):
            attempt()
    assert contents() == before


def test_files_are_small_and_few_and_record_versions(tmp_path):
    calls("published", tmp_path)
    sizes = [path.stat().st_size for path in tmp_path.glob("calls/*")]
    assert len(sizes) < 40 and max(sizes) < 1.1e6
    assert saved_lines(tmp_path)[0]["versions"]["pandas"] == pd.__version__


def test_a_zip_carries_results_and_merges_them(tmp_path):
    calls(lib.design(SMALL, only="fixed"), tmp_path / "a"), calls(lib.design(SMALL, only="loop"), tmp_path / "b")
    data = archive.pack(tmp_path / "a", tmp_path / "a.zip").read_bytes()
    assert [archive.unpack(data, tmp_path / "b") for _ in range(2)] == [1, 0]
    same(tmp_path / "b")
    with pytest.raises(lib.BadInput, match="whole zip"):
        archive.unpack(data[:100], tmp_path / "b")


def test_format_1_still_opens_whole_and_resumes(tmp_path):
    """The fixture was written by release 0.1.0. Never regenerate it."""
    folder = shutil.copytree(ROOT / "tests" / "released" / "format_1", tmp_path / "old")
    expected, table = json.loads((folder / "expected.json").read_text()), lib.load(folder)
    assert json.loads(table[list(expected[0])].to_json(orient="records")) == expected
    assert (
        lib.dry_run(
            "ref:reader", lib.design("quick", seeds=1, loop_seeds=1, orders=2, trials=3, sizes=[2]), folder
        ).calls
        == 0
    )


def test_the_shipped_run_is_whole_and_small():
    folder = ROOT / "data" / "smollm2-360m-balanced"
    table = lib.load(folder)
    assert len(table) == lib.design("balanced").calls and set(table.status) == {"ok"} and table.planned.all()
    assert set(table.template) == {lib.Template().hash}
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 3e6


@pytest.mark.parametrize("collecting", [True, False])
def test_loading_and_reporting_leave_garbage_collection_as_it_was(tmp_path, collecting):
    lib.run("ref:reader", SMALL, tmp_path)
    (gc.enable if collecting else gc.disable)()
    try:
        str(lib.Report(lib.load(tmp_path)))
        with pytest.raises(lib.BadInput, match="No folder"):
            lib.load(tmp_path / "missing")
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_a_shorter_loop_is_read_from_a_longer_one_that_has_controls(tmp_path):
    def agent(order, memory):
        return next((attempt.output for attempt in memory), "Fig")

    def study(trials):
        return lib.Study(agent, design=lib.design("quick", only="loop", trials=trials), out=tmp_path, version=1)

    longer = study(12).run()
    assert list(study(6).saved().reply) == list(longer.reply[longer.trial < 6])
