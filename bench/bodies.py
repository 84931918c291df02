#!/usr/bin/env python3
"""Times operators that sum, scan and scatter against JAX with jit and against plain loops.

Run it with any Python 3.11, after `ninja -C build bench/bodies`. The three take turns, each in a
fresh process, and their results must agree. It prints a Markdown table.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import bodies_in_jax
from environment import ROOT, enter_environment

PROGRAM = ROOT / "build" / "bench" / "bodies"
# Of the largest element. Thousands of steps in float32 round differently in each engine.
TOLERANCE = 2e-3
COLUMNS = [
    "Workload",
    "Threads",
    "Tenon, ms",
    "Over JAX",
    "Over the loops",
    "Compiling and first call, ms",
    "JAX's, ms",
    "Peak, MB",
    "Difference",
]


def jax_turn(name: str, mode: str, folder: Path) -> None:
    """Prints what bench/bodies does, and how far the results in `folder` are from JAX's."""
    import jax
    import numpy

    inputs = [jax.device_put(numpy.load(file)) for file in sorted(folder.glob("input_*"))]
    function = getattr(bodies_in_jax, name)
    differentiated = jax.value_and_grad(
        lambda *x: (function(*x) ** 2).sum() / 2, range(len(inputs))
    )
    compiled = jax.jit(differentiated if mode == "gradient" else function)
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < 200:
        start = time.perf_counter()
        results = jax.tree.leaves(jax.block_until_ready(compiled(*inputs)))
        times.append(1000 * (time.perf_counter() - start))
    errors = [
        float(numpy.abs(numpy.load(file) - theirs).max() / numpy.abs(theirs).max())
        for other in (["gradient"] if mode == "gradient" else ["forward", "loops"])
        for file, theirs in zip(sorted(folder.glob(f"{other}_*")), results, strict=True)
    ]
    report = {"first_ms": times[0], "ms": statistics.median(times[1:]), "error": numpy.max(errors)}
    print(json.dumps(report))


def turn(line: list[Any], threads: int) -> dict[str, float]:
    # XLA takes a thread for each core that it may use.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:threads]))
    report: dict[str, float] = json.loads(
        subprocess.check_output(["taskset", "-c", cores, *map(str, line)])
    )
    return report


def measure(name: str, mode: str, threads: int, turns: int) -> tuple[list[str], float]:
    ours, theirs, loops = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(turns):
            ours.append(turn([PROGRAM, name, mode, threads, folder], threads))
            if mode == "forward":
                loops.append(turn([PROGRAM, name, "loops", threads, folder], threads))
            theirs.append(turn([sys.executable, __file__, name, "--jax", mode, folder], threads))

    def ratio(peer: list[dict[str, float]]) -> str:
        ratios = [other["ms"] / own["ms"] for other, own in zip(peer, ours, strict=False)]
        return f"{statistics.median(ratios):.2f}" if ratios else ""

    error = max(each["error"] if math.isfinite(each["error"]) else math.inf for each in theirs)
    return [
        name if mode == "forward" else "with its gradient",
        str(threads),
        f"{statistics.median(each['ms'] for each in ours):.1f}",
        ratio(theirs),
        ratio(loops),
        f"{statistics.median(each['compile_ms'] + each['first_ms'] for each in ours):.0f}",
        f"{statistics.median(each['first_ms'] for each in theirs):.0f}",
        f"{max(each['peak_bytes'] for each in ours) / 1e6:.0f}",
        f"{error:.0e}",
    ], error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=bodies_in_jax.WORKLOADS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--jax", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    enter_environment("jax", ["jax"], upgrade=False)
    if arguments.jax:
        jax_turn(arguments.workloads[0], arguments.jax[0], Path(arguments.jax[1]))
        return 0

    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    agree = True
    for name in arguments.workloads:
        for threads in arguments.threads:
            for mode in ["forward", "gradient"]:
                cells, error = measure(name, mode, threads, arguments.turns)
                print("| " + " | ".join(cells) + " |", flush=True)
                agree = agree and error <= TOLERANCE
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
