#!/usr/bin/env python3
"""Times int8 models in Tenon, against ONNX Runtime and against the same models in f32.

Run it with any Python 3.11, after `ninja -C build tenon`. MiniLM is the published file with dynamic
quantisation. It runs once on each of 60 lengths in a fresh process, so first calls count. The image
models are torchvision's, in the QDQ form that ONNX Runtime's quantiser writes, per channel.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import onnxruntime_turn
import open_workloads
import pretrained
import workloads
from engines import OnnxRuntime, Tenon
from environment import ROOT, enter_environment
from open_sizes import command_line, print_heading, print_row
from open_workloads import Series
from workloads import Workload

NAMES = ["minilm", "resnet50", "mobilenet_v2"]
RUNS = 20

# ONNX Runtime in int8, Tenon in int8, and Tenon in f32. Each takes a turn, and gives milliseconds.
Turns = list[Callable[[], float]]


def in_qdq(original: Workload) -> Workload:
    from onnxruntime import quantization

    class Images:
        def __init__(self) -> None:
            self.feeds = iter([original.feed])

        def get_next(self) -> Any:
            return next(self.feeds, None)

    file = original.file.with_suffix(".qdq.onnx")
    if not file.exists():
        # On x86, ONNX Runtime is much faster with unsigned activations than with signed ones.
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            original.file, file, Images(), per_channel=True, activation_type=unsigned
        )
    return Workload(file, original.feed)


def difference(ours: Tenon, theirs: OnnxRuntime) -> float:
    """Relative to the largest output."""
    x, y = ours.run()[0], theirs.run()[0]
    return float(abs(x - y).max() / abs(y).max())


def total_ms(line: list[str]) -> float:
    return float(json.loads(subprocess.check_output(line))["total_ms"])


def prepare(
    name: str, threads: int, arguments: argparse.Namespace, folder: Path
) -> tuple[Turns, float]:
    """Also returns how far the int8 results of the two engines differ."""
    tenon = arguments.build.resolve() / "tenon"
    isa = [f"--isa={arguments.isa}"] if arguments.isa else []
    flags = [f"--threads={threads}", *isa]
    if name != "minilm":
        original = workloads.vision(name)
        work = in_qdq(original)
        theirs, ours = OnnxRuntime(work, threads), Tenon(tenon, work, folder, flags)
        engines: list[Any] = [theirs, ours, Tenon(tenon, original, folder, flags)]
        return [partial(each.median_ms, RUNS) for each in engines], difference(ours, theirs)

    floats = open_workloads.minilm()
    series = Series(pretrained.export("minilm_int8", "dynamo"), floats.inputs)
    lines = [
        [sys.executable, onnxruntime_turn.__file__, *command_line(series, threads)],
        *([str(tenon), *command_line(each, threads), *isa, "--json"] for each in (series, floats)),
    ]
    work = Workload(series.model, onnxruntime_turn.read_feed(series.inputs[0]))
    error = difference(Tenon(tenon, work, folder, flags), OnnxRuntime(work, threads))
    return [partial(total_ms, line) for line in lines], error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="or any of torchvision's")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=5, help="that each engine takes")
    parser.add_argument("--isa", help="for Tenon alone")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    if not (arguments.build / "tenon").exists():
        parser.error(f"first run: ninja -C {arguments.build} tenon")
    enter_environment()

    import onnxruntime

    print(f"ONNX Runtime {onnxruntime.__version__}\n")
    print_heading(
        *("Model", "Threads", "ONNX Runtime, ms", "Tenon, ms", "Tenon in f32, ms"),
        *("Speed over ONNX Runtime", "Over f32", "Difference"),
    )
    for name in arguments.names:
        for threads in arguments.threads:
            with tempfile.TemporaryDirectory() as folder:
                turns, error = prepare(name, threads, arguments, Path(folder))
                rounds = [[turn() for turn in turns] for _ in range(arguments.turns)]
            times = [statistics.median(own) for own in zip(*rounds, strict=True)]
            ratios = [statistics.median(each[i] / each[1] for each in rounds) for i in (0, 2)]
            print_row(
                name,
                threads,
                *(f"{time:.3g}" for time in times),
                *(f"{ratio:.2f}" for ratio in ratios),
                f"{error:.0e}",
            )
    return 0


if __name__ == "__main__":
    sys.exit(main())
