"""What the local engine takes of a machine: as seeds grow, when cores are taken, and beside a large model's weights."""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from multiprocessing import get_context

import lib

from .measuring import alone, loaded, peak_bytes

SMALL, LARGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B"


def timed_run(seeds: int, threads: int | None = None) -> tuple[float, int]:
    """Seconds, and peak bytes."""
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)
    model, _ = loaded(SMALL)
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        lib.run(model, lib.design("quick", only="fixed", seeds=seeds, conditions=["true", "flipped"]), out)
        return time.perf_counter() - started, peak_bytes()


def seeds() -> None:
    # The cache fills at about 20 seeds, so memory can only be seen to stay flat beyond that.
    for count in (24, 48):
        seconds, peak = alone(timed_run, count)
        print(f"{count} seeds: {seconds:.0f} s, {seconds / count:.2f} s a seed, {peak / 1e6:,.0f} MB")


def spin() -> None:
    while True:
        pass


def busy() -> None:
    cores = len(os.sched_getaffinity(0))
    with get_context("spawn").Pool(max(cores // 2, 1)) as others:
        for _ in range(max(cores // 2, 1)):
            others.apply_async(spin)
        (single, _), (usual, _) = alone(timed_run, 3, 1), alone(timed_run, 3)
    print(
        f"with half of {cores} cores taken: {usual:.1f} s, against {single:.1f} s on one thread: {usual / single:.2f}×"
    )


def memory() -> None:
    model, network = loaded(LARGE)
    design = lib.design("quick", only="fixed", seeds=4, orders=16, conditions=["true", "flipped"])
    table = lib.run(model, replace(design, sizes=(4,)))
    weights, peak = sum(weight.nbytes for weight in network.parameters()), peak_bytes()
    print(f"{len(table)} prompts: {peak / 1e9:.1f} GB for {weights / 1e9:.1f} GB of weights: {peak / weights:.2f}×")


def main() -> None:
    measures = {"seeds": seeds, "busy": busy, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", nargs="?", choices=list(measures), help="without one: seeds and busy")
    chosen = parser.parse_args().measure
    for name in [chosen] if chosen else ["seeds", "busy"]:
        measures[name]()


if __name__ == "__main__":
    main()
