#!/usr/bin/env python3
"""Prints the peak resident memory of Tenon and of ONNX Runtime on each benchmark model.

Run it with any Python 3.11, after `ninja -C build tenon`. Each engine loads the model and does the
work in a fresh process. All of Tenon's process counts, but only what ONNX Runtime adds to that of a
Python which has imported it and read the inputs.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import onnxruntime_turn
import open_workloads
import workloads
from environment import ROOT, enter_environment
from open_sizes import command_line, print_heading, print_row
from open_workloads import Generation, Series


def once(name: str) -> Series:
    workload = workloads.find(name)
    return Series(workload.file, open_workloads.save(f"{name}_once", [workload.feed]))


def kokoro() -> Series:
    import huggingface_hub
    import numpy

    model = huggingface_hub.hf_hub_download(
        "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"
    )
    feed = {
        "input_ids": numpy.random.default_rng(0).integers(40, 150, (1, 24)),
        "style": workloads.normal(1, 256) / 10,
        "speed": numpy.ones(1, numpy.float32),
    }
    return Series(Path(model), open_workloads.save("kokoro", [feed]))


WORK: dict[str, Callable[[], Series | Generation]] = {
    **{
        name: partial(once, name)
        for name in workloads.HEADLINE | workloads.SYNTHETIC | workloads.OTHERS
    },
    **{f"{name}_open": work for name, work in open_workloads.WORKLOADS.items()},
    "kokoro_open": kokoro,
}


def peak_mb(*command: str | Path) -> float:
    return float(json.loads(subprocess.check_output(command))["peak_bytes"]) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORK), help=", ".join(WORK))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in WORK]:
        parser.error(f"no workload is called {unknown[0]}")
    enter_environment()

    print_heading("Workload", "File, MB", "ONNX Runtime, MB", "Tenon, MB")
    for name in arguments.names:
        work = WORK[name]()
        line = command_line(work, arguments.threads)
        theirs = peak_mb(sys.executable, onnxruntime_turn.__file__, *line)
        ours = peak_mb(arguments.build / "tenon", *line, "--json")
        print_row(name, *(f"{mb:.0f}" for mb in (work.model.stat().st_size / 1e6, theirs, ours)))


if __name__ == "__main__":
    main()
