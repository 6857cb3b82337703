"""An agent that writes a lesson whenever it gets feedback, and later follows the lessons that fit."""

from typing import Any

import lib

from .tickets import CASES, HISTORY, grade


def reflect(lessons: list[str], attempt: lib.Attempt) -> None:
    """Your agent would ask its model to write the lesson. This may be async."""
    advice = "Once went to" if attempt.reward is None else "Send to" if attempt.reward else "Never send to"
    lessons.append(f"{advice} {attempt.output}: {attempt.input}")


def agent(ticket: str, lessons: list[str]) -> str:
    fitting = sorted(lessons, key=lambda lesson: -len(set(lesson.split()) & set(ticket.split())))
    return next((lesson.split()[2].rstrip(":") for lesson in fitting if lesson.startswith("Send")), "billing")


options: dict[str, Any] = {
    "grade": grade,
    "history": HISTORY,
    "new_memory": list,
    "remember": reflect,
    "cost_per_call": 0.001,
}
print(lib.flip_test(agent, CASES, **options, dry_run=True))
result = lib.flip_test(agent, CASES, **options, cap=3)
print(result.summary())
