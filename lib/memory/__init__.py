"""This package stores an agent's past attempts, and picks the ones that are used for a new case.

A *case* is one input to answer. An *attempt* is a past input, the output that was given for it, and its reward. A
*test* is one of rewardflip's experiments on an agent. Tests and a user's production code both recall through this
package, so what is shipped is what was tested. It needs neither pandas nor a model. Read `memory` first, then `store`.

- `memory` defines the public `Memory` class and `open_store`.
- `settings` holds and checks a memory's settings.
- `store` holds the attempts in this process, and recalls them.
- `picking` chooses the most similar, the newest, contrasting or random attempts.
- `voting` lets similar attempts confirm or overrule the agent's answer.
- `answers` matches what an agent returns to the possible answers.
- `words` compares texts by their words, which is the default.
- `embedding`, `sentence_models` and `vectors` compare texts by their embeddings.
- `file_store` keeps a store in a file that processes can share.
- `database` and `serialisation` read and write that SQLite file and the values in it.
"""

from .memory import NOTHING, Memory, open_store
from .settings import KEEP, PICK, USE
from .store import Store

__all__ = ["KEEP", "NOTHING", "PICK", "USE", "Memory", "Store", "open_store"]
