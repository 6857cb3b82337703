"""These tests check the wording of each note on a run, and whether it is a warning."""

from dataclasses import replace

import pytest

import lib
from benchmarks import verdicts as zoo
from lib.analysis.series import one_series
from lib.reporting.notes import Note, notes_on
from tests.reporting.helpers import PAIR, flip, with_notes
from tests.support.tickets import copier


@pytest.fixture(scope="module")
def routing():
    return lib.run("ref:reader", lib.design("quick", only="fixed", conditions=PAIR))


@pytest.fixture(scope="module")
def tickets():
    return flip(copier).table


def notes_of(table):
    return list(notes_on(one_series(table)))


def with_header(table, **changes):
    info = table["info"].iloc[0]
    return table.assign(info=replace(info, headers=[replace(info.headers[-1], **changes)]))


def with_model_info(table, **changes):
    return with_header(table, model_info=replace(table["info"].iloc[0].model_info, **changes))


def test_a_note_on_the_data_is_repeated_with_its_advice(routing):
    note = "Two rows are blank, so fill in the blank cells."
    assert notes_of(with_notes(routing, note))[0] == Note(note)


def test_an_overridden_check_is_a_warning(routing):
    note = notes_of(with_header(routing, overrides=("pilot",)))[0]
    assert note == Note("The pilot check was overridden for this run.", is_warning=True)


def test_a_changed_plan_is_a_warning(routing):
    note = notes_of(with_header(routing, replans=True))[0]
    assert note.is_warning and note.text.startswith("The planned seeds were changed after an earlier run.")
    assert note.text.endswith("treat the main result as exploratory.")


def test_replies_from_several_models_are_a_warning(routing):
    note = notes_of(routing[:3].assign(served_by=["small", "large", "large"]))[0]
    text = "The replies came from several models, and the figures mix them: large (2 calls), small (1 call)."
    assert note == Note(text, is_warning=True)


def test_a_service_without_token_counts_may_have_cut_prompts(routing):
    hosted = with_model_info(routing, source="real", software=("openai",))
    note = Note("The service gave no token counts, so the test can't tell whether it cut long prompts short.")
    assert note in notes_of(hosted.assign(tokens_in=None))
    assert note not in notes_of(hosted.assign(tokens_in=100))


def test_accuracy_with_no_memory_is_compared_with_guessing_only_where_there_are_choices(routing, tickets):
    (with_choices,), free_text = notes_of(routing), notes_of(tickets)[-1]
    for note in (with_choices, free_text):
        assert note.text.startswith("Over all calls with no memory, its accuracy is 25.0%") and not note.is_warning
    assert with_choices.text.endswith("Guessing would get 25.0%.") and "Guessing" not in free_text.text


def test_solving_an_unguessable_task_without_memory_is_a_warning(routing):
    (note,) = notes_of(routing.assign(score=1.0))
    assert note.is_warning and "can't be solved without memory, so the original study would stop" in note.text


def test_failed_calls_are_counted_by_condition_and_the_first_error_is_shown(routing):
    table = routing.copy()
    table.loc[table.index[table.condition == "flipped"][:2], ["status", "error"]] = ["failed", "Timeout"]
    assert notes_of(table)[-1] == Note(
        "The figures leave out 2 failed calls (2 with flipped labels), and any call that was paired with one. "
        "The first error was:\nTimeout"
    )


def test_only_a_function_has_controls_and_an_old_run_says_that_it_lacks_them(routing, tickets):
    assert lib.Report(routing).controls == []
    assert any(line.startswith("Replaced outputs: ") for line in lib.Report(tickets).controls)
    assert lib.Report(with_model_info(tickets, controlled=False)).controls == [
        "This run was saved without controls, and keeps the verdict that it had. Run it again to add them."
    ]


def test_further_pairs_of_stores_are_explained():
    world = zoo.World(zoo.History(size=64), 0, 72)
    assert world.test(**zoo.lucky_guesser(world)).controls[-1] == (
        "Because one store may just be lucky, the gap was measured on several more pairs of stores."
    )
