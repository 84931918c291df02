"""Compares the 8-bit operators of com.microsoft with ONNX Runtime, on models of one node.

Bytes may differ by 1, since ONNX Runtime's kernels round in ways of their own. Weights have 7
bits, so that its sums do not saturate on a processor without VNNI.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment
from onnx_transformers import in_onnxruntime, model_of


@dataclass
class Node:
    op: str
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    # The positions of the inputs that are not constants.
    fed: tuple[int, ...] = (0,)
    outputs: int = 1
    # For results in f32.
    tolerance: float = 1e-4
    domain: str = "com.microsoft"
    opset: int = 17


class Draw:
    def __init__(self, seed: int) -> None:
        import numpy

        self.random = numpy.random.default_rng(seed)
        self.dtype = self.one_of("uint8", "int8")

    def one_of(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def size(self, most: int = 9) -> int:
        return int(self.random.integers(1, most + 1))

    def codes(self, *shape: int, dtype: str | None = None, reach: int = 128) -> Any:
        import numpy

        dtype = dtype or self.dtype
        middle = 128 if dtype == "uint8" else 0
        return numpy.array(self.random.integers(middle - reach, middle + reach, shape), dtype)

    def reals(self, *shape: int, low: float = -1, high: float = 1) -> Any:
        import numpy

        return numpy.array(self.random.uniform(low, high, shape), "float32")

    def scale(self, *shape: int, about: float = 0.03) -> Any:
        return self.reals(*shape, low=about / 2, high=about * 2)

    def parameters(self, about: float = 0.03) -> list[Any]:
        return [self.scale(about=about), self.codes(reach=30)]

    def quantised(self, *shape: int) -> list[Any]:
        return [self.codes(*shape), *self.parameters()]

    def weights(self, *shape: int, each: tuple[int, ...], dtype: str | None = None) -> list[Any]:
        """The codes, and their scales and zero points in the shape `each`."""
        dtype = dtype or self.one_of("uint8", "int8")
        codes = self.codes(*shape, dtype=dtype, reach=64)
        return [codes, self.scale(*each, about=0.003), self.codes(*each, dtype=dtype, reach=9)]


def binary(draw: Draw) -> Node:
    shape = draw.size(), draw.size(40)
    a, b = draw.quantised(*shape), draw.quantised(*shape[draw.one_of(0, 1, 2) :])
    op = draw.one_of("QLinearAdd", "QLinearMul")
    return Node(op, [*a, *b, *draw.parameters(0.06)], fed=(0, 3))


def unary(draw: Draw) -> Node:
    x = draw.quantised(draw.size(), draw.size(40))
    if draw.one_of(False, True):
        return Node("QLinearSigmoid", [*x, *draw.parameters(0.008)])
    return Node("QLinearLeakyRelu", [*x, *draw.parameters()], {"alpha": 0.2})


def softmax(draw: Draw) -> Node:
    import numpy

    x = draw.quantised(draw.size(), draw.size(), draw.size())
    result = [numpy.array(1 / 256, "float32"), numpy.array(numpy.iinfo(draw.dtype).min, draw.dtype)]
    attributes = {"axis": draw.one_of(-1, 0, 1), "opset": draw.one_of(11, 13)}
    return Node("QLinearSoftmax", [*x, *result], attributes)


def pool(draw: Draw) -> Node:
    inputs = [*draw.quantised(*(2 + draw.size() for _ in range(4))), *draw.parameters()]
    attributes = {"channels_last": draw.one_of(0, 1)}
    if draw.one_of(False, True):
        return Node("QLinearGlobalAveragePool", inputs, attributes)
    attributes |= {
        "kernel_shape": [3, 2],
        "strides": [draw.size(2), draw.size(2)],
        "pads": [draw.one_of(0, 1) for _ in range(4)],
        "count_include_pad": draw.one_of(0, 1),
    }
    return Node("QLinearAveragePool", inputs, attributes)


def concat(draw: Draw) -> Node:
    parts = [each for _ in range(3) for each in draw.quantised(3, draw.size(), 4)]
    return Node("QLinearConcat", [*draw.parameters(), *parts], {"axis": -2}, fed=(2, 5, 8))


def where(draw: Draw) -> Node:
    inputs = [draw.reals(5, 7) > 0, *draw.quantised(5, 7), *draw.quantised(7), *draw.parameters()]
    return Node("QLinearWhere", inputs, fed=(0, 1, 4))


def conversion(draw: Draw) -> Node:
    each = draw.one_of((), (5,))
    parameters = [draw.scale(*each), draw.codes(*each)]
    if draw.one_of(False, True):
        return Node("QuantizeLinear", [draw.reals(3, 5, 20), *parameters], {"axis": 1})
    return Node("DequantizeLinear", [draw.codes(3, 5, 20), *parameters], {"axis": 1})


def gemm(draw: Draw) -> Node:
    rows, depth, columns = draw.size(20), draw.size(70), draw.size(70)
    flips = {"transA": draw.one_of(0, 1), "transB": draw.one_of(0, 1)}
    a = draw.quantised(*(rows, depth)[:: 1 - 2 * flips["transA"]])
    b = draw.weights(
        *(depth, columns)[:: 1 - 2 * flips["transB"]],
        each=draw.one_of((), (columns,)),
        dtype="int8" if draw.dtype == "int8" else None,
    )
    shape = draw.one_of((columns,), (rows, columns), (rows, 1))
    bias = draw.one_of(None, draw.reals(*shape, low=-9999, high=9999).astype("int32"))
    result = draw.one_of([], draw.parameters())
    return Node("QGemm", [*a, *b, bias, *result], flips | {"alpha": draw.one_of(1.0, 0.7)})


def product(draw: Draw) -> Node:
    shape, columns = (draw.size(3), draw.size(20), draw.size(70)), draw.size(70)
    each = draw.one_of((), (columns,))
    b, b_scale, b_zero = draw.weights(shape[-1], columns, each=each)
    bias = draw.one_of(None, draw.reals(columns))
    if draw.one_of(False, True):
        return Node("DynamicQuantizeMatMul", [draw.reals(*shape), b, b_scale, b_zero, bias])
    draw.dtype = "uint8"
    a, a_scale, a_zero = draw.quantised(*shape)
    inputs = [a, b, a_scale, b_scale, a_zero, b_zero, bias]
    return Node("MatMulIntegerToFloat", inputs, fed=draw.one_of((0,), (0, 1, 2, 4)))


def attention(draw: Draw) -> Node:
    batch, steps, heads, size = draw.size(3), draw.size(), draw.size(3), 4 * draw.size(3)
    width = heads * size
    draw.dtype = "uint8"
    x, x_scale, x_zero = draw.quantised(batch, steps, width)
    w, w_scale, w_zero = draw.weights(width, 3 * width, each=draw.one_of((), (3 * width,)))
    past = draw.one_of(None, draw.reals(2, batch, heads, draw.size(), size))
    lengths = draw.reals(batch, low=1, high=steps + 1).astype("int32")
    mask = draw.one_of(None, lengths) if past is None else None
    inputs = [x, w, draw.reals(3 * width), x_scale, w_scale, mask, x_zero, w_zero, past]
    attributes = {"num_heads": heads, "unidirectional": draw.one_of(0, 1)}
    return Node("QAttention", inputs, attributes, (0, 5, 8), 1 if past is None else 2)


def lstm(draw: Draw) -> Node:
    direction = draw.one_of("forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    steps, batch, features, units = draw.size(), draw.size(6), draw.size(20), draw.size(20)
    dtype = draw.dtype
    each = draw.one_of((count,), (count, 4 * units))
    w, w_scale, w_zero = draw.weights(count, features, 4 * units, each=each, dtype=dtype)
    r, r_scale, r_zero = draw.weights(count, units, 4 * units, each=each, dtype=dtype)
    for zero_points in (w_zero, r_zero):
        # ONNX Runtime wants the same for all the columns, and then 0 if they are signed.
        if len(each) == 2:
            zero_points[:] = 0 if dtype == "int8" else zero_points[0, 0]
    lengths = draw.reals(batch, low=0, high=steps + 1).astype("int32")
    states = [draw.reals(count, batch, units) for _ in range(2)]
    optional = [draw.reals(count, 8 * units), lengths, *states, draw.reals(count, 3 * units)]
    inputs = [draw.reals(steps, batch, features), w, r, *(draw.one_of(None, x) for x in optional)]
    inputs += [w_scale, w_zero, r_scale, r_zero]
    attributes = {"direction": direction, "hidden_size": units}
    attributes |= draw.one_of({}, {"clip": 0.5}, {"input_forget": 1})
    fed = draw.one_of((0, 4, 5, 6), tuple(range(12)))
    return Node("DynamicQuantizeLSTM", inputs, attributes, fed, 3, tolerance=1e-5)


FAMILIES: list[Callable[[Draw], Node]] = [
    *(binary, unary, softmax, pool, concat, where, conversion),
    *(gemm, product, attention, lstm),
]


def write_case(folder: Path, node: Node, declares: str) -> None:
    import onnx

    outputs = in_onnxruntime(model_of(node, node.inputs, "sizes"), node.inputs)
    model = model_of(node, node.inputs, declares)
    given = {f"x{i}": x for i, x in enumerate(node.inputs) if x is not None}
    for declared in list(model.graph.input):
        if int(declared.name[1:]) not in node.fed:
            constant = onnx.numpy_helper.from_array(given.pop(declared.name), declared.name)
            model.graph.initializer.append(constant)
            model.graph.input.remove(declared)

    is_real = outputs[0].dtype.kind == "f"
    if not is_real:
        # `tenon check` allows integers no tolerance.
        model.graph.node[0].output[0] = "codes"
        cast = onnx.helper.make_node("Cast", ["codes"], ["y0"], to=onnx.TensorProto.FLOAT)
        model.graph.node.append(cast)
        outputs[0] = outputs[0].astype("float32")

    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    tolerance = {"rtol": 1e-4 if is_real else 0, "atol": node.tolerance if is_real else 1}
    (folder / "data.json").write_text(json.dumps(tolerance))
    for role, arrays in [("input", list(given.values())), ("output", outputs)]:
        for i, array in enumerate(arrays):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{role}_{i}.pb")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `tenon check`.")
    parser.add_argument("--count", type=int, default=100, help="of models in each family")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    options, flags = parser.parse_known_args()
    enter_environment()
    with tempfile.TemporaryDirectory() as folder:
        for family in FAMILIES:
            for seed in range(options.count):
                draw = Draw(seed)
                declares = draw.one_of("sizes", "ranks", "nothing")
                write_case(Path(folder, family.__name__, str(seed)), family(draw), declares)
        command = [str(options.tenon), "check", folder, *flags]
        report = subprocess.run(command, check=False, capture_output=True, text=True).stdout
    lines = report.splitlines()
    passed = Counter(Path(line).parent.name for line in lines if line.startswith("pass"))
    print("\n".join(line for line in lines if not line.startswith("pass")))
    for family in FAMILIES:
        print(f"{family.__name__}: {passed[family.__name__]} of {options.count} agree")
    return 0 if passed.total() == options.count * len(FAMILIES) else 1


if __name__ == "__main__":
    sys.exit(main())
