"""The arms of a case are asked together, in a drawn order, and nothing is paid for twice."""

import itertools
import re
import threading
from collections import Counter
from random import Random

import pytest

import lib
from lib import Attempt, Memory
from lib.analysis.measures import unread
from tests.support.teams import CASES, FEW, TEAMS, Counted, copier, find, grade, history, reader


def right(ticket):
    return TEAMS[int(ticket.split()[1]) % 4]


@pytest.mark.parametrize(
    "run",
    [
        lambda agent: lib.flip_test(agent, CASES, grade=grade, history=history(), memory=Memory(), seeds="all"),
        lambda agent: lib.learn(agent, CASES, grade=grade, seeds=1),
        lambda agent: find(agent, memories=[Memory(size=2), Memory(size=4)]),
    ],
    ids=["flip_test", "learn", "find_memory"],
)
def test_a_cases_arms_are_asked_in_a_row_and_none_always_first(run):
    calls = []
    run(lambda ticket, memory: calls.append((ticket, len(memory))) or reader(ticket, memory))
    together = [[size for _, size in arms] for _, arms in itertools.groupby(calls, key=lambda call: call[0])]
    whole = [sizes for sizes in together if len(sizes) >= 3]
    assert len(whole) > 0.8 * len({ticket for ticket, _ in calls})
    places = Counter(sizes.index(0) for sizes in whole if 0 in sizes)  # of the call with no memory
    assert len(places) >= 3 and max(places.values()) < len(whole) / 2


@pytest.mark.parametrize("quota", [200, 330, 430, 480])
def test_a_quota_that_ends_is_no_lift(quota):
    calls = itertools.count()
    assert find(lambda ticket, memory: right(ticket) if next(calls) < quota else "red").best.keep == "nothing"


def test_a_second_search_on_the_folder_is_refused_from_the_first_read(tmp_path):
    embedding, done = threading.Event(), threading.Event()

    def slow(texts):
        embedding.set()
        done.wait(30)
        return [[len(text), 1] for text in texts]

    first = threading.Thread(target=find, args=[reader], kwargs={"embed": slow, "out": tmp_path, "version": 1})
    first.start()
    embedding.wait(30)
    with pytest.raises(lib.BadInput, match="Another run"):
        find(reader, out=tmp_path, version=1)
    done.set()
    first.join()


@pytest.mark.parametrize("verb", [lib.learn, lib.find_memory])
def test_a_rerun_with_an_unsteady_grader_pays_for_nothing(verb, tmp_path):
    rng, agent = Random(0), Counted(reader)
    options = {"seeds": 2} if verb is lib.learn else {"memories": FEW}
    options |= {"grade": lambda case, output: grade(case, output) != (rng.random() < 0.03), "out": tmp_path}
    first, paid = str(verb(agent, CASES, **options, version=1)), agent.calls
    second = str(verb(agent, CASES, **options, version=1))
    assert agent.calls - paid <= 8 and first.split("\n\n")[0] == second.split("\n\n")[0]


def test_an_embedder_is_known_by_its_vectors_and_never_by_its_repr(tmp_path):
    class Embedder:
        def __init__(self, letters, noise=0):
            self.letters, self.noise = letters, noise

        def __call__(self, texts):
            return [[text.count(letter) + 1 + self.noise for letter in self.letters] for text in texts]

        def __repr__(self):
            return "Embedder(password='open sesame')"

    for embed in (Embedder("acl"), Embedder("acl"), Embedder("acl", noise=1e-4), Embedder("fpr")):
        job = {"grade": grade, "history": history(), "seeds": 8, "out": tmp_path, "version": 1}
        report = lib.flip_test(reader, CASES, memory=Memory(embed=embed), **job)
    assert lib.load(tmp_path).series.nunique() == 2 and report.table.series.nunique() == 1
    assert "sesame" not in str(report) + "".join(path.read_text() for path in tmp_path.glob("calls/*"))


def test_the_check_for_ci_fails_once_a_memory_that_helped_hurts(tmp_path):
    def run(trusted):
        def agent(ticket, memory):
            number = int(ticket.split()[1])
            if number % 25 == 0:
                return right(ticket) if memory else "?"
            return "?" if memory and number % 25 in trusted else right(ticket)

        cases = [lib.Case(f"t{n} {n}", TEAMS[n % 4]) for n in range(500)]
        past = [Attempt(f"t{n} old", TEAMS[n % 4], n % 2) for n in range(500)]
        return lib.flip_test(agent, cases, grade=grade, history=past, memory=Memory(size=1), seeds="all")

    old, new = run(()), run((1, 2))
    assert old.lift.above_zero and new.lift.below_zero
    for before in (old, lib.save_baseline(old, tmp_path / "baseline.json")):
        assert len(lib.compare(new, before).drops(10)) == 1 and not lib.compare(old, before).drops(10)


def test_rewards_that_act_through_what_is_kept_are_not_said_to_be_read():
    for memory, way in ((Memory(keep="successes"), "kept"), (Memory(use="vote"), "vote")):
        result = lib.flip_test(copier, CASES, grade=grade, history=history(), memory=memory)
        assert result.gap.above_zero and unread(result.table["info"][0]) == way
        assert not re.search(
            r"\breads (the|its) (reward )?(labels|rewards)", result.verdicts[0].sentence.split(". ")[0]
        )
