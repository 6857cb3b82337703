"""The advice and the limits that a report gives for a user's own agent. Here the wording is what is tested."""

import lib
from tests.support.tickets import JOBS, copier, reader


def advice_for(agent):
    return lib.flip_test(agent, **JOBS["history"]).as_json()["notes"][0]["advice"]


def test_the_advice_names_the_memory_that_was_shown_to_help():
    assert advice_for(reader).startswith("Keep this memory")
    assert advice_for(copier).startswith("Use successes alone")
    assert advice_for(lambda ticket, memory: "billing").startswith("Nothing that was tried")


def test_a_result_on_one_history_says_so_and_shows_answers_that_changed():
    text = " ".join(str(lib.flip_test(reader, **JOBS["history"])).split())
    assert "this history" in text and "answers that changed" in text
