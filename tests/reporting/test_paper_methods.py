"""These tests check that the methods read as prose, and say what was run and nothing else."""

import re

import matplotlib as mpl
import pandas as pd
import pytest

import lib
from lib.reporting import export
from lib.reporting.methods import methods
from lib.reporting.terms import condition_in_words
from lib.user_data.categories import category_notes
from tests.reporting.helpers import with_notes
from tests.support import ROOT
from tests.support.paper import shipped, with_second_asks

PAIR = ["true", "flipped"]
PUBLISHED = pd.read_csv(ROOT / "data" / "published.csv")


@pytest.fixture(scope="module", autouse=True)
def small_pictures():
    with mpl.rc_context({"savefig.dpi": 20}):
        yield


@pytest.fixture(scope="module")
def reader():
    return lib.run("ref:reader", lib.design("quick", conditions=PAIR), readout="sample")


def test_second_asks_are_in_the_methods_and_counted_in_a_table(reader):
    assert "once more" not in methods(reader, 5)[1] and "second_asks" not in lib.Report(reader).tables
    table = with_second_asks(reader)
    measured = methods(table, 5)[1]
    assert f"In 5 of the {len(table)} calls" in measured and "an answer in 3 of them" in measured
    counts = lib.Report(table).tables["second_asks"].set_index("condition").iloc[:, 1:]
    assert list(counts.loc[condition_in_words("flipped")]) == [str((table.condition == "flipped").sum()), "5", "3"]
    assert list(counts.loc[condition_in_words("true")])[1:] == ["0", "0"]


def test_accuracy_is_called_a_probability_only_where_it_is_one(reader, monkeypatch):
    exact = reader.assign(readout="exact")
    assert "probability of the right" in methods(exact, 5)[1] and "probability" not in methods(reader, 5)[1]
    monkeypatch.setattr("lib.analysis.series.Series.sampled", True)
    assert "probability" not in methods(exact, 5)[1] and "scored as right or wrong" in methods(exact, 5)[1]


def test_the_methods_name_runs_in_prose():
    table = shipped("smollm2-360m-lesson", "smollm3-3b")
    table = table[(table["format"] == "lesson") | (table.seed < table.seed.min() + 9)]
    done = methods(table, 5)[0]
    assert "For SmolLM3-3B in the “numbers” format, we tested a fixed memory of 8 past attempts on 9 seeds" in done
    assert "For SmolLM2-360M-Instruct, the memory was written into the prompt in the “lesson” format." in done
    assert "real run" not in done and "hidden rule" in done


def test_imported_replies_are_never_described_as_run_by_us():
    ours = lib.run("ref:reader", "quick")
    imported = ours.assign(source="imported", model="their-model", series="theirs")
    we_ran = re.compile(r"\b[Ww]e (also )?(ran|tested|simulated)")
    alone = " ".join(methods(imported, 5))
    assert not we_ran.search(alone) and "The original study ran an agent loop" in alone
    together = methods(pd.concat([ours, imported], ignore_index=True), 5)[0].split(". ")
    about_theirs = [sentence for sentence in together if "their-model" in sentence]
    assert any("the original study ran" in sentence for sentence in about_theirs)
    assert not any(map(we_ran.search, about_theirs))


def test_only_a_fixed_memory_is_said_to_keep_the_same_attempts(reader):
    fixed, loop = (methods(calls, 5)[0] for calls in (reader[reader.k.notna()], reader[reader.k.isna()]))
    assert "same attempts" in fixed and "separate loops" not in fixed
    assert "separate loops" in loop and "same attempts" not in loop


def test_a_column_called_routing_is_not_described_as_the_routing_task():
    data = pd.DataFrame([(f"ticket {i}", "abc"[i % 3]) for i in range(60)], columns=["text", "routing"])
    done = methods(lib.flip_table(data, "text", "routing", "ref:reader", seeds=2).table, 5)
    assert "hidden rule" not in " ".join(done) and "from 3 options" in done[0]


def test_the_methods_name_and_cite_the_published_figures_that_are_drawn(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "FIGURES", ("gaps",))
    lib.Report(reader).export(tmp_path, published=PUBLISHED[~PUBLISHED.model.str.startswith("gpt")])
    tex, keys = (tmp_path / "methods.tex").read_text(), (tmp_path / "references.bib").read_text()
    assert re.search(r"original study~\\cite\{\w+\} reports for claude-haiku-5-5 and Qwen3-4B", tex)
    assert set(re.findall(r"\\cite\{(\w+)", tex)) == set(re.findall(r"@misc\{(\w+)", keys))
    assert "gpt" not in tex and r"95\% t intervals" in tex and tex.isascii()
    assert "arxiv.org/abs/2610.11152" in (tmp_path / "methods.md").read_text()


def test_without_unlabelled_memories_the_original_verdict_gets_a_table_of_its_own(reader):
    tables = lib.Report(reader).tables
    assert "help_and_harm" not in tables and list(tables["study_rule"].iloc[:, -1]) == ["used"]


def test_runs_of_one_model_are_told_apart_by_their_feedback():
    done = methods(shipped("banking77-vote"), 5)[0]
    assert "For SmolLM2-360M-Instruct with perfect feedback, we ran an agent loop on 5 seeds" in done
    assert "real run" not in done


def test_the_methods_say_what_a_simulated_agent_or_a_function_is(reader):
    assert "(ref:reader), with no language model" in methods(reader, 5)[0]
    assert "“router” (a Python function)" in methods(reader.assign(model="agent:router", source="real"), 5)[0]


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("The rows are in date order; time=False shuffles them.", "The rows are in date order."),
        ("Some rows were left out. To keep them, give retry=True.", "Some rows were left out."),
        ("The file has 9 rows. Two of them are blank.", "The file has 9 rows. Two of them are blank."),
        ("The test used every row of size=large.csv.", "The test used every row of size=large.csv."),
        ("It chose among: a, b. To change that, give choices=. An empty list allows any.", "It chose among: a, b."),
        ("Read 'A' as 'a'. If they differ, rename them.", "Read 'A' as 'a'."),
        ("No dates were found. If the log is in another order, sort it first.", "No dates were found."),
        ("The key is: Bakek is a; Dilox is b=1; Fumup is c.", "The key is: Bakek is a; Dilox is b=1; Fumup is c."),
    ],
)
def test_a_note_on_the_data_is_kept_without_its_advice(reader, note, expected):
    table = with_notes(reader, note)
    assert len(methods(reader, 5)) == 2
    assert methods(table, 5)[2].endswith(f"recorded. {expected}")


def test_the_advice_on_an_untidy_table_or_log_stays_out_of_the_methods(reader):
    rows = [(f"ticket {i}", "billing", i % 2) for i in range(40)] + [(f"blank {i}", "", 0) for i in range(10)]
    log = lib.read_log(pd.DataFrame(rows, columns=["input", "output", "reward"]), "input", "output", "reward")
    notes = [*category_notes(["billing"] * 50 + ["Billing", "biling", '["billing", "crash"]']), *log.notes]
    paragraph = methods(with_notes(reader, *notes), 5)[2]
    for advice in ("more distinct names", "add .0", "correct it", "fill in the blank cells"):
        assert advice in " ".join(notes) and advice not in paragraph
    for fact in ("Read the category", "several categories", "still offered as an answer.", "40 remaining attempts."):
        assert fact in paragraph
