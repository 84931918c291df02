"""Compares Tenon's outputs with those of MXNet 1.9.1.

Run it with Python 3.11; it installs MXNet into a virtual environment of its own. The pretrained
models are read from $TENON_TEST_DATA/mxnet. Every model is also converted to Tenon's own format,
which must give the same outputs and save again to the same bytes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment
from mxnet_operators import Shapes, operator_graphs

PACKAGES = ["mxnet==1.9.1", "numpy<1.24"]
TOLERANCE = 1e-4

# The prefix, the epoch, the input's shape and its range.
PRETRAINED = [
    ("mtcnn-det1", 1, (1, 3, 12, 12), (-1, 1)),
    ("mtcnn-det1", 1, (1, 3, 57, 91), (-1, 1)),
    ("mtcnn-det1", 1, (1, 3, 240, 320), (-1, 1)),
    ("mtcnn-det2", 1, (1, 3, 24, 24), (-1, 1)),
    ("cifar_resnet20_v1", 0, (1, 3, 32, 32), (-2, 2)),
    ("cifar_resnet20_v2", 0, (1, 3, 32, 32), (-2, 2)),
    ("lffd-plate-small", 0, (1, 3, 640, 640), (0, 255)),
]
ZOO = {
    "resnet18_v1": 224,
    "resnet50_v2": 224,
    "mobilenet1.0": 224,
    "mobilenetv2_1.0": 224,
    "densenet121": 224,
    "inceptionv3": 299,
    "squeezenet1.1": 224,
    "alexnet": 224,
    "vgg11_bn": 224,
}


@dataclass
class Case:
    name: str
    symbol: Path
    inputs: dict[str, Any]
    expected: list[Any] = field(default_factory=list)


def forward(symbol: Any, arrays: dict[str, Any]) -> list[Any]:
    import mxnet as mx

    shapes = {name: array.shape for name, array in arrays.items()}
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", **shapes)
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        array[:] = arrays.get(name, 0)
    return [output.asnumpy() for output in executor.forward(is_train=False)]


def pretrained(_: Path) -> Iterator[Case]:
    import mxnet as mx
    import numpy as np

    for name, epoch, shape, (low, high) in PRETRAINED:
        prefix = Path(os.environ["TENON_TEST_DATA"]) / "mxnet" / name
        file = Path(f"{prefix}-symbol.json")
        # MXNet would insist on the batch size that a model was trained with.
        text = file.read_text().replace('"__shape__"', '"__trained_shape__"')
        stored = mx.nd.load(f"{prefix}-{epoch:04}.params")
        symbol = mx.sym.load_json(text)
        weights = {key[4:]: array for key, array in stored.items()}
        weights = {key: weights[key] for key in symbol.list_inputs() if key in weights}
        inputs = {"data": np.random.uniform(low, high, shape).astype("float32")}
        yield Case(f"{name} {shape}", file, inputs, forward(symbol, weights | inputs))


def exported(name: str, net: Any, shape: tuple[int, ...], folder: Path) -> Case:
    import mxnet as mx

    net.initialize(mx.init.Xavier(magnitude=6))
    net.hybridize()
    net(mx.nd.random.normal(shape=shape))
    # Untouched statistics and biases would hide a mistake in any of them.
    for key, parameter in net.collect_params().items():
        if len(parameter.shape) == 1:
            low, high = (0.7, 1.3) if key.endswith(("gamma", "var")) else (-0.2, 0.2)
            parameter.set_data(mx.nd.random.uniform(low, high, parameter.shape))
    data = mx.nd.random.normal(shape=shape)
    expected = net(data).asnumpy()
    net.export(str(folder / "net"))
    return Case(name, folder / "net-symbol.json", {"data": data.asnumpy()}, [expected])


def gluon(folder: Path) -> Iterator[Case]:
    import mxnet as mx

    for name, size in ZOO.items():
        yield exported(name, mx.gluon.model_zoo.vision.get_model(name), (1, 3, size, size), folder)
    rnn = mx.gluon.rnn
    for name, layer in {
        "LSTM, 2 layers": rnn.LSTM(64, 2, input_size=20),
        "LSTM, 2 layers, bidirectional": rnn.LSTM(32, 2, "NTC", bidirectional=True, input_size=20),
        "GRU, 3 layers, bidirectional": rnn.GRU(32, 3, bidirectional=True, input_size=20),
        "RNN": rnn.RNN(16, input_size=20),
    }.items():
        net = mx.gluon.nn.HybridSequential()
        net.add(layer, mx.gluon.nn.Dense(10, flatten=False))
        yield exported(name, net, (35, 4, 20), folder)


def single(name: str, symbol: Any, shapes: Shapes, folder: Path) -> Case:
    """The variables in `shapes` are inputs, and the others are weights."""
    import mxnet as mx
    import numpy as np

    arguments, _, states = symbol.infer_shape(**shapes)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    arrays = {
        key: np.random.normal(size=shape).astype("float32")
        for key, shape in zip(names, arguments + states, strict=True)
    }
    arrays |= {key: abs(array) for key, array in arrays.items() if key.endswith("_var")}
    symbol.save(str(folder / "op-symbol.json"))
    weights = {f"arg:{key}": mx.nd.array(arrays[key]) for key in arrays if key not in shapes}
    mx.nd.save(str(folder / "op-0000.params"), weights)
    inputs = {key: arrays[key] for key in shapes}
    return Case(name, folder / "op-symbol.json", inputs, forward(symbol, arrays))


def operators(folder: Path) -> Iterator[Case]:
    for symbol, shapes in operator_graphs():
        last = json.loads(symbol.tojson())["nodes"][-1]
        yield single(f"{last['op']} {last.get('attrs', '')}", symbol, shapes, folder)


def difference(case: Case, program: Path, folder: Path) -> float:
    """The worst error among the outputs, each relative to its largest element."""
    import numpy as np

    def tenon(*arguments: str | Path) -> None:
        subprocess.run([program, *arguments], check=True, capture_output=True, cwd=folder)

    def run(model: str | Path) -> list[Any]:
        tenon("run", model, *(f"{name}={name}.npy" for name in case.inputs))
        return [np.load(folder / f"output_{i}.npy") for i in range(len(case.expected))]

    for name, array in case.inputs.items():
        np.save(folder / f"{name}.npy", array)
    outputs = run(case.symbol)
    tenon("convert", case.symbol, "first.json")
    tenon("convert", "first.json", "second.json")
    for suffix in ("json", "params"):
        if (folder / f"first.{suffix}").read_bytes() != (folder / f"second.{suffix}").read_bytes():
            raise ValueError(f"saving again changes the .{suffix}")
    if not all(map(np.array_equal, outputs, run("second.json"))):
        raise ValueError("the saved graph gives other outputs")

    errors = []
    for got, wanted in zip(outputs, case.expected, strict=True):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(f"{got.dtype}{got.shape} is not {wanted.dtype}{wanted.shape}")
        gap = np.abs(got.astype("float64") - wanted).max()
        errors.append(0 if gap == 0 else gap / np.abs(wanted).max())
    return float(np.max(errors))


def main() -> int:
    groups = {"pretrained": pretrained, "gluon": gluon, "operators": operators}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=groups)
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    options = parser.parse_args()
    if options.only in (None, "pretrained") and "TENON_TEST_DATA" not in os.environ:
        parser.error("the pretrained models need TENON_TEST_DATA")
    enter_environment("mxnet", PACKAGES)
    # MXNet's plain kernels are the reference. With oneDNN it refuses some attributes, and its
    # fused graphs of two of the pretrained models disagree with those kernels.
    os.environ.update(
        MXNET_MKLDNN_ENABLED="0",
        MXNET_USE_MKLDNN_RNN="0",
        MXNET_SUBGRAPH_BACKEND="NONE",
        MXNET_STORAGE_FALLBACK_LOG_VERBOSE="0",
    )
    warnings.simplefilter("ignore")
    import mxnet as mx
    import numpy as np

    failures = 0
    for group in [options.only] if options.only else groups:
        mx.random.seed(0)
        np.random.seed(0)
        with tempfile.TemporaryDirectory() as folder:
            for case in groups[group](Path(folder)):
                try:
                    error = difference(case, options.tenon.resolve(), Path(folder))
                    agrees, note = error <= TOLERANCE, f"{error:.1e}"
                except subprocess.CalledProcessError as refusal:
                    agrees, note = False, refusal.stderr.decode().strip()
                except ValueError as mismatch:
                    agrees, note = False, str(mismatch)
                failures += not agrees
                print(f"{'ok' if agrees else 'FAILED':6} {note}  {case.name}", flush=True)
    print(f"{failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
