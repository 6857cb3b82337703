"""A run's Memory and Feedback, in words."""

from collections.abc import Iterator
from typing import Any

from ..analysis.series import Series
from .names import arguments

_KEPT = {
    "all": "every attempt with its reward",
    "successes": "only the attempts labelled as successes",
    "unlabelled": "every attempt without its reward",
    "nothing": "nothing",
}
_PICKED = {"similar": "the {} most like it, by {}", "recent": "the latest {}", "random": "{} drawn at random"}


def in_methods(series: Series) -> Iterator[str]:
    if rule := arguments(series.about.memory):
        likeness = f"embeddings ({rule['embed']})" if "embed" in rule else "shared words"
        picked = _PICKED[rule["pick"]].format(rule["size"], likeness)
        shown = "" if rule["keep"] == "nothing" else f", and each case was shown {picked}"
        yield f"the memory kept {_KEPT[rule['keep']]}{shown}."
    if feedback := arguments(series.about.feedback):
        rated, wrong = float(feedback["rated"]), float(feedback["wrong"])
        yield f"feedback was simulated: {rated:.0%} of attempts got a reward, and {wrong:.0%} of rewards were wrong."


def in_settings(series: Series) -> dict[str, Any]:
    return {"memory": series.about.memory, "feedback": series.about.feedback}
