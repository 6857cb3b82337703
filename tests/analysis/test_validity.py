"""Unanswered calls and hidden labels make a result invalid, whatever its gap."""

import pytest

import lib
from lib.ideal import uniform_over
from lib.models import simulated
from lib.schema.calls import Reply
from tests.support.helpers import metric

FIXED = lib.design(only="fixed", sizes=[8], conditions=["true", "flipped", "none"])


class Faulty(simulated.Simulated):
    """The ideal reader, except that one flipped call in `every` ends with the given `result`."""

    def __init__(self, every, result):
        super().__init__("planted:faulty", simulated.reader, "exact" if result.probs else "sample")
        self.every, self.result, self.seen = every, result, 0

    def answer(self, queue, budget):
        for request, result in super().answer(queue, budget):
            flipped = sum(a.reward or 0 for a in request.memory) > 4
            self.seen += flipped
            yield request, self.result if flipped and self.seen % self.every == 0 else result


@pytest.mark.parametrize(
    ("every", "result", "verdict", "check"),
    [
        (1, Reply("ok", "Hmm"), "invalid", "unanswered"),
        (12, Reply("refused", ""), "invalid", "unanswered"),
        (40, Reply("cut_off", "The"), "reads_labels", None),
        (1, Reply("ok", "Fig", uniform_over((), ("Kiwi", "Plum", "Fig", "Lime")), mass=0.4), "invalid", "low_mass"),
    ],
)
def test_a_failed_test_is_invalid_but_keeps_its_figures(every, result, verdict, check):
    report = lib.Report(lib.run(Faulty(every, result), FIXED))
    assert (report.verdict, report.failed_check) == (verdict, check) and report.gap.value > 0


def test_a_failed_call_is_dropped_with_its_pair():
    table = lib.run(Faulty(40, Reply("failed", error="down")), FIXED)
    failed, metrics = (table.status == "failed").sum(), lib.Report(table).metrics
    assert failed and table.score.isna().sum() == failed
    counts = [metric(metrics, "accuracy", name, 8).n for name in ("true", "flipped", "none")]
    assert counts == [192 - failed, 192 - failed, 192]


def test_a_template_that_hides_the_labels_is_invalid():
    table = lib.run("ref:random", lib.design("quick"), template=lib.Template(label=""))
    assert {(v.verdict, v.failed_check) for v in lib.Report(table).verdicts} == {("invalid", "same_prompt")}
