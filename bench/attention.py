#!/usr/bin/env python3
"""Times attention with formulas against JAX with jit, in turns, and checks that they agree."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment

PROGRAM = ROOT / "build" / "bench" / "attention"
CAP = 30
TOLERANCE = 1e-4


def attend(q: Any, k: Any, v: Any, slopes: Any) -> Any:
    import jax
    import jax.numpy as jnp

    steps = jnp.arange(q.shape[2])
    distance = steps[:, None] - steps
    scores = jnp.einsum("bhid,bhjd->bhij", q, k) / q.shape[3] ** 0.5
    scores = CAP * jnp.tanh(scores / CAP) - slopes[:, None, None] * distance
    return jax.nn.softmax(jnp.where(distance >= 0, scores, -jnp.inf)) @ v


def with_gradient(q: Any, k: Any, v: Any, slopes: Any, head: Any) -> Any:
    import jax

    y, pull_back = jax.vjp(attend, q, k, v, slopes)
    return y, *pull_back(head)


def output_of(*words: object) -> str:
    return subprocess.check_output([PROGRAM, *map(str, words)], text=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--length", type=int, default=2048)
    arguments = parser.parse_args()
    enter_environment("jax", ["jax"])
    # XLA takes a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])

    import jax
    import numpy

    with tempfile.TemporaryDirectory() as folder:
        output_of("save", folder, arguments.length)
        arrays = [numpy.load(Path(folder) / f"{i}.npy") for i in range(11)]
    inputs = [jax.device_put(array) for array in arrays[:5]]
    calls = [(jax.jit(attend), inputs[:4]), (jax.jit(with_gradient), inputs)]

    def seconds_of(function: Any, given: Any) -> float:
        start = time.perf_counter()
        jax.block_until_ready(function(*given))
        return time.perf_counter() - start

    first_calls = [seconds_of(*call) for call in calls]
    results = calls[1][0](*inputs)
    error = max(
        numpy.abs(theirs - ours).max() / numpy.abs(theirs).max()
        for theirs, ours in zip([*results, results[0]], arrays[5:], strict=True)
    )

    names = ["forward", "with its gradient", "unmasked", "unmasked, with its gradient", "loops"]
    own: dict[str, list[list[float]]] = {name: [] for name in names}
    peer: dict[str, list[float]] = {name: [] for name in names[:2]}
    for _ in range(arguments.rounds):
        lines = output_of("time", arguments.threads, arguments.length).splitlines()
        for name, line in zip(names, lines, strict=True):
            own[name].append([float(word) for word in line.split()])
        for name, call in zip(peer, calls, strict=True):
            peer[name].append(seconds_of(*call))
    for i, name in enumerate(names):
        firsts, times = zip(*own[name], strict=True)
        line = f"{name}: {1e3 * statistics.median(times):.0f} ms"
        if name in peer:
            ratio = statistics.median(a / b for a, b in zip(peer[name], times, strict=True))
            line += (
                f", JAX {jax.__version__} {1e3 * statistics.median(peer[name]):.0f} ms,"
                f" ratio {ratio:.2f}; first calls {1e3 * statistics.median(firsts):.0f} ms"
                f" and {1e3 * first_calls[i]:.0f} ms"
            )
        print(line)
    for length in [arguments.length, 2 * arguments.length, 4 * arguments.length]:
        print(f"arena at length {length}: {int(output_of('memory', length)) / 1e6:.1f} MB")
    print(f"error {error:.1e}")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
