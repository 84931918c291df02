#!/usr/bin/env python3
"""Times the sky model against JAX with jit, in turns, and checks that their results agree."""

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

PROGRAM = ROOT / "build" / "bench" / "sky_model"
INPUTS = 10
TOLERANCE = 1e-8


def chi_squared(lm: Any, stokes: Any, gains: Any, *rest: Any) -> Any:
    import jax.numpy as jnp

    uvw, frequency, p, q, data, weights, flags = rest
    depth = jnp.sqrt(1 - (lm**2).sum(axis=1, keepdims=True)) - 1
    path = jnp.einsum("tbk,sk->stb", uvw, jnp.hstack([lm, depth]))
    angle = path[..., None] * (-2 * jnp.pi / 299792458 * frequency)
    i, qs, u, v = stokes.T
    brightness = jnp.stack([i + qs, u + 1j * v, u - 1j * v, i - qs], axis=1).reshape(-1, 2, 2)
    sky = jnp.einsum("stbf,sij->tbfij", jnp.cos(angle) + 1j * jnp.sin(angle), brightness)
    times = jnp.arange(len(p))[:, None]
    model = gains[times, p] @ sky @ gains[times, q].conj().swapaxes(-1, -2)
    miss = jnp.where(flags, 0, model - data)
    return (weights * (miss.real**2 + miss.imag**2)).sum()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--sizes",
        nargs=4,
        default=["100", "2", "64", "128"],
        help="sources times antennas channels",
    )
    arguments = parser.parse_args()
    enter_environment("jax", ["jax"])
    # XLA takes a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])

    import jax
    import numpy

    jax.config.update("jax_enable_x64", True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROGRAM, "save", folder, *arguments.sizes], check=True)
        arrays = [numpy.load(Path(folder) / f"{i}.npy") for i in range(INPUTS + 4)]
    inputs = [jax.device_put(array) for array in arrays[:INPUTS]]
    functions = [jax.jit(chi_squared), jax.jit(jax.value_and_grad(chi_squared, (0, 1, 2)))]

    jax.block_until_ready(functions[0](*inputs))
    value, gradients = functions[1](*inputs)
    # JAX's gradient for a complex value is the conjugate of Tenon's.
    error = numpy.max(
        [
            numpy.abs(numpy.conj(theirs) - ours).max() / numpy.abs(ours).max()
            for theirs, ours in zip([value, *gradients], arrays[INPUTS:], strict=True)
        ]
    )

    turns: list[list[tuple[float, float]]] = [[], []]
    for _ in range(arguments.rounds):
        line = [str(PROGRAM), "time", str(arguments.threads), *arguments.sizes]
        own_times = subprocess.check_output(line, text=True).split()
        for function, own, pairs in zip(functions, own_times, turns, strict=True):
            start = time.perf_counter()
            jax.block_until_ready(function(*inputs))
            pairs.append((time.perf_counter() - start, float(own)))
    for name, pairs in zip(["chi2", "chi2 and its gradient"], turns, strict=True):
        peer, tenon = (statistics.median(times) for times in zip(*pairs, strict=True))
        ratio = statistics.median(a / b for a, b in pairs)
        print(f"{name}: JAX {jax.__version__} {peer:.2f} s, Tenon {tenon:.2f} s, ratio {ratio:.2f}")
    print(f"error {error:.1e}")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
