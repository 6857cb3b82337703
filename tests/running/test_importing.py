"""The original study's replies are imported with their memories rebuilt, and are refused if they disagree."""

import functools
import http.server
import json
import threading

import pandas as pd
import pytest

import lib
from tests.support import ROOT
from tests.support.helpers import cli, metric


def in_study_format(table):
    """Return the rows of a results table as lines of the original study's files."""
    rows = []
    for row in table.itertuples():
        ones = {entry.output for entry in row.memory if entry.group == row.group and entry.reward == 1}
        place = {"exp": 1, "k": int(row.k), "i": row.trial} if row.experiment == "fixed" else {"exp": 2, "t": row.trial}
        rows.append(
            place
            | {"model": "made-up", "seed": row.seed, "cond": row.condition, "region": row.group, "gold": row.gold}
            | {
                "raw": row.reply,
                "ans": row.answer,
                "correct": int(row.score),
                "follows": row.answer in ones if ones else None,
            }
        )
    return rows


@pytest.fixture(scope="module")
def original():
    return lib.run("ref:reader", lib.design("published", seeds=1, loop_seeds=2, sizes=[8], orders=6))


def write(path, rows, **options):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), **options)
    return path


def test_imported_gpt_replies_reproduce_every_published_figure(gpt):
    metrics = lib.Report(gpt).metrics
    published = pd.read_csv(ROOT / "data" / "published.csv").query("model == 'gpt-6-sol'")
    assert len(published) == 25 and len(gpt) == 2700
    for row in published.astype(object).where(published.notna(), None).itertuples():
        found = metric(metrics, row.metric, row.condition, row.k, row.block)
        assert (round(found.value, 1), found.seeds) == (row.value, row.seeds), row


def test_imported_gpt_replies_get_the_expected_verdicts(gpt):
    fixed, loop = lib.Report(gpt).verdicts
    assert (fixed.study_rule, loop.verdict, loop.gap.high) == ("used", "reads_labels", 100)


@pytest.mark.parametrize("options", [{}, {"encoding": "utf-16"}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_memories_are_rebuilt_from_the_seeds(original, tmp_path, options):
    table = lib.import_replies(
        write(tmp_path / "r.jsonl", in_study_format(original)[::-1], **options), out=tmp_path / "out"
    )
    columns = ["seed", "condition", "trial", "input", "memory", "answer", "score"]
    pd.testing.assert_frame_equal(table[columns], original[columns])
    assert set(table.source) == {"imported"}


def test_replies_can_be_imported_from_urls_in_parts_and_more_than_once(original, tmp_path, capsys):
    rows = in_study_format(original)
    write(tmp_path / "a.jsonl", rows[:50]), write(tmp_path / "b.jsonl", rows[50:])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base = f"http://127.0.0.1:{server.server_port}"
        statuses = [cli(capsys, "import", f"{base}/{name}.jsonl", "--out", tmp_path / "out")[0] for name in "abac"]
        server.shutdown()
    assert statuses == [0, 0, 0, 2]
    assert list(lib.load(tmp_path / "out").memory) == list(original.memory)


def test_a_failed_import_names_its_address_without_the_token(tmp_path):
    (tmp_path / "bad.jsonl").write_text("not JSON\n{}\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host, messages = f"127.0.0.1:{server.server_port}", []
        for rest in ("{}/bad.jsonl?t=sesame", "{}/absent.jsonl?t=sesame", "{}/a b.jsonl?t=sesame", "ann:sesame@{}/a"):
            with pytest.raises(lib.BadInput) as raised:
                lib.import_replies(f"http://{rest.format(host)}", out=tmp_path / "out")
            messages.append(str(raised.value))
        server.shutdown()
    assert all(host in message and "sesame" not in message for message in messages)


def test_a_loop_with_a_missing_trial_keeps_the_earlier_trials(original, tmp_path, capsys):
    rows = [row for row in in_study_format(original) if row.get("t") != 20]
    table = lib.import_replies(write(tmp_path / "r.jsonl", rows), out=tmp_path / "out")
    assert table.trial.max() == 19 and "Left out 24 loop replies" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gold": "Fig"}, "'gold'"),
        ({"region": "Mundo"}, "'region'"),
        ({"correct": 2}, "'correct'"),
        ({"follows": True}, "'follows'"),
        ({"i": 60}, "'i' is 60"),
        ({"ans": "Pear"}, "'ans'"),
        ({"seed": "11"}, "'seed'"),
        ({"cond": "true"}, "'cond'"),
        ({"exp": 3}, "'exp'"),
        ({"i": 1, "raw": "x"}, "differently"),
    ],
)
def test_a_row_that_disagrees_is_refused_and_nothing_saved(original, tmp_path, change, cause):
    first, *rest = in_study_format(original)
    with pytest.raises(lib.BadInput, match=cause):
        lib.import_replies(write(tmp_path / "r.jsonl", [first | change, *rest]), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_seeds_beyond_the_original_studys_plan_count_as_added_later(tmp_path):
    six = lib.run("ref:reader", lib.design("published", only="fixed", seeds=6, sizes=[8], orders=4))
    table = lib.import_replies(write(tmp_path / "r.jsonl", in_study_format(six)), out=tmp_path / "out")
    assert set(table.seed[~table.planned]) == {14, 15, 16}
