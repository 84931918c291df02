"""Compares `tenon run` with ONNX Runtime on pretrained models from Hugging Face.

It installs the current peers from PyPI into a virtual environment,
downloads the models, exports each with both of PyTorch's exporters, and runs it at three sizes.
The error is the largest difference in an output, divided by that output's largest element.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment
from pretrained import MODELS, Feed, Model, export

TOLERANCE = 1e-4


def error_of(tenon: Path, file: Path, feed: Feed, expected: list[Any]) -> float:
    import numpy

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, array in feed.items():
            numpy.save(folder / f"{key}.npy", array)
        inputs = [f"{key}={folder / key}.npy" for key in feed]
        line: list[str | Path] = [tenon, "run", file, *inputs, "--out", folder]
        if subprocess.run(line, stdout=subprocess.DEVNULL, check=False).returncode != 0:
            return math.inf
        pairs = [(numpy.load(folder / f"output_{i}.npy"), y) for i, y in enumerate(expected)]
    if any(x.shape != y.shape for x, y in pairs):
        return math.inf
    return float(numpy.max([numpy.abs(x - y).max() / numpy.abs(y).max() for x, y in pairs]))


def compare(model: Model, exporter: str, file: Path, tenon: Path) -> bool:
    """Prints a row of the table for each size, and returns whether the outputs agree."""
    import numpy
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    agreed = True
    for sizes in model.sizes:
        feeds = [model.feed(sizes, seed) for seed in range(model.draws)]
        errors = [error_of(tenon, file, feed, session.run(None, feed)) for feed in feeds]
        error = float(numpy.median(errors))
        label = ", ".join(f"{dim} {size}" for dim, size in sizes.items())
        print(f"| {model.repository} | {exporter} | {label} | {error:.1e} |", flush=True)
        agreed &= error <= TOLERANCE
    return agreed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"of {', '.join(MODELS)}")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    if not arguments.tenon.exists():
        parser.error(f"{arguments.tenon} is missing; make it with ./run build")
    enter_environment()

    import onnxruntime

    files = [
        (MODELS[name], exporter, export(name, exporter))
        for name in arguments.models
        for exporter in (
            ["torchscript", "dynamo"] if MODELS[name].load else [MODELS[name].published]
        )
    ]
    print(
        f"| Model | Exporter or file | Sizes | Error against ONNX Runtime {onnxruntime.__version__} |"
    )
    print("|---|---|---|---|")
    agreed = [compare(model, exporter, file, arguments.tenon) for model, exporter, file in files]
    if not all(agreed):
        print(f"Outputs differ by more than {TOLERANCE} of the largest.", file=sys.stderr)
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
