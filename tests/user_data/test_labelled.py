"""A labelled table is turned into a flip test, with separate rows for testing and for the memory."""

import json
import re
from random import Random

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Loopback, Reply
from lib.analysis.series import one_series
from lib.ideal import uniform_over
from lib.memory.words import normalise_text
from tests.support import ROOT
from tests.support.helpers import agent, cli

TICKETS = ROOT / "data" / "generated_tickets.csv"


def frame(categories=77, each=40):
    return pd.DataFrame(
        [(f"text {i} of kind {c}", f"kind_{c}") for c in range(categories) for i in range(each)], columns=["t", "c"]
    )


def flip(data, model="ref:reader", **options):
    return lib.flip_table(data, "t", "c", model, **options)


def test_the_reference_agents_get_their_verdicts_with_77_categories():
    assert [flip(frame(), f"ref:{name}").verdict for name in ("reader", "copier")] == ["reads_labels", "negligible"]


def test_a_noisy_model_rarely_reads_labels():
    rng, data = Random(0), frame(4, 40)

    def noisy(request):
        return uniform_over([rng.choice(request.choices)], request.choices)

    found = [flip(data, agent(noisy, "sample"), seeds=8, conditions=["true", "flipped"]).verdict for _ in range(100)]
    assert found.count("reads_labels") <= 5


@pytest.mark.parametrize("rate", [0, 0.3, 0.5, 1])
def test_the_success_rate_can_be_set(rate):
    table = flip(frame(), success_rate=rate).table.query("condition == 'true'").drop_duplicates("seed")
    entries = [entry for memory in table.memory for entry in memory]
    assert sum(entry.reward for entry in entries) / len(entries) == pytest.approx(rate, abs=0.03)
    assert all(entry.reward == (entry.output == f"kind_{entry.input.split()[-1]}") for entry in entries)


@pytest.mark.parametrize("each", [3, 12, 100])
def test_duplicate_texts_are_never_both_tested_and_remembered(each):
    data = frame(4, each)
    result = flip(pd.concat([data, data.assign(t=data.t.str.upper() + "?!")]))
    remembered = {normalise_text(entry.input) for memory in result.table.memory for entry in memory}
    assert not remembered & set(result.table.input.map(normalise_text))
    about = one_series(result.table).about
    assert any(note.startswith(f"Skipped {4 * each} rows") for note in about.notes)
    seeds_share_rows = about.independent_seeds["fixed"] < result.table.seed.nunique()
    assert seeds_share_rows == (each < 100)


def test_seeds_share_no_rows_and_more_seeds_keep_the_first():
    few, many = (flip(frame(), seeds=n, loop_seeds=n).table.query("condition == 'true'") for n in (4, 24))
    assert many.groupby("experiment").input.apply(lambda inputs: inputs.is_unique).all()
    assert set(few.prompt) < set(many.prompt)


def test_categories_can_be_chosen_and_hidden():
    result = flip(frame(), categories=["KIND_3", "kind_5 "], hide_names=True)
    table = result.table
    assert set(table.group) == {"kind_3", "kind_5"} and table.gold.nunique() == 2
    assert not (table.system + table.prompt).str.contains("kind_").any()
    assert table[table.k == 0].score.mean() == pytest.approx(0.5)


def test_a_model_that_knows_the_task_is_not_stopped():
    with Loopback() as server:
        server.script = lambda n, prompt: Reply("kind_" + re.findall(r"of kind (\d+)", prompt)[-1])
        result = flip(frame(12, 30), "server:any", base_url=server.url, seeds=10)
        server.shutdown()
    assert result.verdict == "negligible" and result.table.score.mean() == 1  # kind_11 is not read as kind_1
    assert (result.table.k == 8).any()


def test_messy_files_give_the_same_result_as_the_clean_table(tmp_path):
    names = ["None", "NA", "007", "Café"]
    clean = pd.DataFrame(
        [(f"ticket {i};\nline {c}", name) for c, name in enumerate(names) for i in range(40)], columns=["t", "c"]
    )
    messy = clean.sample(frac=1, random_state=0).rename(columns={"t": " T", "c": "C "})
    messy.iloc[::9, 1] = " " + messy.iloc[::9, 1].str.lower()
    (tmp_path / "a.csv").write_bytes(("Export\n\n" + messy.to_csv(sep=";", index=False) + ";\n").encode("utf-16"))
    messy.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    expected = flip(clean).table
    assert set(expected.gold) == set(names)
    for name in ("a.csv", "a.xlsx"):
        pd.testing.assert_frame_equal(flip(tmp_path / name).table, expected)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [(frame(501, 2), {}, "2 to 500 categories"), (frame(1), {}, "2 to 500"), (frame(9, 1), {}, "two or more different"),
     (frame(), {"categories": ["nope"]}, "no category 'nope'"), (frame(), {"success_rate": 50}, "from 0 to 1")],
)  # fmt: skip
def test_an_unusable_table_or_option_is_refused(data, options, cause):
    with pytest.raises(lib.BadInput, match=cause):
        flip(data, **options)


def test_the_flip_command_runs_on_the_shipped_table(tmp_path, capsys):
    status, out, _ = cli(
        capsys, "flip", TICKETS, "--input", "text", "--answer", "team", "--model", "ref:reader", "--out", tmp_path
    )
    assert status == 0 and "reads_labels" in out
    report = json.loads(cli(capsys, "report", tmp_path, "--json", "--out", tmp_path / "figures")[1])
    assert [(v["verdict"], v["seeds"]) for v in report["verdicts"]] == [("reads_labels", 24)]


def test_the_flip_command_runs_on_the_shipped_log(tmp_path, capsys):
    def copies_a_success(n, prompt):
        return Reply([*re.findall(r"Output: (\w+) \| Reward: 1", prompt), "unsure"][0])

    with Loopback() as server:
        server.script = copies_a_success
        status, out, _ = cli(
            capsys, "flip", ROOT / "data" / "generated_log.jsonl", "--input", "ticket.text", "--output", "routed_to",
            "--reward", "outcome", "--model", "server:any", "--base-url", server.url, "--out", tmp_path,
        )  # fmt: skip
        server.shutdown()
    assert status == 0 and "reads_labels" in out
    assert one_series(lib.load(tmp_path)).about.measure == "sensitivity"
    assert cli(capsys, "report", tmp_path, "--out", tmp_path / "figures")[0] == 0


def test_the_ideal_reader_reads_labels_on_banking77(reference_data):
    result = lib.flip_table(
        reference_data / "banking77" / "test.csv", "text", "category", "ref:reader", readout="sample"
    )
    assert result.verdict == "reads_labels" and set(result.table.status) == {"ok"}
    assert len(result.table["info"].iloc[0].about.choices) == 77


def test_texts_that_differ_in_a_numbers_signs_are_not_duplicates():
    assert len(set(map(normalise_text, ["-5", "5", "7-3", "7*3", "7 3", "73", "1.5", "15", "15%"]))) == 9
    assert normalise_text("Card-lost, again!") == normalise_text("card lost again")


def test_a_custom_template_keeps_the_tables_nouns_and_too_few_rows_are_inconclusive():
    result = flip(frame(4, 3), template=lib.Template(success="right", failure="wrong", name="plain words"))
    row = result.table[result.table.k == 8].iloc[0]
    assert "route" not in (row.system + row.prompt).lower() and "right" in row.prompt and row["format"] == "plain words"
    assert (result.verdict, result.failed_check) == ("inconclusive", "too_few_rows")
    assert result.findings[0].advice is None
