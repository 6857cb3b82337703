"""The tests of `replay` share this made-up log, an agent for it, and a simulated judge of its sheets."""

from random import Random

import pandas as pd

from lib import Attempt

TEAMS = {"invoice": "billing", "parcel": "shipping", "password": "accounts", "app": "software"}


def right_team(ticket):
    return TEAMS[ticket.split()[0]]


def guessed_log(rows, numbers=10**6, rewards=(0, 1)):
    """Return a log of random guesses. With few `numbers`, its tickets repeat."""
    rng, log = Random(0), []
    for _ in range(rows):
        ticket, team = f"{rng.choice(list(TEAMS))} {rng.randrange(numbers)}", rng.choice(list(TEAMS.values()))
        log.append(Attempt(ticket, team, rewards[team == right_team(ticket)]))
    return log


LOG = guessed_log(200)


def agent(ticket, memory):
    return next((attempt.output for attempt in reversed(memory) if attempt.reward == 1), "billing")


def read_csv_as_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def judged(path):
    """Return the sheet as filled in by a simulated judge who knows the right answers."""
    sheet = read_csv_as_text(path)
    sheet["better"] = [{row.B: "B", row.A: "A"}.get(right_team(row.input), "same") for row in sheet.itertuples()]
    return sheet


def lift_of(replayed, sheet, path):
    sheet.to_csv(path, index=False)
    return replayed.lift(path)


def true_lift(replayed):
    rows = replayed.table
    correct = rows.answer == rows.input.map(right_team)
    return 100 * (correct[rows.k > 0].mean() - correct[rows.k == 0].mean())
