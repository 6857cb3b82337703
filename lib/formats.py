"""The ways in which builders write a memory down, each as the parts of a template, in a task's own words."""

from collections.abc import Callable

from .task import About, Scale

Parts = dict[str, str]  # those left out are the study's own

DEFAULT = "numbers"
_WORDS = {"success": "correct", "failure": "wrong", "partial": "{percent}% correct"}


def numbers(about: About) -> Parts:
    """A line an attempt, with its reward as a number."""
    case, answer = _nouns(about)
    if about.choices and about.scale == Scale() and about.nouns == ("order", "route"):
        return {}
    worst, best = about.scale
    graded = f"Past attempts carry a reward, from {worst} (the worst) to {best} (the best). "
    parts = {"attempt": _fields(about) + "{label}", "explanation": graded}
    ending = _fields(about).removesuffix(" {output}")
    if not about.choices:
        return parts | {
            "system": f"Give the best {answer} for the {case}. {{explanation}}If you are unsure, guess. "
            f"Reply with the {answer} alone.",
            "question": f"{{memory}}\n\nGive the {answer} for the next {case}.\n{ending}",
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
        "question": f"{{memory}}\n\nName the {answer} of the next {case}. Answer with its name alone.\n{ending}",
    }


def words(about: About) -> Parts:
    """The same lines, marked correct or wrong."""
    explanation = "Past attempts carry a result, from {failure} to {success}. "
    return numbers(about) | _WORDS | {"explanation": explanation, "label": " | Result: {reward}"}


def apart(about: About) -> Parts:
    """Successes in one list and failures in another."""
    label = "Attempts that were {reward}:"
    return numbers(about) | _WORDS | {"layout": "apart", "explanation": "", "attempt": _fields(about), "label": label}


def successes(about: About) -> Parts:
    """Successes alone; failures are left out."""
    return apart(about) | {"layout": "successes", "empty": "No attempt has worked yet, so guess."}


def tally(about: About) -> Parts:
    """For each kind of case and each answer tried on it, the number of tries and their mean reward."""
    line = _fields(about).replace("{input}", "{topic}") + " | Tries: {count}{label}"
    return numbers(about) | {"layout": "tally", "attempt": line, "label": " | Mean reward: {reward}"}


def chat(about: About) -> Parts:
    """Each attempt is a turn of the model's own, and the user's next turn says how it went."""
    case, answer = _nouns(about)
    turns = {
        "layout": "turns",
        "explanation": "",
        "attempt": "{output}",
        "label": "That was {reward}.\n\n",
        "empty": "",
        "question": f"{{memory}}{case.capitalize()}: {{input}}\nWhat is the {answer}?",
    }
    return numbers(about) | _WORDS | turns


def lesson(about: About) -> Parts:
    """A sentence an attempt, about the kind of case. The reply is begun with the same words."""
    _, answer = _nouns(about)
    sentences = {
        "layout": "sentences",
        "explanation": "",
        "attempt": f"The {{label}} {answer} for {{topic}} is {{output}}.",
        "label": "{reward}",
        "unlabelled": f"The {answer} tried for {{topic}} was {{output}}.",
        "question": f"{{memory}}\n\nWhat is the {{success}} {answer} for {{topic}}?",
        "opening": f"The {{success}} {answer} for {{topic}} is",
    }
    return numbers(about) | _WORDS | sentences


def examples(about: About) -> Parts:
    """Each success is a plain exchange: the user gives the case, and the model its answer. Failures are left out."""
    turns = {"layout": "examples", "explanation": "", "attempt": "{output}", "label": "", "empty": ""}
    return numbers(about) | turns | {"question": "{input}"}


WRITERS: dict[str, Callable[[About], Parts]] = {
    writer.__name__: writer for writer in (numbers, words, apart, successes, tally, chat, lesson, examples)
}


def _fields(about: About) -> str:
    case, answer = _nouns(about)
    return f"{case.capitalize()}: {{input}} | {answer.capitalize()}: {{output}}"


def _nouns(about: About) -> list[str]:
    return [noun.replace("{", "{{").replace("}", "}}") for noun in about.nouns]
