"""The commands print what a script can rely on, and refuse bad input before doing any work."""

import json

import pytest

import lib
from tests.support import ROOT
from tests.support.helpers import TINY, cli


def test_json_is_the_only_output_and_has_the_fixed_shape(tmp_path, capsys):
    assert cli(capsys, "run", "--model", "ref:reader", "--design", "quick", "--out", tmp_path)[0] == 0
    report = json.loads(cli(capsys, "report", tmp_path, "--json")[1])
    shown = [(v["model"], v["experiment"], v["k"], v["verdict"], v["source"]) for v in report["verdicts"]]
    assert shown == [("ref:reader", e, k, "reads_labels", "simulated") for e, k in (("fixed", 8), ("loop", None))]
    fields = {"model", "experiment", "metric", "condition", "k", "block", "value", "low", "high", "seeds"}
    assert all(row.keys() >= fields | {"source", "design", "readout", "template"} for row in report["metrics"])
    (gap,) = (row for row in report["metrics"] if row["metric"] == "gap" and row["k"] == 8)
    scores = lib.load(tmp_path).query("k == 8").groupby("condition").score.mean()
    assert gap["value"] == pytest.approx(100 * (scores["true"] - scores["flipped"]))
    assert (gap["condition"], gap["block"], type(gap["k"]), type(gap["seeds"])) == (None, None, int, int)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "gpt"], "'gpt'"),
        (["--conditions", "true,flip"], "'flip'"),
        (["--sizes", "99"], "99"),
        (["--sizes", "a"], "whole numbers"),
        (["--seeds", "0"], "seeds"),
        (["--margin", "0"], "margin"),
        (["--override", "all"], "'all'"),
        (["--out", __file__ + "/x"], "Can't write"),
        (["--model", f"hf:{ROOT / 'docs'}"], str(ROOT / "docs")),
    ],
)
def test_bad_input_exits_2_before_any_work(tmp_path, capsys, arguments, cause):
    status, out, err = cli(capsys, "run", "--model", "ref:reader", "--out", tmp_path / "out", *TINY, *arguments)
    assert (status, out) == (2, "") and cause in err and not (tmp_path / "out").exists()


def test_a_report_on_an_empty_or_missing_folder_exits_2(tmp_path, capsys):
    assert [cli(capsys, "report", path)[0] for path in (tmp_path, tmp_path / "absent")] == [2, 2]
