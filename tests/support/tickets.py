"""Made-up tickets, and agents whose truth is known."""

from random import Random

from lib import Attempt, Case

TOPICS = {"refund": "billing", "parcel": "shipping", "password": "accounts", "crash": "engineering"}
DESKS = list(TOPICS.values())


def make_cases(n, start=0):
    return [
        Case(f"{topic} ticket {start + i}", desk) for i, (topic, desk) in enumerate(list(TOPICS.items()) * (n // 4))
    ]


def make_history(n=240, reward=lambda right, rng: int(right), seed=0):
    rng = Random(seed)
    tried = [(case, case.answer if rng.random() < 0.5 else rng.choice(DESKS)) for case in make_cases(n, 10_000)]
    return [Attempt(case.input, desk, reward(desk == case.answer, rng)) for case, desk in tried]


CASES, HISTORY = make_cases(300), make_history()
JOBS = {
    "history": {"cases": CASES, "history": HISTORY, "grade": lambda case, output: output == case.answer},
    "loop": {"cases": CASES, "grade": lambda case, output: output == case.answer},
    "log": {"history": make_history(480)},
}


def reader(input, memory, sign=1, middle=0.5):
    alike = [a for a in memory if a.input.split()[0] == input.split()[0] and a.reward is not None]
    return max(DESKS, key=lambda desk: sum(sign * (a.reward - middle) for a in alike if a.output == desk))


def copier(input, memory):
    return next((a.output for a in reversed(memory) if a.input.split()[0] == input.split()[0]), DESKS[0])


def same(case, output):
    return output == case.answer


def counting(agent):
    """The agent, and the list of inputs that it was called on."""
    calls = []

    def counted(input, memory):
        calls.append(input)
        return agent(input, memory)

    return counted, calls
