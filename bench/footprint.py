"""Prints the time that a fresh process takes to load a model and run it once, and its peak memory.

usage: footprint.py tenon COMMAND...
       footprint.py onnxruntime MODEL THREADS NAME=FILE...
"""

import json
import math
import resource
import subprocess
import sys
import time
from pathlib import Path


def tenon(command: list[str]) -> tuple[float, float]:
    """All of the process counts, even what it has before it loads."""
    report = json.loads(subprocess.check_output(command))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    # `generate` reports no first run.
    return report["load_ms"] + report.get("first_run_ms", math.nan), peak


def own_kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def peer(model: str, threads: str, *inputs: str) -> tuple[float, float]:
    import numpy
    import onnxruntime

    feed = {name: numpy.load(file) for name, file in (each.rsplit("=", 1) for each in inputs)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    options.log_severity_level = 3
    before = own_kilobytes("VmRSS")
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    session.run(None, feed)
    return 1e3 * (time.perf_counter() - start), own_kilobytes("VmHWM") - before


if __name__ == "__main__":
    milliseconds, kilobytes = tenon(sys.argv[2:]) if sys.argv[1] == "tenon" else peer(*sys.argv[2:])
    print(json.dumps({"ms": milliseconds, "mb": kilobytes * 1024 / 1e6}))
