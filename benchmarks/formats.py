"""How often does a format search claim a winner, on simulated agents? python -m benchmarks.formats [SEARCHES]"""

import sys
from collections import Counter
from random import Random

import lib
from lib.models.simulated import Simulated, copier, reader
from lib.schema.calls import Request

FORMATS = ("words", "apart", "lesson")


def lucky_reader(luck: int, lead: float = 0.0) -> Simulated:
    """Reads half of all memories, by luck that differs with the format; and of lessons, a share `lead` more."""

    def policy(request: Request) -> dict[str, float]:
        draw = Random(f"{luck}-{request.prompt[: request.shared]}").random()
        return reader(request) if draw < 0.5 + (lead if request.opening else 0) else copier(request)

    return Simulated(f"lucky:{luck}", policy)


def main(searches: int) -> None:
    for lead, n in ((0.0, searches), (0.5, max(searches // 4, 1))):
        results = [lib.find_format(lucky_reader(luck, lead), formats=FORMATS) for luck in range(n)]
        print(f"Of lessons it reads {0.5 + lead:.0%}, of the rest 50%; {n} searches.")
        print("  won the search:", dict(Counter(search.winner for search in results)))
        print("  best:", dict(Counter(search.best for search in results)), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 120)
