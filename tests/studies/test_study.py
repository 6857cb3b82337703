"""A Study takes a user's own conditions, task and agent, and can stop early, replan and ask again."""

import re
from dataclasses import replace
from random import Random

import pandas as pd
import pytest

import lib
from lib.models.base import Model
from lib.schema.calls import Reply
from tests.support import ROOT
from tests.support.helpers import cli

FIXED = lib.design("quick", only="fixed", conditions=["true", "flipped"])


def flip_failures(attempts):
    return [replace(attempt, reward=1) for attempt in attempts]


def newest_half(attempts):
    return attempts[len(attempts) // 2 :]


class Feeding(lib.Task):
    about = lib.About("feeding", choices=("hay", "fish", "seed"), nouns=("animal", "food"))

    def questions(self, seed, n):
        rng = Random(seed)
        diet = dict(zip(("zorp", "blick", "tove"), rng.sample(self.about.choices, 3), strict=True))
        animals = [rng.choice(list(diet)) for _ in range(n)]
        return [lib.Case(f"{animal} no. {i}", diet[animal], group=animal) for i, animal in enumerate(animals)]


def test_a_function_works_as_a_condition_in_both_experiments(tmp_path):
    plan = lib.design("quick", seeds=2, loop_seeds=1, conditions=["true", flip_failures, newest_half])
    lib.run("ref:reader", plan, tmp_path)
    table = lib.load(tmp_path)
    true, ones, half = (table[(table.condition == name) & (table.k == 8)].memory for name in plan.conditions)
    assert list(ones) == [tuple(entry._replace(reward=1) for entry in memory) for memory in true]
    assert list(half) == [memory[4:] for memory in true]
    assert set(table[table.experiment == "loop"].condition) == set(plan.conditions)


def test_a_condition_that_cannot_work_says_why(tmp_path):
    def true(attempts):
        return attempts

    def forgetful(attempts):
        attempts.clear()

    for condition, cause in ((lambda a: a, "def"), (true, "true"), (forgetful, "forgetful")):
        with pytest.raises(lib.BadInput, match=cause):
            lib.run("ref:reader", lib.design(FIXED, conditions=[condition]))
    lib.run("ref:reader", lib.design(FIXED, seeds=1, conditions=[newest_half]), tmp_path)
    true.__name__ = "newest_half"
    with pytest.raises(lib.BadInput, match="newest_half"):
        lib.Study("ref:reader", design=lib.design(FIXED, conditions=[true]), out=tmp_path).saved()


def test_a_task_of_ones_own_gets_a_prompt_that_fits_it():
    table = lib.run("ref:reader", lib.design("quick", seeds=16, loop_seeds=16), task=Feeding())
    assert [verdict.verdict for verdict in lib.Report(table).verdicts] == ["reads_labels"] * 2
    words = " ".join(table.system + table.prompt).lower()
    assert "animal" in words and "food" in words and "route" not in words and "order" not in words


def test_a_function_works_as_the_model():
    def by_region(order, memory):
        rewarded = [a.output for a in memory if a.reward == 1 and a.input.split(",")[0] == order.split(",")[0]]
        return f"Route: **{rewarded[0]}**" if rewarded else "Fig"

    table = lib.run(by_region, FIXED)
    assert lib.Report(table).verdict == "reads_labels" and set(table.answer) <= set(lib.Routing().about.choices)
    with pytest.raises(lib.Stopped, match="Pear") as stop:
        lib.run(lambda order, memory: "Pear", FIXED)
    assert stop.value.guard == "pilot"


def test_a_report_calls_a_template_by_its_name():
    table = pd.concat(lib.run("ref:reader", FIXED, template=lib.Template(success=w, name=f"says {w}")) for w in "YT")
    assert ["says Y" in label or "says T" in label for label in lib.Report(table).tables["verdicts"].model] == [
        True
    ] * 2


@pytest.mark.parametrize(
    ("model", "verdict", "most"), [("ref:reader", "reads_labels", 60), ("ref:copier", "negligible", 200)]
)
def test_the_routing_task_and_a_table_can_stop_early(model, verdict, most, capsys, tmp_path):
    assert cli(capsys, "run", "--model", model, "--stop-early", "--out", tmp_path)[0] == 0
    tickets = lib.flip_table(ROOT / "data" / "generated_tickets.csv", "text", "team", model, stop_early=True)
    for report in (lib.Report(lib.load(tmp_path)), tickets):
        assert report.verdict == verdict and len(report.table) <= most


def test_saved_shows_only_what_the_design_holds(tmp_path):
    lib.run("ref:reader", "quick", tmp_path)
    narrow = lib.design("quick", seeds=3, loop_seeds=2, trials=7, conditions=["true", "flipped"])
    saved = lib.Study("ref:reader", design=narrow, out=tmp_path).saved()
    pd.testing.assert_frame_equal(saved, lib.run("ref:reader", narrow))
    assert lib.Report(saved).summary() == lib.Report(lib.run("ref:reader", narrow)).summary()
    assert lib.Study("ref:reader", design=narrow, out=tmp_path, readout="sample").saved().empty


def test_a_one_seed_trial_sets_no_plan_and_only_replan_changes_a_plan(tmp_path):
    def headline_seeds(seeds, **options):
        lib.run("ref:reader", lib.design(FIXED, seeds=seeds), tmp_path, **options)
        return lib.Report(lib.load(tmp_path)).gap.seeds

    assert [headline_seeds(1), headline_seeds(4), headline_seeds(8), headline_seeds(8, replan=True)] == [1, 4, 4, 8]


def test_saved_refusals_are_named_as_saved_and_can_be_asked_again(tmp_path):
    class Mendable(Model):
        name, source, mended = "mendable", "simulated", False

        def answer(self, queue, budget):
            while queue:
                yield queue.popleft(), Reply("ok", "Fig") if self.mended else Reply("refused", "No.")

    with pytest.raises(lib.Stopped) as stop:
        lib.run(model := Mendable(), FIXED, tmp_path)
    assert set(stop.value.results.status) == {"refused"} and not re.search("ask.again", str(stop.value))
    model.mended = True
    with pytest.raises(lib.Stopped, match=r"ask.again"):
        lib.run(model, FIXED, tmp_path)
    lib.run(model, FIXED, tmp_path, ask_again=True)
    model.mended = False
    assert set(lib.run(model, FIXED, tmp_path).status) == set(lib.load(tmp_path).status) == {"ok"}
