"""Models of one operator, in the types and attributes that ONNX's own cases leave out.

Many are not valid ONNX. Tenon loads them all the same, and so they reach the forms that only its
C++ interface could build otherwise.
"""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy
import onnx
from onnx_judge import Tensors, save_tensors

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
REALS = INTEGERS + FLOATS
FLOAT8 = [f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
COMPACT = [*FLOAT8, "float4_e2m1fn", "int4", "uint4", "int2", "uint2"]
ALL = ["bool", *REALS, *COMPACT]
# Relative and absolute, by the least precise type in a model.
TOLERANCES = {"bfloat16": 1e-2, "float16": 2e-3, "float32": 2e-5, "float64": 1e-11}

random = numpy.random.default_rng(0)


@dataclass
class Fixed:
    """An input that is an initialiser."""

    array: Any


@dataclass
class Open:
    """An input whose sizes after the first two are not declared."""

    array: Any


class Form:
    def __init__(self, op: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> None:
        self.op, self.inputs, self.outputs, self.attributes = op, inputs, outputs, attributes


def ints(*values: int) -> Fixed:
    return Fixed(numpy.array(values, "int64"))


def choose(*choices: Any) -> Any:
    return choices[random.integers(len(choices))]


def between(least: int, greatest: int, count: int) -> list[int]:
    return [int(each) for each in random.integers(least, greatest, count, endpoint=True)]


def code_of(dtype: str) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(numpy.dtype(dtype)))


def modest(dtype: str, *shape: int) -> Any:
    """Values near 0, whose sums and products a double holds."""
    values = numpy.asarray(random.normal(0, 3, shape))
    if dtype == "bool":
        return numpy.asarray(values > 0)
    if "int" in dtype:
        limits = ml_dtypes.iinfo(dtype)
        values = (abs(values) if limits.min == 0 else values).clip(limits.min, limits.max)
    return numpy.asarray(values).astype(dtype)


def spread(dtype: str, *shape: int) -> Any:
    """Integers from their whole range, with its ends."""
    if dtype not in INTEGERS:
        return modest(dtype, *shape)
    limits = numpy.iinfo(dtype)
    anywhere = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    special = numpy.array([limits.min, limits.max, 0, 1, 2, max(limits.min, -1)], dtype)
    return numpy.where(random.random(shape) < 0.5, anywhere, random.choice(special, shape))


def elementwise() -> Iterator[Form]:
    of_reals = "Abs Neg Sign Relu Shrink"
    of_floats = """Floor Ceil Round Reciprocal Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh
        Acosh Atanh Tanh Erf Sigmoid HardSigmoid HardSwish LeakyRelu Elu Selu Celu Gelu Softplus
        Softsign Mish Swish ThresholdedRelu IsNaN IsInf"""
    of_two = "Add Sub Mul Div Min Max Less LessOrEqual Equal PRelu"
    for dtype in REALS:
        x, y, z = (spread(dtype, 64) for _ in range(3))
        for op in of_reals.split() + (of_floats.split() if dtype in FLOATS else []):
            yield Form(op, x)
        for op in of_two.split():
            yield Form(op, x, y)
        yield Form("Sum", x, y, z)
        yield Form("Clip", x, spread(dtype), spread(dtype))
        yield Form("Div", x, Fixed(numpy.array(3, dtype)))
        for fmod in (0, 1):
            yield Form("Mod", x, y, fmod=fmod)
        for exponent in ("int8", "uint64", "float32"):
            yield Form("Pow", modest(dtype, 64), abs(modest("int8", 64)).astype(exponent))
        yield Form("Pow", x, Fixed(numpy.array(5, dtype)))
        if dtype in INTEGERS:
            yield Form("Pow", x, y)
            yield Form("BitwiseNot", x)
            for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
                yield Form(op, x, y)
            for direction in ("LEFT", "RIGHT"):
                yield Form("BitShift", x, numpy.arange(3, 67).astype(dtype), direction=direction)


def casts() -> Iterator[Form]:
    for source, target in itertools.product(ALL, ALL):
        x = spread(source, 17)
        # ONNX leaves undefined a real that an integer cannot hold.
        if "float" in source and "int" in target:
            x = (abs(x.astype(float)) % 2).astype(source)
            x = numpy.where(x.astype(float) < 2, x, numpy.zeros_like(x))
        yield Form("Cast", x, to=code_of(target))


def movement() -> Iterator[Form]:
    for dtype in ALL:
        x = spread(dtype, 2, 1, 4)
        positions = random.integers(-4, 4, (2, 1, 3))
        yield from (Form(op, x) for op in ("Identity", "Flatten", "Transpose", "Squeeze", "Trilu"))
        yield Form("Shape", Open(x), start=1)
        yield Form("Reshape", x, ints(0, -1))
        yield Form("Unsqueeze", x, ints(-1))
        yield Form("Expand", x, ints(3, 1))
        yield Form("Tile", x, ints(1, 2, 2))
        yield Form("Concat", x, x, axis=-1)
        yield Form("Split", x, axis=2, num_outputs=3, outputs=3)
        yield Form("Slice", x, ints(-1), ints(0), ints(2), ints(-2))
        yield Form("Pad", x, ints(0, 1, -1, 1, 0, 2))
        yield Form("Gather", x, positions, axis=2)
        yield Form("GatherElements", x, positions, axis=2)
        yield Form("Where", modest("bool", 3, 1), x, spread(dtype, 4))
        for reduction in ("none", "mul", "max"):
            updates = spread(dtype, 2, 1, 3)
            yield Form("ScatterElements", x, positions, updates, axis=2, reduction=reduction)
    for _ in range(100):
        mode = choose("constant", "edge", "reflect", "wrap")
        yield Form("Pad", modest("float32", 3, 4), ints(*between(-1, 9, 4)), mode=mode)
    for end in (2**31 - 1, 2**63 - 1, -(2**63)):
        yield Form("Slice", Open(modest("float32", 1, 1, 5)), ints(3), ints(end), ints(2), ints(-1))
    yield Form("NonZero", modest("int8", 3, 4))
    yield Form("Compress", modest("float32", 5, 2), modest("bool", 5), axis=0)


def reductions() -> Iterator[Form]:
    for dtype in ["bool", *REALS]:
        x = modest(dtype, 2, 3, 5)
        # ONNX Runtime adds and multiplies integers as doubles, so those of 64 bits stay small.
        large = x if dtype.endswith("64") else spread(dtype, 2, 3, 5)
        extreme = spread(dtype, 2, 3, 5)
        for op in ("ReduceSum", "ReduceMean"):
            yield Form(op, large, ints(-1), keepdims=0)
        for op in ("ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare"):
            yield Form(op, x, ints(1))
        for op in ("ReduceMin", "ReduceMax"):
            yield Form(op, extreme, ints(0, 1))
            yield Form(op, modest(dtype, 0, 2), ints(0))
        for op in ("ArgMin", "ArgMax"):
            yield Form(op, extreme, axis=1)
        for op in ("GlobalMaxPool", "GlobalAveragePool", "Softmax", "LogSoftmax"):
            yield Form(op, Open(x))
        yield Form("TopK", extreme, ints(3), largest=choose(0, 1), outputs=2)
        yield Form("CumSum", extreme, Fixed(numpy.array(2)), reverse=choose(0, 1), exclusive=1)
        yield Form("CumProd", x, Fixed(numpy.array(1)), reverse=1, exclusive=choose(0, 1))
        yield Form("MatMul", extreme, spread(dtype, 5, 2))
        yield Form("Gemm", x[0], x[1], modest(dtype, 3), transB=1)
        yield Form("Einsum", x, modest(dtype, 5, 2), equation="...j,jk")
        statistics = [abs(modest(dtype, 3)) for _ in range(4)]
        yield Form("BatchNormalization", x, *statistics)
        yield Form("LayerNormalization", x, modest(dtype, 5), modest(dtype, 5))
    constant_rows = numpy.full((2, 3, 768), 1234.567, "float32")
    yield Form("LayerNormalization", constant_rows, *numpy.ones((2, 768), "float32"))
    yield Form("InstanceNormalization", Open(constant_rows), *numpy.ones((2, 3), "float32"))
    einsums: list[tuple[str, list[tuple[int, ...]]]] = [
        ("ij,ij->ij", [(1, 3), (2, 1)]),
        ("ij,j,ij->ji", [(1, 1), (1,), (2, 3)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("...j,...j->...", [(1, 3), (4, 2, 3)]),
        ("...j,j->...", [(3,), (3,)]),
        ("ij->...ji", [(2, 3)]),
        ("aB,Bc", [(2, 3), (3, 4)]),
        ("aB", [(2, 3)]),
        ("ii,i -> i", [(3, 3), (3,)]),
        (",i->i", [(), (3,)]),
    ]
    for equation, shapes in einsums:
        yield Form("Einsum", *(modest("float32", *shape) for shape in shapes), equation=equation)


def window(kernel: Sequence[int]) -> dict[str, Any]:
    axes = len(kernel)
    padding: dict[str, Any] = choose(
        {"pads": between(0, 1, 2 * axes)},
        {"pads": between(0, 3, 2 * axes)},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
    )
    dilations = between(1, choose(1, 2), axes)
    return {
        "kernel_shape": kernel,
        "strides": between(1, 3, axes),
        "dilations": dilations,
    } | padding


def windows() -> Iterator[Form]:
    for _ in range(100):
        axes = choose(1, 2, 2, 3)
        kernel, image, group = between(1, 3, axes), between(5, 8, axes), choose(1, 2)
        declared = choose(numpy.asarray, Open)
        dtype = choose("float32", "float32", "float16", "bfloat16")
        x = declared(modest(dtype, 2, 4, *image))
        weights = Fixed(modest(dtype, 4, 4 // group, *kernel))
        bias = Fixed(modest(dtype, 4))
        yield Form("Conv", x, weights, bias, group=group, **window(kernel))

        sizing = choose({}, {"output_padding": between(0, 3, axes)})
        attributes = window(kernel) | sizing
        if declared is not Open and choose(False, True):
            sizes = zip(image, attributes["strides"], strict=True)
            attributes["output_shape"] = [n * stride + choose(-2, -1, 0, 1) for n, stride in sizes]
        yield Form("ConvTranspose", x, weights, bias, group=group, **attributes)

        # A window with nothing but padding has no maximum and no mean.
        kernel = between(2, 3, axes)
        attributes = window(kernel) | {"ceil_mode": choose(0, 1)}
        if "pads" in attributes:
            spans = [(k - 1) * d for k, d in zip(kernel, attributes["dilations"], strict=True)]
            attributes["pads"] = [choose(*range(span + 1)) for span in spans * 2]
        yield Form("MaxPool", declared(spread(choose(*REALS), 2, 2, *image)), **attributes)
        yield Form("AveragePool", x, **attributes)
        yield Form("LpPool", modest(dtype, 1, 2, *image), **attributes)
        yield Form("AveragePool", x, count_include_pad=1, ceil_mode=choose(0, 1), **window(kernel))
    for op in ("MaxPool", "AveragePool"):
        x = modest("float32", 1, 1, 5)
        yield Form(op, x, kernel_shape=[2], strides=[2], auto_pad="VALID", ceil_mode=1)
    for stride, mode in itertools.product((2, 4), ("NOTSET", "SAME_UPPER", "SAME_LOWER")):
        operands = Open(modest("float32", 1, 2, 5)), modest("float32", 2, 2, 3)
        yield Form("ConvTranspose", *operands, strides=[stride], auto_pad=mode, output_shape=[10])
    for op in ("Conv", "ConvTranspose"):
        yield Form(op, modest("float64", 1, 2, 5), modest("float64", 2, 2, 3), strides=[2])


def scales(dtype: str, *shape: int) -> Any:
    return numpy.asarray(random.uniform(0.05, 0.5, shape)).astype(dtype)


def quantisation() -> Iterator[Form]:
    granularities: list[tuple[tuple[int, ...], dict[str, int]]] = [
        ((), {}),
        ((1,), {"axis": 0}),
        ((3,), {"axis": -2}),
        ((2, 3, 3), {"axis": 2, "block_size": 2}),
    ]
    targets = ["int8", "uint8", "int16", "uint16", "int32", *COMPACT]
    for target, (shape, attributes) in itertools.product(targets, granularities):
        for real in ("float32", choose("float16", "bfloat16", "float64")):
            x, q = modest(real, 2, 3, 5), modest(target, 2, 3, 5)
            scale = choose(numpy.asarray, Fixed)(scales(real, *shape))
            yield Form("QuantizeLinear", x, scale, output_dtype=code_of(target), **attributes)
            yield Form("DequantizeLinear", q, scale, **attributes)
            if "int" in target:
                zero = modest(target, *shape)
                yield Form("QuantizeLinear", x, scale, zero, **attributes)
                yield Form("DequantizeLinear", q, scale, zero, **attributes)
    half = code_of("float16")
    yield Form("QuantizeLinear", 300 * modest("float16", 99), scales("float16"), modest("int16"))
    yield Form("QuantizeLinear", modest("int32", 9), scales("float32"))
    yield Form("QuantizeLinear", modest("float32", 9), scales("float32"), precision=half)
    yield Form("DequantizeLinear", spread("int8", 9), scales("float32"), output_dtype=half)
    yield Form("DynamicQuantizeLinear", Open(modest("float32", 2, 3, 5)), outputs=3)


def integer_products() -> Iterator[Form]:
    def operand(dtype: str, *shape: int) -> Any:
        # Without VNNI, ONNX Runtime saturates the sum of two products of u8 and i8 at 16 bits.
        return numpy.asarray(spread(dtype, *shape) // 2, dtype)

    for left, right in list(itertools.product(("uint8", "int8"), repeat=2)) * 12:
        each = choose((), (1,), (4,))
        real = choose("float32", "float32", "float16")
        a_zero, b_zero = operand(left), choose(numpy.asarray, Fixed)(operand(right, *each))
        a_scale, b_scale, y_scale = scales(real), scales(real, *each), numpy.array(9, real)
        y_zero = modest(left)

        a, b = operand(left, 2, 3, 5), Fixed(operand(right, 5, 4))
        yield Form("MatMulInteger", a, b, a_zero, b_zero)
        yield Form("QLinearMatMul", a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero)

        kernel, group = between(1, 3, 2), choose(1, 2)
        x = choose(numpy.asarray, Open)(operand(left, 1, 2, 6, 7))
        w, bias = Fixed(operand(right, 4, 2 // group, *kernel)), 100 * modest("int32", 4)
        attributes = window(kernel) | {"group": group}
        yield Form("ConvInteger", x, w, a_zero, b_zero, **attributes)
        inputs = (x, a_scale, a_zero, w, b_scale, b_zero, y_scale, y_zero, bias)
        yield Form("QLinearConv", *inputs, **attributes)


def write_form(form: Form, case: Path, arrays: Tensors) -> None:
    names = [f"x{i}" for i in range(len(arrays))]
    outputs = [f"y{i}" for i in range(form.outputs)]
    node = onnx.helper.make_node(form.op, names, outputs, **form.attributes)
    results = [onnx.helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = onnx.helper.make_graph([node], form.op, [], results)
    given = []
    for name, role, array in zip(names, form.inputs, arrays, strict=True):
        if isinstance(role, Fixed):
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
            continue
        shape = [None if isinstance(role, Open) and i > 1 else n for i, n in enumerate(array.shape)]
        graph.input.append(onnx.helper.make_tensor_value_info(name, code_of(array.dtype), shape))
        given.append(array)
    save_tensors(case, "input", given)
    opset = onnx.helper.make_opsetid("", 26 if form.op == "CumProd" else 25)
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[opset], ir_version=13), case / "model.onnx"
    )
    dtypes = {array.dtype.name for array in arrays}
    # onnx.reference computes the error function in f32, and ONNX Runtime has it in no wider type.
    if form.op in ("Erf", "Gelu"):
        dtypes.add("float32")
    tolerance = max(TOLERANCES.get(dtype, 0) for dtype in dtypes)
    (case / "data.json").write_text(json.dumps({"rtol": tolerance, "atol": tolerance}))


def write_forms(folder: Path) -> Path:
    """In ONNX's test layout, but without outputs."""
    families = (elementwise, casts, movement, reductions, windows, quantisation, integer_products)
    for family in families:
        for number, form in enumerate(family()):
            held = [x.array if isinstance(x, Fixed | Open) else x for x in form.inputs]
            arrays = [numpy.asarray(x) for x in held]
            name = f"{number}-{form.op}-{arrays[0].dtype}"
            write_form(form, folder / family.__name__ / name, arrays)
    return folder
