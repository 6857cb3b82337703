"""These tests check notebook 8's sections on the open questions."""

import lib
from benchmarks.loopback import Reply
from lib.notebook import panels
from tests.notebook.widgets.support import OpenedNotebook, buttons, choose, figure_numbers, press, text_of


def test_a_question_is_answered_from_saved_calls_and_its_slider_makes_none(server):
    opened = OpenedNotebook(8)
    choice = choose(opened["choice"], seeds=2, orders=4)
    opened.run_cells("open_questions.label_noise")
    section = panels._panels["questions label_noise"]
    assert "Our own run" in text_of(section, "draw") and "Your run" not in text_of(section, "draw")
    assert "only with memory size 8" in text_of(choose(section, size=5), "draw")
    choose(section, size=8, other="server:mine", base_url=f"{server.url}/v1")
    assert "Your run of server:mine" in text_of(section, "draw") and section.job.saved().missing and not server.seen
    assert "Our own run" not in text_of(section, "draw")
    press(section, "run")
    assert "server:mine" in set(figure_numbers(section, "draw").model) and "Our own run" not in text_of(section, "draw")
    asked = len(server.seen)
    for panel, change in ((choice, {"seeds": 3}), (section, {"size": 4})):
        choose(panel, **change)
        assert section.job.saved().missing and section.job.saved().sentence in text_of(section, "draw")
        assert "server:mine" not in set(figure_numbers(section, "draw").model)
    assert len(server.seen) == asked


def test_only_the_question_with_an_unanswered_call_offers_to_ask_again(server):
    opened = OpenedNotebook(8)
    choose(opened["choice"], seeds=2, orders=4, other="server:mine", base_url=f"{server.url}/v1", concurrency=1)
    opened.run_cells("open_questions.wording")
    last = len(server.seen) + 20
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal") if n == last else None
    opened.run_cells("open_questions.label_noise")
    wording, noise = (panels._panels[f"questions {name}"] for name in ("wording", "label_noise"))
    assert "ask_again" not in buttons(wording)
    press(noise, "ask_again")
    assert text_of(noise) == "Nothing is left to run."


def test_asking_again_in_one_section_fixes_another_that_shares_the_call(server):
    opened = OpenedNotebook(8)
    choose(opened["choice"], seeds=2, orders=4, other="server:mine", base_url=f"{server.url}/v1", concurrency=1)
    task, seed = lib.Routing(), lib.design().seeds[1]
    flipped = [entry.relabelled(1 - entry.reward) for entry in task.history(seed, 8)]
    shared = lib.FORMATS["numbers"].render(task, flipped, task.questions(seed, 4)[0].input).transcript
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal") if shared in prompt else None
    opened.run_cells("open_questions.label_noise", "open_questions.wording")
    wording, noise = (panels._panels[f"questions {name}"] for name in ("wording", "label_noise"))
    assert wording.job.saved().numbers.invalid.all() and wording.job.saved().sentence in text_of(wording, "draw")
    server.script, asked = lambda n, prompt: None, len(server.seen)
    press(noise, "ask_again")
    assert not wording.job.saved().numbers.invalid.any() and wording.job.saved().sentence in text_of(wording, "draw")
    assert len(server.seen) == asked + 1
