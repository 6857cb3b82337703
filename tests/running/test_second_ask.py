"""If no listed answer can be read in a reply, the model is asked once more, for the answer alone."""

import pytest

import lib
from lib.models.base import Model
from lib.schema.calls import Reply, Usage

PLAN = lib.design("quick", only="fixed", seeds=2, conditions=["true", "flipped"])


class ScriptedModel(Model):
    """This model gives one fixed reply to every first ask, and another to every second ask."""

    name, guards = "scripted", ()

    def __init__(self, first, second, stop_after=None):
        self.replies, self.requests, self.stop_after = (first, second), [], stop_after

    def answer(self, queue, budget):
        while queue:
            if len(self.requests) == self.stop_after:
                raise lib.Stopped("Out of credit.")
            self.requests.append(request := queue.popleft())
            yield request, Reply("ok", self.replies[request.constrain_to_choices], usage=Usage(10, 2, 0.5))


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
    model = ScriptedModel(first, second)
    lib.run(model, PLAN, tmp_path)
    lib.run(model, PLAN, tmp_path)
    table = lib.load(tmp_path)
    assert len(model.requests) == requests * PLAN.calls and table.tokens_in.sum() == 10 * len(model.requests)
    assert set(zip(table.reply, table.second_reply, table.answer, strict=True)) == {(first, second, answer)}


def test_a_stop_between_the_two_asks_loses_neither_reply(tmp_path):
    with pytest.raises(lib.Stopped):
        lib.run(before := ScriptedModel("I like Plum", "Plum", stop_after=5), PLAN, tmp_path)
    table = lib.run(after := ScriptedModel("I like Plum", "Plum"), PLAN, tmp_path)
    assert len(before.requests + after.requests) == 2 * PLAN.calls and set(table.answer) == {"Plum"}
