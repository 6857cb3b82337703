"""This benchmark measures the local engine's time and RAM: on more seeds, on a busy machine, and for a big model."""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from multiprocessing import get_context

import lib

from .measuring import load_model, peak_bytes, run_in_new_process

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE_MODEL = "HuggingFaceTB/SmolLM3-3B"


def time_run(seeds: int, threads: int | None = None) -> tuple[float, int]:
    """Run the small model on this many seeds. Return the seconds that it took, and the peak RAM in bytes."""
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)
    model, _ = load_model(SMALL_MODEL)
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        lib.run(model, lib.design("quick", only="fixed", seeds=seeds, conditions=["true", "flipped"]), out)
        return time.perf_counter() - started, peak_bytes()


def measure_more_seeds() -> None:
    """Print the time per seed and the peak RAM for 24 seeds and for 48. Neither should grow."""
    # The cache fills at about 20 seeds, so the use of RAM can only level off beyond that.
    for count in (24, 48):
        seconds, peak = run_in_new_process(time_run, count)
        print(f"{count} seeds: {seconds:.0f} s, {seconds / count:.2f} s a seed, {peak / 1e6:,.0f} MB")


def spin() -> None:
    """Keep one core busy until the process is ended."""
    while True:
        pass


def measure_busy_machine() -> None:
    """Print the time with the default threads and with one thread, while half of the cores are taken."""
    cores = len(os.sched_getaffinity(0))
    busy_cores = max(cores // 2, 1)
    with get_context("spawn").Pool(busy_cores) as others:
        for _ in range(busy_cores):
            others.apply_async(spin)
        single, _ = run_in_new_process(time_run, 3, 1)
        usual, _ = run_in_new_process(time_run, 3)
    print(
        f"with half of {cores} cores taken: {usual:.1f} s, against {single:.1f} s on one thread: {usual / single:.2f}×"
    )


def measure_peak_ram() -> None:
    """Print the peak RAM of a large model's run, as a multiple of the size of its weights."""
    model, network = load_model(LARGE_MODEL)
    design = lib.design("quick", only="fixed", seeds=4, orders=16, conditions=["true", "flipped"])
    table = lib.run(model, replace(design, sizes=(4,)))
    weights = sum(weight.nbytes for weight in network.parameters())
    peak = peak_bytes()
    print(f"{len(table)} prompts: {peak / 1e9:.1f} GB for {weights / 1e9:.1f} GB of weights: {peak / weights:.2f}×")


def main() -> None:
    """Run the measurement that is named on the command line."""
    measures = {"seeds": measure_more_seeds, "busy": measure_busy_machine, "memory": measure_peak_ram}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", nargs="?", choices=list(measures), help="the default is seeds, then busy")
    chosen = parser.parse_args().measure
    names = [chosen] if chosen else ["seeds", "busy"]
    for name in names:
        measures[name]()


if __name__ == "__main__":
    main()
