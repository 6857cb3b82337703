"""These helpers make the results that the tests of the methods and of the paper describe."""

import lib
from tests.support import ROOT


def shipped(*names):
    """Load these runs from the data folder."""
    return lib.load(*(ROOT / "data" / name for name in names))


def with_second_asks(table):
    """Return the table with five calls under flipped labels asked a second time. Three of those gave an answer."""
    table = table.reset_index(drop=True)
    again = table.query("k == 8 and condition == 'flipped'").index[:5]
    table.loc[again, "second_reply"] = "Plum"
    table.loc[again[:2], ["status", "answer", "score"]] = "unreadable", None, 0
    return table
