"""This example tests an agent that writes down a lesson after each reward, and later follows the lesson that fits best.

The agent's store is a plain list of lessons. The test fills it by calling `write_lesson` on each past attempt.
"""

from typing import Any

import lib

from .tickets import CASES, HISTORY, grade


def write_lesson(lessons: list[str], attempt: lib.Attempt) -> None:
    """Add a lesson such as "Send to billing: <ticket>". A real agent would ask its model, and may be async."""
    if attempt.reward is None:
        advice = "Once went to"
    elif attempt.reward:
        advice = "Send to"
    else:
        advice = "Never send to"
    lessons.append(f"{advice} {attempt.output}: {attempt.input}")


def agent(ticket: str, lessons: list[str]) -> str:
    """Follow the "Send to" lesson that shares the most words with the ticket."""
    ticket_words = set(ticket.split())
    successes = [lesson for lesson in lessons if lesson.startswith("Send to ")]
    if not successes:
        return "billing"
    best = max(successes, key=lambda lesson: len(ticket_words & set(lesson.split())))
    return best.removeprefix("Send to ").partition(":")[0]


options: dict[str, Any] = {
    "grade": grade,
    "history": HISTORY,
    "new_memory": list,
    "remember": write_lesson,
    "cost_per_call": 0.001,  # in dollars, for the cost estimate and the spending cap
}
print(lib.flip_test(agent, CASES, **options, dry_run=True))  # estimate the cost, without calling the agent
result = lib.flip_test(agent, CASES, **options, cap=3)  # spend at most $3
print(result.summary())
