#!/usr/bin/env python3
"""Prints models as C++, builds them, and times them beside the runtime on one thread.

usage: printed.py [--isa avx512|avx2]... ['MODEL [OPTION...]']...

Without models it takes those of TENON_TEST_DATA. The options are those of `tenon convert`.
"""

import argparse
import json
import os
import re
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TENON = os.environ.get("TENON_PROGRAM", str(HERE.parents[1] / "build/tenon"))
COMPILER = [*shlex.split(os.environ.get("CXX", "g++")), "-std=c++17", "-O2"]
FLAGS = {"avx512": "-march=x86-64-v4", "avx2": "-march=x86-64-v3"}
MODELS = {
    "amp_wavenet": "--stream time --block 64",
    "mnist_8": "",
    "silero_vad_16k": "--shape input=1,576 --shape state=2,1,128",
    "ultraface_rfb_320": "",
    "yunet_n_320": "",
}
# In a block of 64 samples.
OPERATIONS = {"amp_wavenet": 26_600 * 64}
TURNS = 3
SECONDS = 0.2


def build(folder: Path, isa: str) -> float:
    """Returns the processor seconds that the model's own source took."""
    compiler = [*COMPILER, FLAGS[isa]]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*compiler, "-c", "model.cpp"], cwd=folder, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    link = ["-I.", str(HERE / "timer.cpp"), "model.o", "-o", "timer"]
    subprocess.run([*compiler, *link], cwd=folder, check=True)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report_of(command: list[str]) -> dict[str, float]:
    report: dict[str, float] = json.loads(subprocess.check_output(command))
    return report


def measure(arguments: list[str], isa: str, folder: Path) -> list[str]:
    model = Path(arguments[0])
    name = model.parent.name if model.stem == "model" else model.stem
    subprocess.run([TENON, "convert", model, folder / "model.cpp", *arguments[1:]], check=True)
    seconds = build(folder, isa)
    header = (folder / "model.hpp").read_text()
    counts = re.findall(r"size_of_\w+ = (\d+)", header) + re.findall(r" block = (\d+)", header)

    printed, runtime = [], []
    for _ in range(TURNS):
        printed.append(report_of([str(folder / "timer"), str(SECONDS), *counts]))
        runs = max(3, round(SECONDS * 1e3 / printed[-1]["median_ms"]))
        options = ["--threads", "1", "--isa", isa, "--runs", str(runs), "--json"]
        runtime.append(report_of([TENON, "bench", *arguments, *options]))

    def median(reports: list[dict[str, float]], key: str) -> float:
        return statistics.median(each[key] for each in reports)

    ours, theirs = median(printed, "median_ms"), median(runtime, "median_ms")
    share = ""
    if name in OPERATIONS:
        peak = median(printed, "peak_gflops")
        share = f"{OPERATIONS[name] / ours / 1e6 / peak:.0%} of {peak:.0f} GFLOP/s"
    first = median(printed, "first_ms")
    size = (folder / "timer").stat().st_size
    figures = [f"{ours:.3g}", f"{theirs / ours:.2f}", f"{first:.3g}", f"{seconds:.1f}"]
    return [name, isa, *figures, f"{size / 1e3:,.0f}", share]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--isa", action="append", choices=list(FLAGS))
    parser.add_argument("models", nargs="*")
    options = parser.parse_args()
    models = [shlex.split(each) for each in options.models]
    if not models:
        data = os.environ.get("TENON_TEST_DATA") or sys.exit("Name a model, or set TENON_TEST_DATA")
        for name, more in MODELS.items():
            models.append([f"{data}/onnx-models/{name}/model.onnx", *more.split()])
    has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text()

    print("| Model | Set | Run, ms | Over the runtime | First run, ms | Build, s | kB | Peak |")
    print("|---" * 8 + "|")
    for arguments in models:
        for isa in options.isa or (list(FLAGS) if has_avx512 else ["avx2"]):
            with tempfile.TemporaryDirectory() as folder:
                print("|", " | ".join(measure(arguments, isa, Path(folder))), "|", flush=True)


if __name__ == "__main__":
    main()
