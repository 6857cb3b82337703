"""Recall by shared words isn't misled by long texts, and prefers the newest of equally similar attempts."""

from lib import Attempt, Memory
from tests.support.teams import TOPICS, alike


def test_a_long_text_does_not_crowd_out_others_and_the_newest_wins_a_tie():
    everything = " ".join([*TOPICS, *(f"line{n}x" for n in range(300))])
    past = [Attempt(f"{topic} trouble", "old", 1) for topic in TOPICS for _ in range(20)] + [Attempt(everything, "", 1)]
    recalled = Memory().store([*past, Attempt("card trouble", "new", 1)]).recall("card loan trouble")
    assert len(alike("card", recalled) + alike("loan", recalled)) == 8 and recalled[-1].output != ""
    assert Memory(size=1).store([*past, Attempt("card trouble", "new", 1)]).recall("card trouble")[0].output == "new"
