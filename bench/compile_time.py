#!/usr/bin/env python3
"""Times compiling a user's file with one new operator against merely including xtensor."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 5


def seconds(source: Path, level: str) -> float:
    compiler = [os.environ.get("CXX", "g++"), "-std=c++20", level, f"-I{ROOT / 'include'}"]
    start = time.perf_counter()
    subprocess.run([*compiler, "-c", source, "-o", os.devnull], check=True)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        yardstick = Path(folder) / "xarray.cpp"
        yardstick.write_text("#include <xtensor/xarray.hpp>\n")
        quickstart = ROOT / "docs" / "examples" / "quickstart.cpp"
        for level in ["-O0", "-O2"]:
            pairs = [(seconds(quickstart, level), seconds(yardstick, level)) for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
            ratio = statistics.median(a / b for a, b in pairs)
            print(f"{level}: quickstart {ours:.2f} s, xarray.hpp {theirs:.2f} s, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
