#!/usr/bin/env python3
"""Times FFTs in single precision against scipy.fft, in turns, and checks that their results agree."""

import argparse
import json
import statistics
import struct
import subprocess
import sys
import tempfile
import zlib
from functools import partial
from pathlib import Path

from engines import Tenon, median_ms
from environment import ROOT, enter_environment
from workloads import Workload, normal

# The shape of the input, and the axes that are transformed.
CASES = [((256, 1000), [1]), ((256, 4096), [1]), ((256, 1009), [1]), ((512, 512), [0, 1])]
TOLERANCE = 1e-5


def save_transform(
    file: Path, op: str, dtype: str, shape: tuple[int, ...], axes: list[int]
) -> None:
    nodes = [
        {
            "op": "null",
            "leaf": "Input",
            "name": "x",
            "inputs": [],
            "outputs": [{"dtype": dtype, "shape": shape}],
        },
        {
            "op": op,
            "name": "y",
            "attrs": {"axes": str(axes)},
            "inputs": [[0, 0, 0]],
            "outputs": [{}],
        },
    ]
    graph = {"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]], "head_names": ["y"]}
    no_arrays = struct.pack("<4Q", 0x112, 0, 0, 0)
    file.with_suffix(".params").write_bytes(no_arrays)
    file.write_text(
        json.dumps({"tenon_version": 1, "params_crc32": zlib.crc32(no_arrays), **graph})
    )


def compare(
    op: str, shape: tuple[int, ...], axes: list[int], threads: int, options: argparse.Namespace
) -> bool:
    import scipy.fft

    is_real = op == "RFFT"
    x = normal(*shape) if is_real else normal(*shape) + 1j * normal(*shape, seed=1)
    peer = partial(scipy.fft.rfftn if is_real else scipy.fft.fftn, x, axes=axes, workers=threads)
    with tempfile.TemporaryDirectory() as name:
        file = Path(name) / "transform.json"
        save_transform(file, op, "f32" if is_real else "c64", shape, axes)
        tenon = Tenon(
            options.program, Workload(file, {"x": x}), Path(name), [f"--threads={threads}"]
        )
        error = abs(tenon.run()[0] - peer()).max() / abs(peer()).max()
        turns = [
            (
                median_ms(peer, options.runs),
                json.loads(subprocess.check_output(tenon.bench_line(options.runs))),
            )
            for _ in range(options.rounds)
        ]
    theirs = statistics.median(time for time, _ in turns)
    ours, first = (
        statistics.median(own[key] for _, own in turns) for key in ["median_ms", "first_run_ms"]
    )
    ratio = statistics.median(time / own["median_ms"] for time, own in turns)
    print(
        f"{op} of {shape} along {axes}, threads {threads}: SciPy {theirs:.2f} ms, "
        f"Tenon {ours:.2f} ms (first run {first:.2f}), ratio {ratio:.2f}, error {error:.0e}"
    )
    return bool(error <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "tenon")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    enter_environment(packages=["scipy"], upgrade=False)
    agreements = [
        compare(op, shape, axes, threads, options)
        for op in ["FFT", "RFFT"]
        for shape, axes in CASES
        for threads in options.threads
    ]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
