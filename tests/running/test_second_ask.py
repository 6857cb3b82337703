"""A reply that isn't a name is asked for once more; and prompts that a reader asks by hand."""

from dataclasses import replace

import pytest

import lib
from lib.models.base import Model
from lib.schema.calls import Reply, Usage

PLAN = lib.design("quick", only="fixed", seeds=2, conditions=["true", "flipped"])


class Talker(Model):
    name, guards = "talker", ()

    def __init__(self, first, second, stop_after=None):
        self.said, self.requests, self.stop_after = (first, second), [], stop_after

    def answer(self, queue, budget):
        while queue:
            if len(self.requests) == self.stop_after:
                raise lib.Stopped("Out of credit.")
            self.requests.append(request := queue.popleft())
            yield request, Reply("ok", self.said[request.names_only], usage=Usage(10, 2, 0.5))


@pytest.mark.parametrize(
    ("first", "second", "answer", "requests"),
    [
        ("**Route:** plum", None, "Plum", 1),
        ("Yo elegiría Plum.", "Plum", "Plum", 2),
        ("Not Fig.", "Rota: Lime", "Lime", 2),
        ("Fig: não", "Fig: não", None, 2),
    ],
)
def test_both_replies_are_saved_and_never_asked_for_again(tmp_path, first, second, answer, requests):
    model = Talker(first, second)
    lib.run(model, PLAN, tmp_path)
    lib.run(model, PLAN, tmp_path)
    table = lib.load(tmp_path)
    assert len(model.requests) == requests * PLAN.calls and table.tokens_in.sum() == 10 * len(model.requests)
    assert set(zip(table.reply, table.second_reply, table.answer, strict=True)) == {(first, second, answer)}


def test_a_stop_between_the_two_loses_neither(tmp_path):
    with pytest.raises(lib.Stopped):
        lib.run(before := Talker("I like Plum", "Plum", stop_after=5), PLAN, tmp_path)
    table = lib.run(after := Talker("I like Plum", "Plum"), PLAN, tmp_path)
    assert len(before.requests + after.requests) == 2 * PLAN.calls and set(table.answer) == {"Plum"}


def test_a_loop_by_hand_makes_the_sweeps_own_calls(tmp_path):
    task, template, model = lib.Routing(), lib.Template(), Talker("Kiwi", None)
    plan = lib.design("quick", only="loop", loop_seeds=1, trials=5, conditions=["true"])
    study, past = lib.Study(model, task, plan, out=tmp_path), []
    with study.asking() as ask:
        for case in task.sequence(plan.loop_seeds[0], 5):
            said = ask(template.render(task, past, case.input))
            past.append(lib.Attempt(case.input, said.answer, int(said.answer == case.answer)))
        for _ in range(2):
            assert (
                ask(replace(template, empty="Nothing yet.").render(task, [], "region Kelva, size S")).chances["Kiwi"]
                == 1
            )
    assert len(model.requests) == 6 and len(study.run()) == 5 and len(model.requests) == 6
