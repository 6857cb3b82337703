"""Words in past outputs that reveal the reward are found, in any language."""

from random import Random

import pytest

from lib import Attempt
from lib.user_data.history import to_entries
from lib.user_data.leaks import find_leaks

TOOLS = {"screw": "driver", "nail": "hammer", "plank": "saw", "pipe": "wrench"}


def jobs(seed, n):
    """Yield n jobs as (input, tool tried, whether the tool fits, random generator)."""
    rng = Random(seed)
    for i in range(n):
        thing = rng.choice(list(TOOLS))
        tool = rng.choice([TOOLS[thing], rng.choice(list(TOOLS.values()))])
        yield f"{rng.choice(['big', 'old', 'odd'])} {thing} number {i}", tool, int(tool == TOOLS[thing]), rng


def leaked(history):
    return list(find_leaks(to_entries(history)))


@pytest.mark.parametrize(
    ("praise", "blame"),
    [
        (["Reach for {}"], ["Put down {}"]),
        (["Always use {}"], ["Avoid {}"]),
        (["请继续用 {}"], ["别再用 {}"]),
        (["Nimm {}", "{} passt"], ["Lass {} weg", "{} taugt nichts"]),
    ],
)
@pytest.mark.parametrize("n", [80, 600])
def test_a_comment_on_the_answer_is_a_leak_in_any_wording(praise, blame, n):
    rows = [
        (job, tool, fits, rng.choice(praise if fits else blame).format(tool)) for job, tool, fits, rng in jobs(1, n)
    ]
    assert leaked([Attempt(job, tip, fits) for job, _, fits, tip in rows]) == ["output"]
    assert leaked([Attempt(job, {"tool": tool, "tip": tip}, fits) for job, tool, fits, tip in rows]) == ["output.tip"]
    assert not leaked([Attempt(job, tool, fits) for job, tool, fits, _ in rows])
