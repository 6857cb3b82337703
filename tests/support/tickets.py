"""Made-up support tickets, and agents whose behaviour on them is known. A ticket's first word decides its desk."""

from random import Random

from lib import Attempt, Case

TOPICS = {"refund": "billing", "parcel": "shipping", "password": "accounts", "crash": "engineering"}
DESKS = list(TOPICS.values())


def make_cases(n, start=0):
    """Return n tickets that go through the topics in turn, numbered from `start`. n is rounded down to whole turns."""
    topics = list(TOPICS) * (n // len(TOPICS))
    return [Case(f"{topic} ticket {start + i}", TOPICS[topic]) for i, topic in enumerate(topics)]


def make_history(n=240, reward=lambda right, rng: int(right), seed=0):
    """Return n past attempts. About half give the right desk on purpose, and the others guess."""
    rng = Random(seed)
    tried = [(case, case.answer if rng.random() < 0.5 else rng.choice(DESKS)) for case in make_cases(n, 10_000)]
    return [Attempt(case.input, desk, reward(desk == case.answer, rng)) for case, desk in tried]


CASES, HISTORY = make_cases(300), make_history()
# The arguments of flip_test for each of the three kinds of test.
JOBS = {
    "history": {"cases": CASES, "history": HISTORY, "grade": lambda case, output: output == case.answer},
    "loop": {"cases": CASES, "grade": lambda case, output: output == case.answer},
    "log": {"history": make_history(480)},
}


def reader(input, memory, sign=1, middle=0.5):
    """Answer with the desk that has the best rewards on this topic. With sign=-1, lower rewards are better."""
    similar = [a for a in memory if a.input.split()[0] == input.split()[0] and a.reward is not None]
    return max(DESKS, key=lambda desk: sum(sign * (a.reward - middle) for a in similar if a.output == desk))


def copier(input, memory):
    """Repeat the latest output on this topic, whatever its reward."""
    return next((a.output for a in reversed(memory) if a.input.split()[0] == input.split()[0]), DESKS[0])


def same(case, output):
    """Grade an output as right if it equals the case's answer."""
    return output == case.answer


def counting(agent):
    """Return a wrapper around the agent, and the list to which it appends the input of each call."""
    calls = []

    def counted(input, memory):
        calls.append(input)
        return agent(input, memory)

    return counted, calls
