"""Small graphs of the MXNet operators that Tenon maps, for mxnet_models.py."""

from collections.abc import Iterator
from itertools import product
from typing import Any

Shapes = dict[str, tuple[int, ...]]
Graphs = Iterator[tuple[Any, Shapes]]

IMAGE: Shapes = {"x": (2, 6, 9, 8)}
PAIR: Shapes = IMAGE | {"y": (2, 6, 9, 8)}


def elementwise(s: Any, x: Any, y: Any) -> Graphs:
    def op(name: str) -> Any:
        return getattr(s._internal if name.startswith("_") else s, name)

    positive = s.abs(x) + 0.5
    unary = """negative abs sign floor ceil square exp sin cos erf relu sigmoid tanh softsign
        hard_sigmoid identity BlockGrad MakeLoss make_loss Dropout zeros_like ones_like Flatten
        shape_array LinearRegressionOutput MAERegressionOutput LogisticRegressionOutput"""
    for name in unary.split():
        yield op(name)(x), IMAGE
    for name in ["reciprocal", "sqrt", "rsqrt", "log"]:
        yield op(name)(positive), IMAGE
    for name in ["add", "sub", "mul", "div"]:
        yield op(f"elemwise_{name}")(x, y), PAIR
    for name in ["equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"]:
        yield op(f"_{name}")(s.ceil(x), s.ceil(y)), PAIR
    for name in ["_power", "_maximum", "_minimum", "add_n", "_grad_add"]:
        yield op(name)(positive, y), PAIR
    shared = (
        "power maximum minimum mul div equal not_equal greater greater_equal lesser lesser_equal"
    )
    for name in [*shared.split(), "add", "sub"]:
        yield (
            op(f"broadcast_{name}")(s.ceil(positive), s.ceil(y) + 9 * ("div" in name)),
            IMAGE | {"y": (1, 6, 1, 8)},
        )
    for name in [*shared.split(), "plus", "minus", "rminus", "rdiv", "rpower"]:
        yield op(f"_{name}_scalar")(s.ceil(positive), scalar=2), IMAGE
    for kind in ["relu", "sigmoid", "tanh", "softrelu", "softsign"]:
        yield s.Activation(x, act_type=kind), IMAGE
    for kind in ["leaky", "rrelu", "prelu", "elu", "selu", "gelu"]:
        yield s.LeakyReLU(x, act_type=kind, slope=0.3)[0], IMAGE
    yield s.LeakyReLU(x, s.var("slope", shape=(1,)), act_type="prelu"), IMAGE
    yield s.clip(x, -0.5, 1), IMAGE
    yield s.where(x > 0, x, y), PAIR
    yield s.where(s.var("c") > 0, x, y), PAIR | {"c": (2,)}
    for dtype in ["float16", "float64", "int32"]:
        yield s.Cast(x * 9, dtype=dtype), IMAGE
    for constant in [s.zeros((9, 8)), s.ones((9, 8)), s.full((9, 8), 2.5)]:
        yield s.broadcast_add(x, constant), IMAGE


def structure(s: Any, x: Any, y: Any) -> Graphs:
    for shape in [(0, -1), (-1,), (3, 0, -1), (-3, -2), (0, -4, 2, -1, -2), (-4, -1, 1, -3, 0)]:
        yield s.reshape(x, shape=shape), IMAGE
    yield s.reshape(x, shape=(-1, 0), reverse=True), IMAGE
    yield s.reshape(x, target_shape=(0, 4), keep_highest=False), IMAGE
    yield s.reshape_like(x, y), IMAGE | {"y": (12, 72)}
    yield s.transpose(x), IMAGE
    yield s.transpose(x, axes=(0, 2, 3, 1)), IMAGE
    yield s.SwapAxis(x, 1, 3), IMAGE
    yield s.expand_dims(x, -1), IMAGE
    thin: Shapes = {"x": (2, 1, 9, 1)}
    yield s.squeeze(x), thin
    yield s.squeeze(x, axis=1), thin
    yield s.broadcast_to(x, shape=(0, 3, 0, 4)), thin
    yield s.broadcast_axis(x, axis=(1, 3), size=(3, 4)), thin
    yield s.broadcast_like(x, y), PAIR | thin
    yield s.concat(x, y, dim=2), PAIR
    yield s.stack(x, y, axis=-2), PAIR
    yield s.split(x, 3), IMAGE
    yield s.split(x, 2, axis=0, squeeze_axis=True), IMAGE
    for cuts in [(2, 3), 3, 4]:
        yield s.split_v2(x, cuts, axis=-2), IMAGE
    yield s.split_v2(x, 2, squeeze_axis=True), IMAGE
    yield s.slice(x, (None, 1, -3), (1, None, -1)), IMAGE
    yield s.slice(x, (0, None, 7), (2, None, 1), (None, -1, -2)), IMAGE
    yield s.slice_axis(x, -1, 2, None), IMAGE
    yield s.reverse(x, axis=(1, 3)), IMAGE
    smaller = IMAGE | {"y": (1, 2, 4, 5)}
    yield s.slice_like(x, y), smaller
    yield s.slice_like(x, y, axes=(0, -1)), smaller
    yield s.Crop(x, y, offset=(2, 1)), smaller
    yield s.Crop(x, h_w=(4, 3), center_crop=True), IMAGE
    for mode in ["constant", "edge", "reflect"]:
        yield s.Pad(x, mode, (0, 0, 0, 0, 1, 2, 3, 0), constant_value=1.5), IMAGE
    yield s.Embedding(x * 4 + 3, input_dim=7, output_dim=5), {"x": (6, 9)}


def windows(s: Any, x: Any, y: Any) -> Graphs:
    line: Shapes = {"x": (2, 6, 11)}
    volume: Shapes = {"x": (1, 2, 5, 6, 7)}
    for op in [s.Convolution, s.Deconvolution]:
        yield op(x, kernel=(3, 2), stride=(2, 3), pad=(1, 0), num_filter=4, no_bias=False), IMAGE
        # With both a stride and a dilation, MXNet's Deconvolution is not its Convolution's adjoint.
        yield op(x, kernel=(3, 3), stride=(2, 1), num_filter=9, num_group=3), IMAGE
        yield op(x, kernel=(3, 3), dilate=(2, 3), num_filter=4), IMAGE
        yield op(x, kernel=(4,), stride=(2,), pad=(1,), num_filter=5, no_bias=True), line
    yield s.Convolution(x, kernel=(2, 3, 2), num_filter=3), volume
    for extra in [{"adj": (1, 0), "pad": (1, 1)}, {"target_shape": (16, 15)}]:
        yield s.Deconvolution(x, kernel=(3, 3), stride=(2, 2), num_filter=4, **extra), IMAGE
    for kind, rounding in product(["max", "avg", "sum", "lp"], ["valid", "full"]):
        options = {"pool_type": kind, "pooling_convention": rounding, "p_value": 2}
        yield s.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), **options), IMAGE
        yield s.Pooling(x, kernel=(2, 3), stride=(2, 2), **options), IMAGE
    for kind, layout in product(["max", "avg", "sum"], ["NCHW", "NHWC"]):
        yield s.Pooling(x, kernel=(1, 1), pool_type=kind, global_pool=True, layout=layout), IMAGE
        yield s.Pooling(x, kernel=(3, 2), pad=(1, 0), pool_type=kind, layout=layout), IMAGE
    yield s.Pooling(x, kernel=(3, 3), pad=(1, 1), pool_type="avg", count_include_pad=False), IMAGE
    yield s.Pooling(x, kernel=(3,), stride=(2,), pad=(0, 0, 0), pooling_convention="same"), line
    yield s.Pooling(x, kernel=(2, 2, 3), stride=(2, 1, 2), pool_type="avg"), volume
    yield s.UpSampling(x, scale=3, sample_type="nearest"), IMAGE
    for mode in ["concat", "sum"]:
        yield (
            s.UpSampling(x, y, scale=2, sample_type="nearest", multi_input_mode=mode),
            {"x": (1, 2, 4, 6), "y": (1, 2, 2, 3)},
        )
    for scale in [2, 3]:
        yield s.UpSampling(x, s.var("w"), scale=scale, sample_type="bilinear", num_filter=6), IMAGE
    yield s.contrib.BilinearResize2D(x, height=13, width=5), IMAGE


def layers(s: Any, x: Any, y: Any) -> Graphs:
    for op in [s.sum, s.mean, s.prod, s.min, s.max]:
        yield op(x, axis=(1, -1)), IMAGE
        yield op(s.var("x", shape=IMAGE["x"]), axis=(1, 2), exclude=True, keepdims=True), IMAGE
        yield op(x), {"x": (3, 4)}
    for op in [s.argmin, s.argmax]:
        yield op(s.floor(x), axis=1), IMAGE
        yield op(x, axis=-1, keepdims=True), IMAGE
        yield op(x), IMAGE
    yield s.BatchNorm(x), IMAGE
    yield s.BatchNorm(x, fix_gamma=False, axis=3, eps=0.1), IMAGE
    yield s.contrib.SyncBatchNorm(x, key="k", fix_gamma=False), IMAGE
    yield s.InstanceNorm(x), IMAGE
    yield s.LayerNorm(x), IMAGE
    yield s.LayerNorm(x, axis=1), IMAGE
    for mode in ["instance", "channel", "spatial"]:
        yield s.L2Normalization(x, mode=mode), IMAGE
    yield s.LRN(x, nsize=5, alpha=0.5), IMAGE
    for op in [s.softmax, s.log_softmax]:
        yield op(x), IMAGE
        yield op(x, axis=1, temperature=2.5), IMAGE
    for mode in ["instance", "channel"]:
        yield s.SoftmaxActivation(x, mode=mode), IMAGE
    for extra in [{}, {"multi_output": True}, {"preserve_shape": True}]:
        yield s.SoftmaxOutput(x, **extra), IMAGE
    yield s.FullyConnected(x, num_hidden=5), IMAGE
    yield s.FullyConnected(x, num_hidden=5, flatten=False, no_bias=True), IMAGE
    yield s.dot(x, y, transpose_b=True), {"x": (3, 4), "y": (5, 4)}
    yield s.batch_dot(x, y, transpose_a=True), {"x": (2, 4, 3), "y": (2, 4, 5)}


def borders(s: Any, x: Any, y: Any) -> Graphs:
    """Windows that reach into the padding, past it, or miss the image."""
    small: Shapes = {"x": (1, 2, 5, 4)}
    geometries = [((3, 2), (2, 2), (1, 1)), ((2, 1), (3, 2), (0, 0)), ((2, 2), (1, 3), (2, 0))]
    for kind, rounding, (kernel, stride, pad) in product(
        ["max", "avg", "sum"], ["valid", "full"], geometries
    ):
        window = {"kernel": kernel, "stride": stride, "pad": pad, "pooling_convention": rounding}
        for op in [s.Pooling, s.Pooling_v1]:
            # The lowest number would hide any error in the other outputs.
            yield s.clip(op(x - 1, pool_type=kind, **window), -9, 9), small
        if kind == "avg":
            yield s.Pooling(x, pool_type=kind, count_include_pad=False, **window), small
    yield s.Pooling(x, kernel=(1, 1), stride=(2, 2), pooling_convention="full"), small
    for height, corners in product([1, 3, 11], [False, True]):
        yield s.contrib.BilinearResize2D(x, height=height, width=4, align_corners=corners), small
    for target in [(9, 8), (10, 7)]:
        options = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "num_filter": 2}
        yield s.Deconvolution(x, target_shape=target, **options), small


def older_operators(s: Any, x: Any, y: Any) -> Graphs:
    yield s.Pooling_v1(x, kernel=(1, 1), pad=(1, 1), pool_type="avg", global_pool=True), IMAGE
    for fixed in [False, True]:
        yield s.BatchNorm_v1(x, fix_gamma=fixed), IMAGE
    for dilate, groups in [((2, 1), 1), ((1, 1), 2)]:
        window = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 0)}
        yield s.Convolution_v1(x, num_filter=4, dilate=dilate, num_group=groups, **window), IMAGE


def any_rank(s: Any, x: Any, y: Any) -> Graphs:
    """The symbols do not say what rank x has."""
    for shape in [(5,), (2, 3, 4)]:
        for keep in [False, True]:
            yield s.sum(x, axis=0, keepdims=keep), {"x": shape}
            yield s.mean(x, axis=-1, exclude=True, keepdims=keep), {"x": shape}
            yield s.argmax(x, axis=0, keepdims=keep), {"x": shape}
            yield s.argmin(x, keepdims=keep), {"x": shape}
    yield s.squeeze(x), {"x": (1, 1)}
    for kind, volume in product(["max", "sum", "lp"], [(2, 3, 4), (2, 3, 4, 2, 3)]):
        yield s.Pooling(x, pool_type=kind, p_value=2, global_pool=True), {"x": volume}
    yield s.batch_dot(x, y, transpose_b=True), {"x": (2, 3, 4, 5), "y": (2, 3, 6, 5)}
    yield s.concat(s.zeros((0, 2)), x), {"x": (3, 4)}


def mixed_types(s: Any, x: Any, y: Any) -> Graphs:
    whole, half = s.Cast(x * 9, dtype="int32"), s.Cast(x, dtype="float16")
    for given in [x, whole]:
        yield s.amp_cast(given, dtype="float16"), IMAGE
    for narrow in [False, True]:
        yield s.amp_multicast(half, y, num_outputs=2, cast_narrow=narrow), PAIR
    for name, is_int in product(["_mul_scalar", "_lesser_scalar"], [False, True]):
        yield getattr(s._internal, name)(whole, scalar=1.5, is_int=is_int), IMAGE
    yield s.softmax(x + 300, dtype="float16"), {"x": (2, 3)}


def recurrent(s: Any, x: Any, y: Any) -> Graphs:
    import mxnet as mx

    for mode, both in product(["rnn_relu", "rnn_tanh", "lstm", "gru"], [False, True]):
        states = [y, s.var("c")] if mode == "lstm" else [y]
        options = {"mode": mode, "bidirectional": both, "state_outputs": True}
        yield (
            s.RNN(x, s.var("w"), *states, state_size=4, num_layers=2, **options),
            {"x": (5, 3, 6), "y": (4 if both else 2, 3, 4)},
        )
    # Its first states are zeros of a batch size that is left to inference.
    yield mx.rnn.LSTMCell(4).unroll(3, x, merge_outputs=True)[0], {"x": (2, 3, 5)}


def operator_graphs() -> Graphs:
    """Each graph, with the shapes of its inputs."""
    import mxnet as mx

    for family in [
        elementwise,
        structure,
        windows,
        layers,
        borders,
        older_operators,
        any_rank,
        mixed_types,
        recurrent,
    ]:
        yield from family(mx.sym, mx.sym.var("x"), mx.sym.var("y"))
