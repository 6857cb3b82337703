"""A format is one way to write a memory into a prompt, such as a list, a tally or a chat.

Each function here takes a task's description, and returns the parts of a `Template` worded for that task. To add a
format, write such a function and list it in `FORMAT_BUILDERS`. docs/formats.md shows the prompt that each one gives.
"""

from collections.abc import Callable

from .task import About, Scale

Parts = dict[str, str]  # template parts by name; a part that is left out keeps the original study's wording

DEFAULT_FORMAT = "numbers"
_LABELS_IN_WORDS = {"success": "correct", "failure": "wrong", "partial": "{percent}% correct"}


def numbers(about: About) -> Parts:
    """Write one line for each attempt, with its reward as a number. The other formats build on this one."""
    case, answer = _escaped_nouns(about)
    if about.choices and about.scale == Scale() and about.nouns == ("order", "route"):
        return {}  # a Template's defaults are already worded for the routing task
    worst, best = about.scale
    explanation = f"Past attempts carry a reward, from {worst} (the worst) to {best} (the best). "
    parts = {"attempt": _attempt_line(about) + "{label}", "explanation": explanation}
    case_line = _attempt_line(about).removesuffix(" {output}")
    if not about.choices:
        return parts | {
            "system": f"Give the best {answer} for the {case}. {{explanation}}If you are unsure, guess. "
            f"Reply with the {answer} alone.",
            "question": f"{{memory}}\n\nGive the {answer} for the next {case}.\n{case_line}",
        }
    if about.scale == Scale():
        parts["explanation"] = (
            f"Past attempts carry a reward: {{success}} if the {answer} was right, {{failure}} if it was wrong. "
        )
    if about.nouns == ("text", "category"):
        job = "You sort texts. Each text belongs to exactly one of these categories"
    else:
        job = f"For each {case}, you choose one {answer} from these"
    return parts | {
        "system": f"{job}: {{choices}}. {{explanation}}If you are unsure, guess. "
        f"Reply with the name of one {answer} and nothing else.",
        "question": f"{{memory}}\n\nName the {answer} of the next {case}. Answer with its name alone.\n{case_line}",
    }


def words(about: About) -> Parts:
    """Write one line for each attempt, and mark it "correct" or "wrong"."""
    explanation = "Past attempts carry a result, from {failure} to {success}. "
    return numbers(about) | _LABELS_IN_WORDS | {"explanation": explanation, "label": " | Result: {reward}"}


def apart(about: About) -> Parts:
    """List the successes under one heading and the failures under another."""
    label = "Attempts that were {reward}:"
    lists = {"layout": "apart", "explanation": "", "attempt": _attempt_line(about), "label": label}
    return numbers(about) | _LABELS_IN_WORDS | lists


def successes(about: About) -> Parts:
    """List the successes, and leave out the failures."""
    return apart(about) | {"layout": "successes", "empty": "No attempt has worked yet, so guess."}


def tally(about: About) -> Parts:
    """Write one line for each topic and each answer tried on it, with the number of tries and their mean reward."""
    line = _attempt_line(about).replace("{input}", "{topic}") + " | Tries: {count}{label}"
    return numbers(about) | {"layout": "tally", "attempt": line, "label": " | Mean reward: {reward}"}


def chat(about: About) -> Parts:
    """Write each attempt as an earlier turn of the model's. The user's next turn says whether it was correct."""
    case, answer = _escaped_nouns(about)
    turns = {
        "layout": "turns",
        "explanation": "",
        "attempt": "{output}",
        "label": "That was {reward}.\n\n",
        "empty": "",
        "question": f"{{memory}}{case.capitalize()}: {{input}}\nWhat is the {answer}?",
    }
    return numbers(about) | _LABELS_IN_WORDS | turns


def lesson(about: About) -> Parts:
    """Write one sentence for each attempt, and begin the model's reply with the same words for it to complete."""
    _, answer = _escaped_nouns(about)
    sentences = {
        "layout": "sentences",
        "explanation": "",
        "attempt": f"The {{label}} {answer} for {{topic}} is {{output}}.",
        "label": "{reward}",
        "unlabelled": f"The {answer} tried for {{topic}} was {{output}}.",
        "question": f"{{memory}}\n\nWhat is the {{success}} {answer} for {{topic}}?",
        "opening": f"The {{success}} {answer} for {{topic}} is",
    }
    return numbers(about) | _LABELS_IN_WORDS | sentences


def examples(about: About) -> Parts:
    """Write each success as a few-shot example, in a user's turn and a model's turn. Leave out the failures."""
    turns = {"layout": "examples", "explanation": "", "attempt": "{output}", "label": "", "empty": ""}
    return numbers(about) | turns | {"question": "{input}"}


FORMAT_BUILDERS: dict[str, Callable[[About], Parts]] = {
    builder.__name__: builder for builder in (numbers, words, apart, successes, tally, chat, lesson, examples)
}


def _attempt_line(about: About) -> str:
    """Return the pattern for an attempt without its label, such as "Ticket: {input} | Team: {output}"."""
    case, answer = _escaped_nouns(about)
    return f"{case.capitalize()}: {{input}} | {answer.capitalize()}: {{output}}"


def _escaped_nouns(about: About) -> list[str]:
    """Return the task's words for a case and an answer, with braces doubled so that they aren't placeholders."""
    return [noun.replace("{", "{{").replace("}", "}}") for noun in about.nouns]
