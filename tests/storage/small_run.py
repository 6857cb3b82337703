"""The tests of storage share this small run of a simulated model."""

import pandas as pd

import lib
from lib.models import simulated
from tests.support.helpers import STABLE

SMALL = lib.design("quick", seeds=2, loop_seeds=2, trials=6)


class CountingModel(simulated.Simulated):
    """This simulated model counts its calls, and can be interrupted at one of them."""

    def __init__(self, interrupt_at=None):
        super().__init__("ref:reader", self.counted, "sample")
        self.calls, self.interrupt_at = 0, interrupt_at

    def counted(self, request):
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt
        self.calls += 1
        return simulated.reader(request)


def run_and_count_calls(design, out, **options):
    """Run the design into the folder `out`, and return how many calls the model got."""
    lib.run(model := CountingModel(), design, out, **options)
    return model.calls


def assert_holds_whole_run(folder):
    """Check that the folder holds the same results as an uninterrupted run of the small design."""
    pd.testing.assert_frame_equal(lib.load(folder)[STABLE], lib.run(CountingModel(), SMALL)[STABLE])
