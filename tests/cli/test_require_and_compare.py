"""The commands `report --require` and `compare` give the exit status that a CI job relies on."""

import json

import pytest

import lib
from tests.support.helpers import TINY, cli

FIXED = lib.design("quick", only="fixed", conditions=["true", "flipped"])


def test_a_required_verdict_decides_the_exit_status(capsys, tmp_path):
    def status(verdict):
        return cli(capsys, "report", tmp_path, "--require", verdict)[0]

    lib.run("ref:reader", FIXED, tmp_path)
    assert (status("reads_labels"), status("negligible")) == (0, 1)
    cli(capsys, "run", "--model", "ref:copier", "--out", tmp_path, *TINY, "--conditions", "none")
    assert status("reads_labels") == 1  # a model with no verdict meets no requirement


def test_compare_prints_the_difference_in_gaps_and_refuses_unlike_runs(capsys, tmp_path):
    gaps = [lib.Report(lib.run(f"ref:{name}", FIXED, tmp_path / name)).gap.value for name in ("copier", "reader")]
    status, out, _ = cli(capsys, "compare", tmp_path / "copier", tmp_path / "reader", "--json")
    assert status == 0 and json.loads(out)["gap"]["value"] == pytest.approx(gaps[0] - gaps[1])
    lib.run("ref:reader", lib.design("published", only="fixed", seeds=1, sizes=[8], orders=2), tmp_path / "other")
    assert cli(capsys, "compare", tmp_path / "other", tmp_path / "reader")[0] == 2
