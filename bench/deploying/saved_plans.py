#!/usr/bin/env python3
"""Times a fresh process from a saved plan to its first result, beside a warm run.

Run it with any Python 3.11, after `ninja -C build tenon`. The file is in the page cache. A start is
all from opening the file to the end of the first run, checking its checksum included.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import decoders
import workloads
from environment import CACHE, ROOT, enter_environment
from open_sizes import print_heading, print_row


def start_and_warm_ms(
    tenon: Path, file: Path, generates: bool, threads: int
) -> tuple[float, float]:
    # A prompt of one token is the same work as a step.
    work = ["generate", "--ids=1", "--tokens=5"] if generates else ["bench", "--runs=3"]
    line = [str(tenon), *work, str(file), f"--threads={threads}", "--json"]
    report = json.loads(subprocess.check_output(line))
    if generates:
        return report["load_ms"] + 1e3 / report["prompt_tokens_per_s"], report["last_token_ms"]
    return report["load_ms"] + report["first_run_ms"], report["median_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    enter_environment()
    tenon = arguments.build / "tenon"

    print_heading(
        "Model",
        "Plan, MB",
        "Threads",
        "From the plan, ms",
        "Warm run, ms",
        "More than warm, ms",
    )
    models = {"ResNet-50": workloads.find("resnet50").file, "SmolLM2": decoders.smollm2()}
    for name, model in models.items():
        generates = name == "SmolLM2"
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            plan = Path(folder, "model.plan")
            subprocess.check_call([tenon, "convert", model, plan])
            for threads in arguments.threads:
                turns = [
                    start_and_warm_ms(tenon, plan, generates, threads)
                    for _ in range(arguments.turns)
                ]
                columns = zip(*((start, warm, start - warm) for start, warm in turns), strict=True)
                print_row(
                    name,
                    f"{plan.stat().st_size / 1e6:.0f}",
                    threads,
                    *(f"{statistics.median(column):.1f}" for column in columns),
                )


if __name__ == "__main__":
    main()
