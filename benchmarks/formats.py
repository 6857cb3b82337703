"""This benchmark measures how often a search for the best format claims a winner, on simulated agents.

python -m benchmarks.formats [SEARCHES]
"""

import sys
from collections import Counter
from random import Random

import lib
from lib.models.simulated import Simulated, copier, reader
from lib.schema.calls import Request

FORMATS = ("words", "apart", "lesson")


def lucky_reader(luck: int, lead: float = 0.0) -> Simulated:
    """Return an agent that reads the labels of a random half of its memories, and otherwise only copies.

    Which half depends on the seed `luck` and on the format. In the lesson format, the share is higher by `lead`.
    """

    def policy(request: Request) -> dict[str, float]:
        is_lesson = bool(request.opening)  # only that format starts the model's reply
        share_read = 0.5 + lead if is_lesson else 0.5
        memory_text = request.prompt[: request.shared_prefix_length]
        reads_labels = Random(f"{luck}-{memory_text}").random() < share_read
        return reader(request) if reads_labels else copier(request)

    return Simulated(f"lucky:{luck}", policy)


def main(searches: int) -> None:
    """Run searches in which no format is really better, and then fewer in which the lesson format is."""
    for lead, count in ((0.0, searches), (0.5, max(searches // 4, 1))):
        results = [lib.find_format(lucky_reader(luck, lead), formats=FORMATS) for luck in range(count)]
        print(f"In {count} searches, the agent reads {0.5 + lead:.0%} of lesson memories and 50% of the others.")
        print("  won the search:", dict(Counter(search.winner for search in results)))
        print("  confirmed as the best:", dict(Counter(search.best for search in results)), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 120)
