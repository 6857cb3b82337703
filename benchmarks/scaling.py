"""How the local engine's time and peak memory grow with the number of seeds."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import lib

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def measure(seeds: int) -> tuple[float, float]:
    lib.run(MODEL, lib.design("quick", only="fixed", seeds=1, sizes=[0]))  # loads the weights
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        lib.run(MODEL, lib.design("quick", only="fixed", seeds=seeds, conditions=["true", "flipped"]), out)
        return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def main() -> None:
    # The cache fills at about 20 seeds, so memory can only be seen to stay flat beyond that.
    for seeds in (24, 48):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, megabytes = fresh.submit(measure, seeds).result()
        print(f"{seeds} seeds: {seconds:.0f} s, {seconds / seeds:.2f} s a seed, {megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
