"""This script writes the generated tickets and the generated log in data/. No person wrote or labelled them."""

import csv
import json
from itertools import product
from pathlib import Path
from random import Random

DATA = Path(__file__).resolve().parent.parent / "data"
# For each team: the thing that its tickets are about, and what can go wrong with it.
PROBLEMS = {
    "billing": (
        "invoice",
        ["shows the wrong amount", "was charged twice", "lacks our tax number", "is overdue by mistake"],
    ),
    "shipping": (
        "parcel",
        ["has not arrived", "went to my old address", "was left in the rain", "is stuck at the depot"],
    ),
    "accounts": (
        "password",
        ["no longer works", "reset link has expired", "was changed without me", "is rejected at sign-in"],
    ),
    "software": (
        "app",
        ["crashes when it opens", "freezes on the start screen", "will not update", "drains the battery"],
    ),
}
OPENINGS = ["My", "Hello, my", "Since Monday my", "Once again my", "Sorry to bother you, but my", "Urgent: my"]
CLOSINGS = [".", ". Can you help?", ". Please call me.", ". What should I do?"]


def main() -> None:
    """Write a ticket for every combination of phrases, and a log of an agent that routed them badly."""
    rng = Random(0)
    tickets = [
        (f"{opening} {thing} {problem}{closing}", team)
        for team, (thing, problems) in PROBLEMS.items()
        for opening, problem, closing in product(OPENINGS, problems, CLOSINGS)
    ]
    rng.shuffle(tickets)
    with (DATA / "generated_tickets.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("text", "team"), *tickets])
    with (DATA / "generated_log.jsonl").open("w") as file:
        for text, team in tickets:
            # The agent knows the team for a third of the tickets and guesses the rest, so half of them succeed.
            tried = team if rng.random() < 1 / 3 else rng.choice(list(PROBLEMS))
            outcome = "success" if tried == team else "fail"
            print(json.dumps({"ticket": {"text": text}, "routed_to": tried, "outcome": outcome}), file=file)


if __name__ == "__main__":
    main()
