"""A memory: what is kept, which of it a case is shown, and what is done with that.

Every test and every program that ships recalls through this one package. It needs neither pandas nor a model.
"""

from .opening import open_store
from .settings import KEEP, NOTHING, PICK, USE, Memory
from .store import Store

__all__ = ["KEEP", "NOTHING", "PICK", "USE", "Memory", "Store", "open_store"]
