"""Random uses of single ONNX operators, for onnx_corners.py. Each family draws one case."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

INT64_MAX = 2**63 - 1


@dataclass
class Case:
    op: str
    # None is an input that is left out.
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    opset: int = 22
    outputs: int = 1

    def __str__(self) -> str:
        shown = [
            x if x is None else f"{x.dtype}{x.tolist() if x.size <= 8 else x.shape}"
            for x in self.inputs
        ]
        return f"{self.op}-{self.opset} {' '.join(map(str, shown))} {self.attributes}"


class Draw(random.Random):
    def one(self, *choices: Any) -> Any:
        return self.choice(choices)

    def word(self, choices: str) -> str:
        return self.choice(choices.split())

    def flag(self) -> int:
        return self.randint(0, 1)

    def ints(self, count: int, low: int, high: int) -> list[int]:
        return [self.randint(low, high) for _ in range(count)]

    def normal(self, *shape: int) -> Any:
        return np.random.default_rng(self.getrandbits(32)).normal(size=shape).astype("float32")

    def lattice(self, step: float, *shape: int) -> Any:
        """Multiples of a step, which often lie on the boundaries that rounding must decide."""
        return f32(np.round(self.normal(*shape) / step) * step)


def f32(values: Any) -> Any:
    return np.array(values, "float32")


def i64(values: Any) -> Any:
    return np.array(values, "int64")


def scales(draw: Draw, count: int) -> list[float]:
    usual = (0.1, 0.2, 0.3, 1 / 3, 0.4, 0.6, 2 / 3, 0.7, 0.8, 0.9, 1, 1.01, 1.1, 1.2, 4 / 3, 1.5)
    return [draw.one(*usual, 1.6, 5 / 3, 2, 2.4, 3, 10 / 3, 7) for _ in range(count)]


def resize(draw: Draw) -> Case:
    x = draw.normal(1, 2, *(draw.one(1, 3, 10, 30, draw.randint(1, 50)) for _ in range(2)))
    mode = draw.word("nearest nearest linear cubic")
    coordinates = draw.word(
        """half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric
        tf_half_pixel_for_nn tf_crop_and_resize"""
    )
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attributes["nearest_mode"] = draw.word("round_prefer_floor round_prefer_ceil floor ceil")
    else:
        attributes["antialias"] = draw.one(0, 0, 1)
        attributes["exclude_outside"] = draw.flag() * (mode == "cubic" or attributes["antialias"])
    if mode == "cubic":
        attributes["cubic_coeff_a"] = draw.one(-0.5, -0.75)
    attributes["axes"] = [2, 3]
    if coordinates == "tf_crop_and_resize":
        region = f32([draw.randint(low, low + 5) / 10 for low in (-1, -1, 6, 6)])
        attributes["extrapolation_value"] = 7.0
        # ONNX Runtime does not crop an axis that keeps its size.
        sizes = [size + draw.one(1, 2, 7, 20, -size // 2) for size in x.shape[2:]]
        return Case("Resize", [x, region, None, i64(sizes)], attributes)
    if draw.flag():
        return Case("Resize", [x, None, f32(scales(draw, 2))], attributes)
    attributes["keep_aspect_ratio_policy"] = draw.word("stretch stretch not_larger not_smaller")
    return Case("Resize", [x, None, None, i64(draw.ints(2, 1, 50))], attributes)


def old_resize(draw: Draw) -> Case:
    x = draw.normal(1, 2, *draw.ints(2, 1, 40))
    factors = [1.0, 1.0, *map(float, scales(draw, 2))]
    mode = {"mode": draw.word("nearest linear")}
    opset = draw.one(7, 9, 10, 10)
    if opset < 10:
        factors = [max(factor, 1 / factor) for factor in factors]
    if opset == 7:
        return Case("Upsample", [x], mode | {"scales": factors}, opset)
    return Case("Upsample" if opset == 9 else "Resize", [x, f32(factors)], mode, opset)


def integer_resize(draw: Draw) -> Case:
    x = (abs(draw.normal(1, 2, *draw.ints(2, 1, 9))) * 30).astype(draw.word("uint8 int8 int32"))
    attributes = {"mode": draw.word("nearest linear")}
    return Case("Resize", [x, None, f32([1, 1, draw.one(0.5, 2, 4), 2])], attributes)


def window(draw: Draw, axes: int) -> dict[str, Any]:
    kernel = draw.ints(axes, 1, 4)
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": draw.ints(axes, 1, 4)}
    if draw.flag():
        attributes["dilations"] = draw.ints(axes, 1, 3)
    if draw.flag():
        return attributes | {"pads": [draw.randrange(taps) for taps in 2 * kernel]}
    if draw.flag():
        return attributes | {"auto_pad": "VALID"}
    # With SAME, ONNX Runtime pads by a negative amount if the stride is longer than the kernel,
    # and its pooling leaves the dilations out.
    strides = list(map(min, attributes["strides"], kernel))
    mode = draw.word("SAME_UPPER SAME_LOWER")
    return {"kernel_shape": kernel, "strides": strides, "auto_pad": mode}


def pooling(draw: Draw) -> Case:
    axes = draw.one(1, 1, 2, 3)
    attributes = window(draw, axes) | {"ceil_mode": draw.flag()}
    spans = (i64(attributes["kernel_shape"]) - 1) * attributes.get("dilations", 1) + 1
    x = draw.lattice(0.5, 1, 2, *spans + draw.ints(axes, 0, 6))
    op = draw.word("MaxPool AveragePool LpPool")
    if op == "MaxPool":
        return Case(op, [x], attributes | {"storage_order": draw.flag()}, outputs=draw.one(1, 2))
    if op == "LpPool":
        return Case(op, [x], attributes | {"p": draw.one(1, 2, 3)})
    opset = 22 if "dilations" in attributes else draw.one(11, 22)
    return Case(op, [x], attributes | {"count_include_pad": draw.flag()}, opset)


def convolution(draw: Draw) -> Case:
    axes = draw.one(1, 1, 2)
    attributes = window(draw, axes) | {"group": draw.one(1, 2)}
    x = draw.normal(1, 2, *draw.ints(axes, 1, 9))
    weights = draw.normal(2, 2 // attributes["group"], *attributes["kernel_shape"])
    if draw.flag():
        return Case("Conv", [x, weights], attributes)
    strides = attributes["strides"]
    if draw.flag():
        attributes["output_padding"] = [draw.randrange(stride) for stride in strides]
    if draw.one(0, 0, 1):
        sizes = zip(x.shape[2:], strides, strict=True)
        attributes["output_shape"] = [size * stride + draw.randint(0, 2) for size, stride in sizes]
    return Case("ConvTranspose", [x, weights], attributes)


def grid_sample(draw: Draw) -> Case:
    axes = draw.one(2, 2, 3)
    x = draw.normal(2, 2, *draw.ints(axes, 1, 10))
    attributes = {
        "mode": draw.word("nearest linear cubic"),
        "padding_mode": draw.word("zeros border reflection"),
        "align_corners": draw.flag(),
    }
    grid = draw.lattice(draw.one(0.1, 0.125, 1 / 3, 1e-3), 2, *[4] * axes, axes)
    return Case("GridSample", [x, grid], attributes)


def affine_grid(draw: Draw) -> Case:
    axes = draw.one(2, 3)
    corners = draw.flag()
    # ONNX Runtime and PyTorch disagree on where the corners of a single pixel are.
    inputs = [draw.normal(2, axes, axes + 1), i64([2, 1, *draw.ints(axes, 1 + corners, 5)])]
    return Case("AffineGrid", inputs, {"align_corners": corners})


def regions(draw: Draw) -> Case:
    x = draw.normal(2, 2, *draw.ints(2, 1, 30))
    scale = draw.one(1.0, 0.5, 0.3, 1 / 16)
    corners = draw.lattice(draw.one(1 / 8, 1 / 16, 1e-3), 4, 2, 2) * 8 + 8
    boxes = np.sort(corners, axis=1).reshape(4, 4) / f32(scale)
    images = i64(draw.ints(4, 0, 1))
    height, width = draw.ints(2, 1, 7)
    if draw.one(0, 0, 1):
        attributes = {"pooled_shape": [height, width], "spatial_scale": scale}
        return Case("MaxRoiPool", [x, f32(np.column_stack([images, boxes]))], attributes, 21)
    attributes = {
        "mode": draw.word("avg max"),
        "output_height": height,
        "output_width": width,
        "sampling_ratio": draw.one(0, 0, 1, 2),
        "spatial_scale": scale,
        "coordinate_transformation_mode": draw.word("half_pixel output_half_pixel"),
    }
    return Case("RoiAlign", [x, boxes, images], attributes, 21)


def ranges(draw: Draw) -> Case:
    dtype = draw.word("float32 float32 float64 int32 int64")
    if dtype.startswith("float"):
        start, step = draw.randint(-20, 20) / 10, draw.one(0.1, 0.2, 0.3, -0.1, 1 / 3, 0.01, 0.7)
        limit = start + step * draw.randint(-1, 30)
    else:
        start = draw.randint(-9, 9) + (dtype == "int64") * draw.one(0, 2**53, -(2**60))
        step = draw.one(1, 3, -2) * (draw.one(1, 2**55 + 1) if dtype == "int64" else 1)
        limit = start + step * draw.randint(-1, 9) - (step // 2 if draw.flag() else 0)
    return Case("Range", [np.array(end, dtype) for end in (start, limit, step)])


def movement(draw: Draw) -> Case:
    x = draw.normal(*draw.ints(2, 1, 6))
    if draw.flag():
        mode = {"mode": draw.word("constant edge reflect wrap")}
        return Case("Pad", [x, i64(draw.ints(4, -2, 4)), f32(1.5)], mode)
    step = draw.one(1, 2, -1, -3)
    start = draw.one(*draw.ints(4, -8, 8), INT64_MAX, -INT64_MAX)
    end = draw.one(*draw.ints(4, -8, 8), -INT64_MAX, INT64_MAX if step > 0 else 99)
    return Case("Slice", [x, i64([start]), i64([end]), i64([1]), i64([step])])


def selection(draw: Draw) -> Case:
    x = draw.lattice(1, 3, 12)
    op = draw.word("TopK Unique ArgMax Hardmax NonMaxSuppression NonMaxSuppression")
    if op == "TopK":
        return Case(op, [x, i64([draw.randint(0, 12)])], {"largest": draw.flag()}, outputs=2)
    if op == "Unique":
        axis = draw.one({}, {"axis": 0}, {"axis": -1})
        return Case(op, [x + 0], axis | {"sorted": draw.flag()}, outputs=4)
    if op == "ArgMax":
        return Case(op, [x], {"axis": 1, "select_last_index": draw.flag()})
    if op == "Hardmax":
        return Case(op, [x.reshape(3, 3, 4)], {"axis": 1}, draw.one(11, 13))
    thresholds = [f32([draw.one(0, 0.25, 1 / 3, 0.5, 1)]), draw.one(None, f32([0]))]
    centred = draw.flag()
    boxes = draw.lattice(1, 1, 12, 4)
    inputs = [abs(boxes) if centred else boxes, x[None], i64([draw.randint(0, 12)]), *thresholds]
    return Case(op, inputs, {"center_point_box": centred})


def signals(draw: Draw) -> Case:
    op = draw.word("HannWindow HammingWindow BlackmanWindow MelWeightMatrix DFT STFT")
    if op.endswith("Window"):
        return Case(op, [i64(draw.randint(2, 20))], {"periodic": draw.flag()})
    if op == "MelWeightMatrix":
        sizes = [draw.one(4, 20, 80), draw.one(16, 400, 512), draw.one(16000, 22050)]
        return Case(op, [*map(i64, sizes), f32(draw.one(0, 20, 125)), f32(draw.one(3800, 7600))])
    x = draw.normal(1, draw.randint(6, 12), draw.one(1, 2)) / 4
    onesided = {"onesided": draw.flag() * (x.shape[-1] == 1)}
    if op == "DFT":
        return Case(op, [x, i64(draw.randint(1, 16))], onesided)
    return Case(op, [x, i64(draw.randint(1, 4)), draw.normal(draw.randint(1, 6))], onesided)


def large_integers(draw: Draw) -> Case:
    """Values that a double cannot hold. ONNX Runtime itself rounds them in sums and powers."""
    dtype = draw.word("int64 int64 uint64")

    def large(*shape: int) -> Any:
        base = draw.one(2**53, 2**60, -(2**60) if dtype == "int64" else 2**63)
        values = [base + draw.randint(1, 9) for _ in range(int(np.prod(shape)))]
        return np.array(values, dtype).reshape(shape)

    def small(*shape: int) -> Any:
        return np.array(draw.ints(int(np.prod(shape)), 1, 3), dtype).reshape(shape)

    x = large(2, 3)
    scatter = {"reduction": draw.word("none add mul min max")}
    binary = "Add Sub Min Max Equal Less GreaterOrEqual BitwiseAnd BitwiseXor Div Mod"
    cases: Sequence[Case] = [
        Case(draw.word(binary), [x, draw.one(large(), large(3))]),
        Case(draw.word("Mul Div Mod PRelu"), [x, draw.one(small(), small(3))]),
        Case("Mod", [x, small(3) + 4], {"fmod": 1}),
        Case("Pow", [small(3) + 2**20, draw.one(i64(2), i64(3), f32(2), f32(3), f32(0.5))]),
        Case(draw.word("Abs Neg Sign Relu BitwiseNot ArgMax ArgMin NonZero"), [x]),
        Case("BitShift", [x, small(3)], {"direction": draw.word("LEFT RIGHT")}),
        Case(draw.word("ReduceMin ReduceMax"), [x, i64([draw.flag()])]),
        Case("Clip", [x, *np.sort(large(2, 1), axis=0).reshape(2)]),
        Case("Cast", [x], {"to": draw.one(6, 7, 13)}),
        Case("CumSum", [x, i64(1)], {"reverse": draw.flag()}),
        Case("MatMul", [x, small(3, 2)]),
        Case("Einsum", [x, small(3)], {"equation": "ij,j->i"}),
        Case("Pad", [x, i64([0, 1, 1, 0]), large()]),
        Case("OneHot", [i64([0, 2]), i64(3), large(2)]),
        Case("Where", [np.array([True, False, True]), x, large()]),
        Case("TopK", [x, i64([2])], outputs=2),
        Case("Unique", [x], outputs=4),
        Case("Trilu", [x]),
        Case("ScatterElements", [x, i64([[1, 0, 1]]), large(1, 3)], scatter),
    ]
    case = draw.choice(cases)
    case.inputs = [np.asarray(array) for array in case.inputs]
    return case


FAMILIES: dict[str, Callable[[Draw], Case]] = {
    family.__name__: family
    for family in (
        resize,
        old_resize,
        integer_resize,
        pooling,
        convolution,
        grid_sample,
        affine_grid,
        regions,
        ranges,
        movement,
        selection,
        signals,
        large_integers,
    )
}
