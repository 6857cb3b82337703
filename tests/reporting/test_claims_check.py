"""These tests show that the benchmark's check of a report's words against its numbers is able to fail."""

from types import SimpleNamespace

import pytest

from benchmarks.claims import CLAIMS, claims_made, contradictions
from benchmarks.verdicts import CASES, History, World


@pytest.fixture(scope="module")
def reports():
    world = World(History(size=64), 0, CASES)
    made = {name: world.test(getattr(world, name)) for name in ("strong", "contrary", "stuck", "noisy")}

    def misled(input, memory):
        return world.contrary(input, memory) if memory else world.right_answer(input)

    return made | {"misled": world.test(misled), "learner": world.learn(world.voter)}


def test_reports_still_use_every_phrase_that_the_check_looks_for(reports):
    written = " ".join(f"{report.verdicts[0].sentence} {report.summary()}" for report in reports.values())
    assert [phrase for signs in CLAIMS.values() for phrase in signs.phrases if phrase not in written] == []


@pytest.mark.parametrize(("words_of", "numbers_of"), [("strong", "stuck"), ("stuck", "strong"), ("contrary", "strong")])
def test_one_reports_words_contradict_anothers_numbers(reports, words_of, numbers_of):
    words, numbers = reports[words_of], reports[numbers_of]
    mixed = SimpleNamespace(
        verdict=words.verdict,
        verdicts=words.verdicts,
        findings=words.findings,
        table=words.table,
        gap=numbers.gap,
        lift=numbers.lift,
    )
    assert claims_made(words) and contradictions(words) == []
    assert contradictions(mixed)
