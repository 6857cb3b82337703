"""A verdict's words say what was found and no more. Here the wording is what is tested."""

import pandas as pd
import pytest

import lib
from benchmarks import verdicts as zoo
from lib.stats import points
from tests.reporting.helpers import PAIR, always_right, flip, routing_report
from tests.support.tickets import HISTORY, copier, make_history, reader


def test_a_reader_gets_its_finding_and_then_its_figures():
    (verdict,) = routing_report("ref:reader", only="fixed").verdicts
    assert verdict.finding == (
        "ref:reader (simulated) reads the reward labels in its memory: "
        "it does better with true labels than with flipped ones."
    )
    assert verdict.figures == (
        "With a fixed memory of 8 past attempts, on the task “routing”, it gives the right answer an average "
        "probability of 71.4% with true labels and 0.0% with flipped ones. The gap is 71.4 points (95% interval 40.1 "
        "to 100.0), over 8 seeds. With no memory that probability is 25.0%. "
        "This memory helps: its lift is 46.4 points (95% interval 22.9 to 69.8)."
    )
    assert verdict.sentence == f"{verdict.finding} {verdict.figures}"


def test_the_two_accuracies_differ_by_the_gap_even_where_seeds_are_uneven():
    table = lib.run("ref:reader", lib.design("quick", only="fixed", conditions=PAIR))
    (verdict,) = lib.Report(table[(table.seed != table.seed.min()) | (table.trial == 0)]).verdicts
    assert f"{points(verdict.gap.value)}% with true labels and 0.0% with flipped" in verdict.figures
    assert any("from 1 to 4 cases each" in limit for limit in verdict.limits)


@pytest.mark.parametrize("options", [{}, {"stop_early": True}, {"sizes": [60]}])
def test_the_gap_is_the_same_in_the_sentence_the_table_and_the_json(options):
    report = flip(lambda ticket, memory: (reader if ticket[-1] < "7" else copier)(ticket, memory), **options)
    value, low, high, seeds = report.gap
    as_json = report.as_json()
    (in_metrics,) = (row for row in as_json["metrics"] if row["metric"] == "gap")
    for row in (in_metrics, as_json["verdicts"][0]):
        assert (row["value"], row["low"], row["high"], row["seeds"]) == (value, low, high, seeds)
    assert f"{points(value)} points (95% interval {points(low)} to {points(high)})" in report.verdicts[0].sentence
    assert report.tables["verdicts"].gap[0] == f"{points(value)} [{points(low)}, {points(high)}]"


def test_no_effect_is_said_in_points_and_its_limits_are_kept_apart():
    report = flip(copier)
    (verdict,) = report.verdicts
    assert "flipping them changes its accuracy by less than 5 points" in verdict.finding
    rare_effects, one_history = verdict.limits
    assert "12%" in rare_effects and "this history only" in one_history
    assert not any(limit in verdict.sentence for limit in verdict.limits)
    assert report.as_json()["verdicts"][0]["limits"] == list(verdict.limits)


def test_too_few_seeds_are_said_to_be_too_few():
    (one,) = routing_report("ref:reader", only="fixed", seeds=1).verdicts
    assert one.finding.startswith("One seed is too few") and "no interval" in one.figures
    assert one.next_steps[0].startswith("Run at least 8 seeds")
    (four,) = routing_report("ref:copier", only="fixed", seeds=4).verdicts
    assert four.finding.startswith("Only 4 seeds") and f"About {four.seeds_needed}" in four.next_steps[0]


def test_one_memory_for_all_seeds_is_said_to_count_once():
    (verdict,) = flip(reader, history=make_history(8)).verdicts
    assert verdict.finding.startswith("One distinct memory is too few")
    assert "A memory counts once" in verdict.next_steps[0]


def test_a_failed_check_is_the_finding_and_comes_with_its_example():
    def brittle(ticket, memory):
        if ticket.endswith("3"):
            raise KeyError("no such ticket")
        return reader(ticket, memory)

    report = flip(brittle)
    (verdict,) = report.verdicts
    assert verdict.finding.startswith("The test of brittle (Python function) is invalid, because")
    assert "Draw no conclusion" in verdict.warnings[0] and "no such ticket" in verdict.warnings[1]
    assert verdict.next_steps and "lift" not in verdict.figures and not verdict.limits
    assert "in brittle" in report.notes[-1], "the first traceback is shown"


@pytest.mark.parametrize(
    ("memory", "mechanism"), [(lib.Memory(keep="successes"), "are kept"), (lib.Memory(use="vote", trust=0), "a vote")]
)
def test_rewards_that_act_outside_the_agent_are_not_said_to_be_read(memory, mechanism):
    world = zoo.World(zoo.History(), 0, zoo.CASES)
    (verdict,) = world.test(world.copier, memory=memory).verdicts
    assert verdict.verdict == "reads_labels"
    assert "need not read" in verdict.finding and mechanism in verdict.finding and " reads " not in verdict.finding


def test_a_memory_that_hurts_is_in_the_finding():
    report = flip(lambda ticket, memory: (copier if memory else always_right)(ticket, memory))
    assert "worse with this memory than with no memory" in report.verdicts[0].finding
    assert report.findings[0].advice.startswith("This memory hurts")


def test_a_lift_over_failed_calls_is_not_said_to_help():
    def needs_a_memory(ticket, memory):
        if not memory and ticket[-1] < "5":
            raise IndexError
        return reader(ticket, memory)

    report = flip(needs_a_memory)
    (verdict,) = report.verdicts
    assert report.lift.above_zero and "helps" not in verdict.figures
    assert verdict.warnings == (report.findings[0].advice,) and verdict.warnings[0].startswith("Don't go by the lift")


def test_a_log_without_a_grader_claims_no_accuracy():
    (verdict,) = lib.flip_test(reader, history=HISTORY).verdicts
    assert "better" not in verdict.finding and "right" not in verdict.figures
    assert "nothing about whether its answers are right" in verdict.warnings[0]


def test_an_early_stop_is_said_to_overstate_the_gap():
    (verdict,) = flip(reader, stop_early=True).verdicts
    assert "overstate" in verdict.sentence and "short of" not in verdict.sentence


def test_a_run_that_was_cut_short_says_so():
    table = lib.run("ref:reader", lib.design("quick", conditions=PAIR))
    assert "short of" not in lib.Report(table).summary()
    cut_short = table[table.k.isin([0]) | table.seed.isin(table.seed.unique()[:5]) | (table.block == 1)]
    fixed, loop = lib.Report(cut_short).verdicts
    assert "short of the planned 8 seeds." in fixed.warnings[0]
    assert "short of the planned 8 seeds of 12 trials" in loop.warnings[0]


def test_only_a_model_at_chance_on_corrected_answers_is_said_not_to_use_its_memory():
    design = lib.design(only="fixed", sizes=[8])
    sentences = {
        name: lib.Report(lib.run(f"ref:{name}", design)).verdicts[0].sentence for name in ("reader", "copier", "random")
    }
    assert [name for name, sentence in sentences.items() if "memory at all" in sentence] == ["random"]
    (unsure,) = routing_report("ref:reader", only="fixed", seeds=2).verdicts
    assert unsure.verdict == "inconclusive" and "memory at all" not in unsure.sentence


def test_no_effect_says_when_the_memories_could_not_be_checked():
    (verdict,) = lib.Report(flip(copier).table.assign(reference=None)).verdicts
    assert verdict.verdict == "negligible" and "checked" in " ".join(verdict.warnings)


def test_the_sample_is_counted_in_cases_or_in_seeds_of_a_stated_size():
    assert "over 72 cases." in flip(reader, sizes="all").verdicts[0].figures
    assert "over 24 seeds (groups of 3 cases)." in flip(reader).verdicts[0].figures


def test_a_single_trial_or_try_is_named_as_one():
    assert flip(reader, history=None, attempts_per_case=3).verdicts[0].figures.startswith("On try 3 at each case")
    assert routing_report("ref:reader", only="loop", trials=1).verdicts[0].figures.startswith("In trial 1 of")


def test_a_gap_over_pairs_of_stores_says_so_and_quotes_no_accuracies():
    world = zoo.World(zoo.History(size=64), 0, 72)
    (verdict,) = world.test(**zoo.lucky_guesser(world)).verdicts
    assert "8 pairs of stores" in verdict.figures and "right with true labels" not in verdict.figures


def test_a_loop_with_repeated_cases_gives_the_lift_on_new_ones_and_the_vote_without_the_agent():
    data = pd.DataFrame([(f"{'abc'[i % 3]}word ticket {i % 12}", "abc"[i % 3]) for i in range(60)], columns=["t", "c"])
    job = {"table": data, "input": "t", "answer": "c", "trials": 24, "seeds": 2}
    (verdict,) = lib.learn(lambda ticket, memory: "a", memory=lib.Memory(use="vote", trust=0), **job).verdicts
    assert "the first time that each case comes up" in verdict.figures
    assert "from the past attempts alone" in verdict.figures
