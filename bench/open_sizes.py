#!/usr/bin/env python3
"""Times Tenon against ONNX Runtime on work whose sizes vary, and prints a Markdown table.

Run it with any Python 3.11, after `ninja -C build tenon` and
`apt install espeak-ng pocketsphinx-testdata`. It installs the current peers from PyPI into a
virtual environment of its own, and downloads or exports the models. The engines then take turns,
each in a fresh process with no warm-up, so first calls count. Loading is timed apart.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime_turn
from environment import ROOT, enter_environment
from open_workloads import WORKLOADS, Generation, Series
from peers import TOLERANCE

# The JSON that a turn prints.
Report = dict[str, Any]

COLUMNS = [
    "Workload",
    "Threads",
    "ONNX Runtime, ms",
    "Tenon, ms",
    "Speed ratio",
    "Range of turns",
    "ONNX Runtime's load, ms",
    "Tenon's load, ms",
    "Plans",
    "Difference",
]


@dataclass
class Agreement:
    holds: bool
    summary: str


def command_line(work: Series | Generation, threads: int) -> list[str]:
    """Both engines take the same arguments."""
    if isinstance(work, Series):
        return ["bench", str(work.model), "--each", *map(str, work.inputs), f"--threads={threads}"]
    line = ["generate", str(work.model)]
    if work.encoder:
        line += [*map(str, work.encoder.inputs), f"--encoder={work.encoder.model}"]
    if work.stop is not None:
        line.append(f"--stop={work.stop}")
    ids = ",".join(map(str, work.prompt))
    return [*line, f"--ids={ids}", f"--tokens={work.tokens}", f"--threads={threads}"]


def compare_outputs(work: Series, tenon: Path, threads: int) -> Agreement:
    """On the smallest, the median and the largest input, relative to the largest output."""
    import numpy

    by_size = sorted(work.inputs, key=lambda file: file.stat().st_size)
    session = onnxruntime_turn.load(work.model, threads)
    errors = []
    for file in {by_size[0], by_size[len(by_size) // 2], by_size[-1]}:
        with tempfile.TemporaryDirectory() as folder:
            options = [f"--out={folder}", f"--threads={threads}"]
            subprocess.check_output([tenon, "run", work.model, file, *options])
            for i, theirs in enumerate(session.run(None, onnxruntime_turn.read_feed(file))):
                ours = numpy.load(Path(folder, f"output_{i}.npy"))
                if ours.shape != theirs.shape:
                    return Agreement(False, f"shape {ours.shape}, not {theirs.shape}")
                errors.append(numpy.abs(ours - theirs).max() / numpy.abs(theirs).max())
    error = numpy.max(errors)
    return Agreement(bool(error <= TOLERANCE), f"{error:.0e}")


def compare_tokens(work: Generation, reports: list[Report]) -> Agreement:
    """The token that stops a generation is no part of its text."""
    first, *others = ([i for i in report["ids"] if i != work.stop] for report in reports)
    if all(ids == first for ids in others):
        return Agreement(True, f"none in {len(first)} tokens")
    return Agreement(False, "other tokens")


def figures(name: str, work: Series | Generation) -> dict[str, Callable[[Report], float]]:
    """By the title of a row, how to find its milliseconds."""
    if isinstance(work, Generation) and not work.encoder:
        rows: dict[str, Callable[[Report], float]] = {
            f"{name}, prompt": lambda report: (
                1e3 * len(work.prompt) / report["prompt_tokens_per_s"]
            ),
            f"{name}, each token": lambda report: 1e3 / report["tokens_per_s"],
        }
        return rows
    return {name: lambda report: report["total_ms"]}


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def median_of(reports: list[Report], figure: Callable[[Report], float]) -> str:
    value = statistics.median(map(figure, reports))
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def measure(name: str, work: Series | Generation, threads: int, tenon: Path, turns: int) -> bool:
    """Prints the rows of times. Returns whether the engines agree."""
    line = command_line(work, threads)
    their_line = [sys.executable, onnxruntime_turn.__file__, *line]
    our_line = [str(tenon), *line, "--json"]
    theirs: list[Report] = []
    ours: list[Report] = []
    for _ in range(turns):
        theirs.append(json.loads(subprocess.check_output(their_line)))
        ours.append(json.loads(subprocess.check_output(our_line)))
    if isinstance(work, Series):
        agreement = compare_outputs(work, tenon, threads)
    else:
        agreement = compare_tokens(work, theirs + ours)

    for title, figure in figures(name, work).items():
        ratios = [figure(a) / figure(b) for a, b in zip(theirs, ours, strict=True)]
        print_row(
            title,
            threads,
            *(median_of(reports, figure) for reports in (theirs, ours)),
            f"{statistics.median(ratios):.2f}",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
            *(median_of(reports, lambda report: report["load_ms"]) for reports in (theirs, ours)),
            max(report["plans"] for report in ours),
            agreement.summary,
        )
    return agreement.holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=3, help="that each engine takes")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    tenon = arguments.build.resolve() / "tenon"
    if unknown := [name for name in arguments.names if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if min(arguments.turns, *arguments.threads) < 1:
        parser.error("--turns and --threads must be at least 1")
    if not tenon.exists():
        parser.error(f"first run: ninja -C {arguments.build} tenon")
    enter_environment()

    import onnxruntime

    works = {name: WORKLOADS[name]() for name in arguments.names}
    print(f"ONNX Runtime {onnxruntime.__version__}\n")
    print_heading(*COLUMNS)
    failures = []
    for name, work in works.items():
        for threads in arguments.threads:
            try:
                agrees = measure(name, work, threads, tenon, arguments.turns)
            except subprocess.CalledProcessError as error:
                failures.append(f"{name}: {error.cmd[0]} ended with status {error.returncode}")
                break
            if not agrees:
                failures.append(f"{name}: the results differ on {threads} thread(s)")
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
