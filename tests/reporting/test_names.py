"""Runs, memories and terms have plain names that tell them apart, and that agree with the glossary."""

import re

import pandas as pd
import pytest

import lib
from lib import Memory
from lib.reporting.memory_words import describe_memory
from lib.reporting.methods import methods
from lib.reporting.names import run_labels, sort_conditions
from lib.reporting.terms import GLOSSARY
from tests.reporting.helpers import flip
from tests.support import ROOT
from tests.support.tickets import reader


def test_a_report_defines_its_terms_as_the_glossary_does():
    page = (ROOT / "docs" / "glossary.md").read_text(encoding="utf-8")
    on_the_page = dict(re.findall(r"^\| (.+?) \| (.+) \|$", page, re.MULTILINE))
    assert {term: on_the_page.get(term) for term in GLOSSARY} == GLOSSARY


@pytest.mark.parametrize(
    ("memory", "words"),
    [
        (Memory(), "the 8 most similar past attempts"),
        (Memory(keep="nothing"), "no memory"),
        (Memory(keep="successes", pick="recent", size=1), "the latest success"),
        (Memory(pick="random", size=4, format="lesson"), "4 random past attempts, written in the lesson format"),
        (Memory(embed="org/MiniLM"), "the 8 most similar past attempts (similarity by MiniLM)"),
        (
            Memory(use="vote", trust=2),
            "a vote of the 8 most similar rated attempts, with the agent's own answer weighted by 2",
        ),
    ],
)
def test_a_memory_is_said_in_words(memory, words):
    assert describe_memory(memory) == words


def test_runs_of_one_model_are_told_apart_by_their_memory_and_feedback():
    data = pd.DataFrame([(f"ticket {i}", "abc"[i % 3]) for i in range(60)], columns=["text", "team"])
    job = {"table": data, "input": "text", "answer": "team", "trials": 12, "seeds": 2}
    successes = lib.learn("ref:reader", memory=Memory(keep="successes", pick="recent", size=3), **job)
    noisy = lib.learn("ref:reader", memory=Memory(pick="recent", size=3), feedback=lib.Feedback(0.2, 0.15), **job)
    table = pd.concat([successes.table, noisy.table])
    assert list(run_labels(table).values()) == [
        "ref:reader (simulated, only successes kept)",
        "ref:reader (simulated, 20% of attempts rated, 15% of ratings wrong, all attempts kept)",
    ]
    words = " ".join(methods(table, 5))
    assert "each case was shown the 3 latest successes" in words
    assert words.count("20% of attempts got a reward, and 15% of rewards were wrong") == 1
    assert words.count("feedback was simulated") == 1


def test_a_python_function_is_not_marked_as_a_real_run():
    report = flip(reader, seeds=2)
    assert report.findings[0].label == "reader (Python function)" and "real run" not in str(report)


def test_further_conditions_come_after_the_usual_ones_and_before_no_memory():
    conditions = ["no_memory", "noise_25", "repeat", "noise_5", "true", "true"]
    assert sort_conditions(conditions) == ["true", "repeat", "noise_5", "noise_25", "no_memory"]
