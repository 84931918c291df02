"""Exports the pretrained MXNet models in TENON_TEST_DATA, and runs them in ONNX Runtime."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import ROOT, enter_environment
from mxnet_models import PRETRAINED, TOLERANCE


def tenon(*arguments: str | Path) -> None:
    subprocess.run([ROOT / "build" / "tenon", *arguments], check=True, stdout=subprocess.DEVNULL)


def main() -> int:
    enter_environment()

    import numpy
    import onnx
    import onnxruntime

    errors = []
    for name, _, shape, (low, high) in PRETRAINED:
        symbol = Path(os.environ["TENON_TEST_DATA"]) / "mxnet" / f"{name}-symbol.json"
        data = numpy.random.default_rng(0).uniform(low, high, shape).astype("float32")
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            numpy.save(folder / "data.npy", data)
            tenon("run", symbol, folder / "data.npy", "--out", folder)
            tenon("convert", symbol, folder / "model.onnx")
            onnx.checker.check_model(folder / "model.onnx", full_check=True)
            outputs = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"data": data})
            own = [numpy.load(folder / f"output_{i}.npy") for i in range(len(outputs))]
        pairs = zip(outputs, own, strict=True)
        errors.append(numpy.max([numpy.abs(a - b).max() / numpy.abs(b).max() for a, b in pairs]))
        print(f"| {name} {shape} | {errors[-1]:.1e} |", flush=True)
    return 0 if numpy.max(errors) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
