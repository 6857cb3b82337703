"""A program written against release 0.1.0, which wrote `results/` and `expected.json.gz`. Never regenerate them."""

import pandas as pd

import lib

SMALL = lib.design("quick", seeds=3, loop_seeds=2, orders=2, trials=3, sizes=[4], conditions=["true", "flipped"])
CASES = [lib.Case({"text": f"{letter}{n}"}, letter.upper()) for letter in "ab" for n in range(6)]
TICKETS = pd.DataFrame([(f"note {n} é|{kind}", kind) for n in range(20) for kind in "XY"], columns=["text", "team"])
HISTORY = [lib.Attempt(f"{letter} past {n}", "AB"[n % 2], n % 3 == 0) for n in range(20) for letter in "ab"]


def agent(question, memory):
    return next((a.output for a in memory if a.reward == 1), "AB"[len(memory) % 2])


def grade(case, output):
    return output == case.answer


def runs(url):
    """By name, a function that runs it in a folder."""
    words = lib.Template(success="right", failure="wrong")
    return {
        "exact": lambda out: lib.run("ref:reader", SMALL, out),
        "variant": lambda out: lib.run("ref:copier", SMALL, out, task=lib.Routing(change_at=2), template=words),
        "server": lambda out: lib.run("server:m", SMALL, out, base_url=url, price=(2, 10), cap=1),
        "table": lambda out: lib.flip_table(TICKETS, "text", "team", "ref:reader", seeds=2, orders=2, out=out),
        "loop": lambda out: lib.flip_test(agent, CASES, grade=grade, seeds=2, trials=3, version=1, out=out),
    }


def dealt_anew(out):
    """Later releases deal a history in their own way, so this one is only read."""
    return lib.flip_test(agent, history=HISTORY, seeds=3, orders=2, version=1, out=out)
