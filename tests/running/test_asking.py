"""Prompts that a user writes out are saved as the study's own calls, and are asked only once."""

from dataclasses import replace

import lib
from tests.running.test_second_ask import ScriptedModel


def test_a_study_reuses_the_calls_of_a_loop_that_the_user_wrote(tmp_path):
    task, template, model = lib.Routing(), lib.Template(), ScriptedModel("Kiwi", None)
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
