"""Saved calls load as a results table."""

import gc

import pytest

import lib
from tests.storage.small_run import SMALL
from tests.support import ROOT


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
        with pytest.raises(lib.BadInput, match="missing"):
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
