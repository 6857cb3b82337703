"""This module decides which grade a saved output gets when a test is run again.

A rerun grades saved outputs again, so that a fixed grader takes effect. But a grader may be noisy, as a language model
is. In an agent loop a new grade changes every later memory, and so every later call must be paid for. Noise must not
cause that, so a new grade is accepted only if the grader gives it consistently.
"""

from collections.abc import Callable

from ..io.messages import print_message

CONSISTENCY_CHECKS = 300  # how often a new grade must repeat before the grader counts as changed


class Regrader:
    """A regrader finds out, once for each run, whether the grader has changed or is only noisy."""

    def __init__(self) -> None:
        self._grader_is_noisy = False
        self._grader_has_changed = False

    def grade(self, run_grader: Callable[[], float | None], saved_grade: float | None) -> float | None:
        """Return an output's grade. `run_grader` grades it afresh, and `saved_grade` is None if it has no grade yet."""
        if saved_grade is None:
            return run_grader()
        if self._grader_is_noisy:
            return saved_grade
        new_grade = run_grader()
        if new_grade == saved_grade or self._grader_has_changed:
            return new_grade
        if all(run_grader() == new_grade for _ in range(CONSISTENCY_CHECKS)):
            self._grader_has_changed = True
            print_message(
                "The grader now consistently gives a saved output a different grade, so the new grades replace the "
                "saved ones. In an agent loop that changes the later memories, which then need new calls."
            )
            return new_grade
        self._grader_is_noisy = True
        print_message(
            "The grader gives the same output different grades at different times, so the saved grades are kept."
        )
        return saved_grade
