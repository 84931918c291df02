"""Prints how the processor time of `tenon` grows with the size of a model, loading included.

Each model is made at a size and at ten times that size. Linear growth gives a ratio of 10 at most.
The tensors are tiny, so the time is Tenon's own and not its kernels'.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment

WIDTH = 16
MOST_RATIO = 12


class Builder:
    """An ONNX model under construction. Its inputs are all rows of WIDTH floats."""

    def __init__(self) -> None:
        import numpy

        self.random = numpy.random.default_rng(0)
        self.inputs: list[str] = []
        self.nodes: list[Any] = []
        self.weights: list[Any] = []

    def input(self) -> str:
        self.inputs.append(f"x{len(self.inputs)}")
        return self.inputs[-1]

    def constant(self, values: Any) -> str:
        import numpy
        import onnx

        name = f"w{len(self.weights)}"
        self.weights.append(onnx.numpy_helper.from_array(numpy.asarray(values), name))
        return name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, dtype="f") / 100)

    def add_several(self, op: str, inputs: list[str], count: int, **attributes: Any) -> list[str]:
        import onnx

        outputs = [f"n{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(onnx.helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.add_several(op, list(inputs), 1, **attributes)[0]

    def save(self, outputs: list[str], file: Path, rows: int | str) -> None:
        import onnx

        def declared(name: str, shape: list[int | str] | None) -> Any:
            return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        graph = onnx.helper.make_graph(
            self.nodes,
            "growth",
            [declared(name, [rows, WIDTH]) for name in self.inputs],
            [declared(name, None) for name in outputs],
            self.weights,
        )
        opsets = [onnx.helper.make_opsetid("", 18)]
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), file)


def chain(b: Builder, size: int) -> list[str]:
    y = b.input()
    for _ in range(size // 2):
        y = b.add("Tanh", b.add("Add", y, b.weight(WIDTH)))
    return [y]


def residual(b: Builder, size: int) -> list[str]:
    y = b.input()
    for _ in range(size // 4):
        layer = b.add("Add", b.add("MatMul", y, b.weight(WIDTH, WIDTH)), b.weight(WIDTH))
        y = b.add("Add", y, b.add("Relu", layer))
    return [y]


def branches(b: Builder, size: int) -> list[str]:
    x = b.input()
    products = [b.add("MatMul", x, b.weight(WIDTH, WIDTH)) for _ in range(size // 2)]
    return [b.add("Sum", *(b.add("Relu", product) for product in products))]


def nested_concats(b: Builder, size: int) -> list[str]:
    """Each Concat extends the last, so the memory plan embeds each buffer in the next."""
    y = x = b.input()
    for _ in range(size // 2):
        y = b.add("Concat", y, b.add("Mul", x, b.weight(WIDTH)), axis=0)
    return [y]


def convolutions(b: Builder, size: int) -> list[str]:
    """The passes fold each norm into its weights and change layouts. The tensors differ in size."""
    y = b.add("Reshape", b.input(), b.constant([1, 1, 4, 4]))
    channels = 1
    for filters in b.random.integers(1, 9, size // 3):
        y = b.add("Conv", y, b.weight(filters, channels, 1, 1))
        statistics = [b.constant(1 + b.random.random(filters, dtype="f")) for _ in range(4)]
        y = b.add("Tanh", b.add("BatchNormalization", y, *statistics))
        channels = filters
    return [y]


def reshapes(b: Builder, size: int) -> list[str]:
    """Each Reshape computes its shape from the tensor before it, as exporters do."""
    y = b.input()
    for _ in range(size // 4):
        shape = b.add("Concat", b.add("Shape", y, end=1), b.constant([-1]), axis=0)
        y = b.add("Tanh", b.add("Reshape", y, shape))
    return [y]


def similar_weights(b: Builder, size: int) -> list[str]:
    """The weights differ only in their last row, as pruned ones may."""
    y = b.input()
    for _ in range(size):
        weights = b.random.standard_normal((WIDTH, WIDTH), dtype="f")
        weights[:-1] = 0
        y = b.add("MatMul", y, b.constant(weights))
    return [y]


def split(b: Builder, size: int) -> list[str]:
    rows = b.add("Add", b.input(), b.weight(size, 1, WIDTH))
    parts = b.add_several("Split", [rows], size, num_outputs=size)
    return [b.add("Concat", *(b.add("Relu", part) for part in reversed(parts)), axis=0)]


def outputs(b: Builder, size: int) -> list[str]:
    return [b.add("Relu", b.input()) for _ in range(size)]


Make = Callable[[Builder, int], list[str]]


def of_inputs(op: str, **attributes: Any) -> Make:
    return lambda b, size: [b.add(op, *(b.input() for _ in range(size)), **attributes)]


def of_readers(op: str, **attributes: Any) -> Make:
    def make(b: Builder, size: int) -> list[str]:
        x = b.add("Neg", b.input())
        return [b.add(op, *(b.add("Add", x, b.weight(WIDTH)) for _ in range(size)), **attributes)]

    return make


MODELS: dict[str, Make] = {
    "chain": chain,
    "residual": residual,
    "branches": branches,
    "nested_concats": nested_concats,
    "convolutions": convolutions,
    "reshapes": reshapes,
    "similar_weights": similar_weights,
    "split": split,
    "outputs": outputs,
    "concat_of_inputs": of_inputs("Concat", axis=0),
    "sum_of_inputs": of_inputs("Sum"),
    "concat_of_readers": of_readers("Concat", axis=0),
    "max_of_readers": of_readers("Max"),
    "mean_of_readers": of_readers("Mean"),
}


def write_model(name: str, size: int, folder: Path) -> dict[str, list[str]]:
    """Returns the arguments of each command that is timed, for a process in `folder`."""
    import numpy

    builder = Builder()
    file = f"{name}_{size}.onnx"
    builder.save(MODELS[name](builder, size), folder / file, "rows" if name == "reshapes" else 1)
    numpy.save(folder / "x.npy", numpy.ones((1, WIDTH), dtype="f"))
    run = ["run", file, *["x.npy"] * len(builder.inputs), "--threads", "1", "--out", "out"]
    return {
        "run": run,
        "run --no-optimise": [*run, "--no-optimise"],
        "inspect": ["inspect", file],
        "convert to ONNX": ["convert", file, "copy.onnx", "--force"],
        "convert to JSON": ["convert", file, "copy.json", "--force"],
    }


def seconds(command: list[str], folder: Path) -> float:
    """The processor time of one process, in user and system mode together."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def median_turn(
    small: list[str], large: list[str], folder: Path, turns: int
) -> tuple[float, float]:
    """In each turn the small model runs ten times, so that noise has the same time to hit both."""
    times = [
        (sum(seconds(small, folder) for _ in range(10)) / 10, seconds(large, folder))
        for _ in range(turns)
    ]
    return sorted(times, key=lambda pair: pair[1] / pair[0])[turns // 2]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"of {', '.join(MODELS)}")
    parser.add_argument("--size", type=int, default=1000, help="of the smaller model")
    parser.add_argument("--turns", type=int, default=5, help="of which the median ratio counts")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    if not arguments.tenon.exists():
        parser.error(f"{arguments.tenon} is missing; make it with ./run build")
    enter_environment("growth", ["numpy", "onnx"])

    tenon = str(arguments.tenon.resolve())
    sizes = [arguments.size, 10 * arguments.size]
    print(f"| Model | Command | At {sizes[0]:,}, ms | At {sizes[1]:,}, ms | Ratio |")
    print("|---|---|---|---|---|")
    ratios = []
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            commands = [write_model(name, size, folder) for size in sizes]
            for label in commands[0]:
                pair = [[tenon, *each[label]] for each in commands]
                small, large = median_turn(pair[0], pair[1], folder, arguments.turns)
                ratios.append(large / small)
                row = f"{name} | {label} | {1e3 * small:.0f} | {1e3 * large:.0f} | {ratios[-1]:.1f}"
                print(f"| {row} |", flush=True)
    if max(ratios) > MOST_RATIO:
        print(f"Some ratios are above {MOST_RATIO}.", file=sys.stderr)
    return 0 if max(ratios) <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
