#!/usr/bin/env python3
"""Times Tenon against ONNX Runtime and OpenVINO, and prints the tables of docs/performance.md.

Run it with any Python 3.11, after `ninja -C build tenon bench/libcall_loop.so`. It installs the
current peers from PyPI into a virtual environment of its own, exports the models, checks that the
engines agree, and then times them in turns. The models of $TENON_TEST_DATA/onnx-models join in.
"""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import workloads
from engines import Engine, OnnxRuntime, OnnxRuntimeInC, OpenVino, Tenon
from environment import ROOT, enter_environment

TOLERANCE = 3e-4
# ONNX Runtime is itself no more exact on these. On the first, its levels of optimisation differ by
# 2e-4. The second gives a probability of 2e-4, where its sigmoid errs by 1e-7.
INEXACT = {"ocr_detector": 1e-3, "wake_hey_marvin": 1e-3}


@dataclass
class Result:
    name: str
    threads: int
    error: float
    # By engine, a median for each turn.
    times: dict[str, list[float]] = field(default_factory=dict)
    # By engine, from fresh processes.
    footprints: dict[str, list[dict[str, float]]] = field(default_factory=dict)

    def ratios(self, peer: str) -> list[float]:
        return [a / b for a, b in zip(self.times[peer], self.times["tenon"], strict=True)]

    def ratio(self, peer: str = "onnxruntime") -> float:
        return statistics.median(self.ratios(peer))

    def speed_row(self) -> str:
        theirs, ours = (statistics.median(self.times[each]) for each in ["onnxruntime", "tenon"])
        turns = self.ratios("onnxruntime")
        openvino = f"{self.ratio('openvino'):.2f}" if "openvino" in self.times else ""
        return (
            f"| {self.name} | {self.threads} | {theirs:.4g} | {ours:.4g} | {self.ratio():.2f} "
            f"| {min(turns):.2f} to {max(turns):.2f} | {openvino} | {self.error:.0e} |"
        )

    def footprint_row(self) -> str:
        cells = [
            f"{statistics.median(each['ms'] for each in self.footprints[engine]):.0f}"
            for engine in ["onnxruntime", "tenon"]
        ]
        return f"| {self.name} | {' | '.join(cells)} |"


def measure(name: str, threads: int, arguments: argparse.Namespace, folder: Path) -> Result:
    import numpy

    workload = workloads.find(name)
    flags = [f"--threads={threads}", *([f"--isa={arguments.isa}"] if arguments.isa else [])]
    tenon = Tenon(arguments.build / "tenon", workload, folder, flags)
    peer = OnnxRuntime(workload, threads)
    pairs = zip(tenon.run(), peer.run(), strict=True)
    error = numpy.max([numpy.abs(x - y).max() / numpy.abs(y).max() for x, y in pairs])
    result = Result(name, threads, float(error))

    estimate = peer.median_ms(1)
    engines: dict[str, Engine] = {"onnxruntime": peer, "tenon": tenon}
    if estimate < 1:
        engines["onnxruntime"] = OnnxRuntimeInC(peer, arguments.build / "bench/libcall_loop.so")
    if name in workloads.HEADLINE:
        engines["openvino"] = OpenVino(workload, threads)
    runs = max(3, round(arguments.turn_ms / estimate))
    for _ in range(arguments.turns):
        for key, engine in engines.items():
            result.times.setdefault(key, []).append(engine.median_ms(runs))
    for _ in range(3 if threads == arguments.threads[0] else 0):
        result.footprints.setdefault("onnxruntime", []).append(peer.footprint(folder))
        result.footprints.setdefault("tenon", []).append(tenon.footprint())
    return result


def draw(results: list[Result], file: Path) -> None:
    import matplotlib
    import matplotlib.pyplot as plot

    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tenon"}
    names = list(dict.fromkeys(each.name for each in results))
    counts = sorted({each.threads for each in results})
    figure, axes = plot.subplots(figsize=(7, 0.35 * len(names) + 1), layout="constrained")
    height = 0.8 / len(counts)
    for i, threads in enumerate(counts):
        own = [each for each in results if each.threads == threads]
        rows = [names.index(each.name) + (i + 0.5) * height - 0.4 for each in own]
        gains = [each.ratio() - 1 for each in own]
        bars = axes.barh(rows, gains, height, left=1, label=f"{threads} thread(s)")
        axes.bar_label(bars, [f"{each.ratio():.2f}" for each in own], padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(0.5, 2 * max(each.ratio() for each in results))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel("Speed over ONNX Runtime. A bar to the left is a loss.")
    axes.legend()
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def summarise(results: list[Result]) -> None:
    for threads in sorted({each.threads for each in results}):
        others = [r for r in results if r.threads == threads and r.name in workloads.OTHERS]
        if others:
            mean = statistics.geometric_mean(min(each.ratio(), 2) for each in others)
            print(f"\nOn {threads} thread(s), the last {len(others)} average {mean:.2f}.")
    print("\n| Workload | ONNX Runtime, ms | Tenon, ms |")
    print("|---|---|---|")
    print("\n".join(each.footprint_row() for each in results if each.footprints))


def main() -> int:
    everything = [*workloads.HEADLINE, *workloads.SYNTHETIC, *workloads.OTHERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=everything, help="or any of torchvision's")
    parser.add_argument("--real", action="store_true", help="the files that packages ship instead")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=5, help="that each engine takes")
    parser.add_argument("--turn-ms", type=float, default=300, help="of ONNX Runtime's time")
    parser.add_argument("--isa", help="for Tenon alone")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    arguments = parser.parse_args()
    if not (arguments.build / "bench/libcall_loop.so").exists():
        parser.error(f"first run: ninja -C {arguments.build} tenon bench/libcall_loop.so")
    enter_environment()

    import onnxruntime
    import openvino

    print(f"ONNX Runtime {onnxruntime.__version__}, OpenVINO {openvino.__version__}\n")
    print(
        "| Workload | Threads | ONNX Runtime, ms | Tenon, ms | Speed ratio | Range of turns ",
        end="",
    )
    print("| To OpenVINO | Error |\n|---|---|---|---|---|---|---|---|")
    results = []
    for name in workloads.REAL if arguments.real else arguments.names:
        for threads in arguments.threads:
            with tempfile.TemporaryDirectory() as folder:
                results.append(measure(name, threads, arguments, Path(folder)))
            print(results[-1].speed_row(), flush=True)
    summarise(results)
    if arguments.chart:
        draw(results, arguments.chart)
    if all(each.error <= INEXACT.get(each.name, TOLERANCE) for each in results):
        return 0
    print(f"Outputs differ by more than {TOLERANCE} of the largest.", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
