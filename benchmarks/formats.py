"""How often does a format search claim a winner? python -m benchmarks.formats [SEARCHES]"""

import sys
from collections import Counter
from random import Random

import lib
from lib.calls import Request
from lib.models.simulated import Simulated, copier, reader

FORMATS = ("words", "apart", "lesson")


def lucky_reader(luck: int, lead: float = 0.0, readout: str = "exact") -> Simulated:
    """Reads about half of all memories, by luck that differs with the format; `lead` more of them as lessons."""

    def policy(request: Request) -> dict[str, float]:
        draw = Random(f"{luck}-{request.prompt[: request.shared]}").random()
        return reader(request) if draw < 0.5 + (lead if request.opening else 0) else copier(request)

    return Simulated(f"lucky:{luck}", policy, readout)


def main(searches: int) -> None:
    for lead in (0.0, 0.5):
        claims = Counter(lib.find_format(lucky_reader(luck, lead), formats=FORMATS).best for luck in range(searches))
        print(f"lessons are read {lead:.0%} more often: {dict(claims)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
