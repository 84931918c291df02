"""More nodes for onnx_transformers.py: fused layers, linear attention and mixtures of experts."""

from collections.abc import Callable
from typing import Any

import numpy
from onnx_transformer_nodes import Draw, Node

Oracle = Callable[[Any, list[Any]], list[Any]]


def in_reference(model: Any, inputs: list[Any]) -> list[Any]:
    from onnx.reference import ReferenceEvaluator

    feed = {f"x{i}": x for i, x in enumerate(inputs) if x is not None}
    return list(ReferenceEvaluator(model).run(None, feed))


def in_pytorch(formula: Callable[..., Any]) -> Oracle:
    def run(_: Any, inputs: list[Any]) -> list[Any]:
        import torch

        results = formula(*(x if x is None else torch.from_numpy(x) for x in inputs))
        return [y.numpy() for y in (results if isinstance(results, list) else [results])]

    return run


def fused_conv(d: Draw) -> Node:
    name, parameters = d.one_of(
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.3]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    )
    groups, batch, side = d.size(1, 2), d.size(), d.size(3, 5)
    attributes = {"activation": name, "group": groups, "pads": [1] * 4}
    if parameters:
        attributes["activation_params"] = parameters
    inputs = [d.reals(batch, 2 * groups, side, side), d.reals(3 * groups, 2, 3, 3)]
    inputs += [d.maybe(d.reals(3 * groups)), d.maybe(d.reals(batch, 3 * groups, side, side))]
    return Node("FusedConv", inputs, attributes)


def fused_gemm(d: Draw) -> Node:
    name, parameters = d.one_of(
        *((plain, {}) for plain in ["Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"]),
        *((name, {"alpha": 0.3}) for name in ["LeakyRelu", "Elu", "ThresholdedRelu"]),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("Selu", {"alpha": 1.5, "gamma": 0.8}),
    )
    attributes = d.attributes(alpha=[0.5], beta=[2.0], transA=[0, 1], transB=[0, 1])
    attributes |= {f"activation_{key}": value for key, value in parameters.items()}
    inputs = [d.reals(3, 3), d.reals(3, 3), d.maybe(d.reals(3))]
    return Node("FusedGemm", inputs, attributes | {"activation": name})


def diffusion_layer(d: Draw) -> Node:
    """ONNX Runtime has these only for GPUs."""
    import torch

    functional = torch.nn.functional

    x, bias, is_inner = d.reals(2, 3, 4), d.reals(4), d.size(0, 1)

    def split_gelu(x: Any, bias: Any) -> Any:
        value, gate = (x + bias).chunk(2, -1)
        return value * functional.gelu(gate)

    def conv(x: Any, w: Any, b: Any) -> Any:
        y = functional.conv2d(x.movedim(-1, 1), w.movedim(-1, 1), b, stride=2, padding=1)
        return y.movedim(1, -1)

    op, inputs, attributes, formula = d.one_of(
        ("BiasAdd", [x, bias, d.reals(2, 3, 4)], {}, lambda x, bias, skip: x + bias + skip),
        ("BiasSplitGelu", [x, bias], {}, split_gelu),
        (
            "GemmFastGelu",
            [x, d.reals(4, 4), bias],
            {},
            lambda x, w, bias: functional.gelu(x @ w + bias, approximate="tanh"),
        ),
        (
            "BiasSoftmax",
            [x, d.reals(2, 1, 4) if is_inner else d.reals(3, 4)],
            {"axis": 2, "is_inner_broadcast": is_inner},
            lambda x, bias: (x + bias).softmax(-1),
        ),
        (
            "NhwcConv",
            [d.reals(2, 5, 6, 3), d.reals(4, 3, 3, 3), bias],
            {"strides": [2, 2], "pads": [1] * 4},
            conv,
        ),
    )
    return Node(op, inputs, attributes, oracle=in_pytorch(formula))


def group_norm(d: Draw) -> Node:
    """Likewise."""
    import torch

    functional = torch.nn.functional

    has_skip, groups, activates = d.chance(), d.size(), d.size(0, 1)
    is_last = has_skip or d.chance()

    def formula(x: Any, gamma: Any, beta: Any, skip: Any = None, bias: Any = None) -> Any:
        x = x + (0 if skip is None else skip if skip.ndim == 4 else skip[:, None, None])
        x = x + (0 if bias is None else bias)
        axis = -1 if is_last else 1
        y = functional.group_norm(x.movedim(axis, 1), groups, gamma, beta).movedim(1, axis)
        return [functional.silu(y) if activates else y, x][: 1 + has_skip]

    inputs = [d.reals(2, 3, 4, 6) if is_last else d.reals(2, 6, 3, 4), d.reals(6), d.reals(6)]
    if has_skip:
        inputs += [d.reals(*d.one_of((2, 3, 4, 6), (2, 1, 1, 6), (2, 6))), d.maybe(d.reals(6))]
    attributes = {"groups": groups, "activation": activates, "channels_last": int(is_last)}
    op = "SkipGroupNorm" if has_skip else "GroupNorm"
    return Node(op, inputs, attributes, 1 + has_skip, oracle=in_pytorch(formula))


def normalised_group_query_attention(d: Draw) -> Node:
    """Its CPU kernel has no norms of queries and keys either."""
    import torch

    functional = torch.nn.functional

    steps, attributes = d.size(1, 4), d.attributes(qk_norm_epsilon=[0.5], k_norm_epsilon=[2.0])
    epsilon = attributes.get("qk_norm_epsilon", 1e-6)

    def formula(*inputs: Any) -> Any:
        q, k, v = (x.unflatten(-1, (-1, 8)).transpose(1, 2) for x in inputs[:3])
        q = functional.rms_norm(q, [8], inputs[14], epsilon)
        k = functional.rms_norm(k, [8], inputs[15], attributes.get("k_norm_epsilon", epsilon))
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return [y.transpose(1, 2).flatten(2), k, v]

    inputs = [d.reals(1, steps, 16), d.reals(1, steps, 8), d.reals(1, steps, 8), None, None]
    inputs += [numpy.array([steps - 1], "int32"), numpy.array(steps, "int32"), *[None] * 7]
    inputs += [d.reals(8), d.reals(8)]
    heads = {"num_heads": 2, "kv_num_heads": 1}
    return Node("GroupQueryAttention", inputs, attributes | heads, 3, oracle=in_pytorch(formula))


def multimodal_rotary_embedding(d: Draw) -> Node:
    batch, steps, heads, size = d.size(), d.size(), d.size(), d.one_of(12, 16)
    sections = d.one_of([2, 2, 2], [3, 2, 1], [6, 0, 0])
    attributes = d.attributes(interleaved=[0, 1], mrope_layout=[0, 1])
    attributes |= {"mrope_section": sections, "num_heads": heads, "rotary_embedding_dim": 12}
    x = d.reals(*d.one_of((batch, steps, heads * size), (batch, heads, steps, size)))
    positions = d.integers(0, 6, 3, batch, steps, dtype="int64")
    return Node("MRotaryEmbedding", [x, positions, d.reals(7, 6), d.reals(7, 6)], attributes)


def linear_attention(d: Draw) -> Node:
    batch, steps, size, width, heads = d.size(), d.size(1, 6), d.size(2, 4), d.size(), d.size(1, 2)
    rule = d.one_of("linear", "gated", "delta", "gated_delta")
    form = d.one_of("standard", "repeated", "microsoft", "fewer queries")
    query_heads = key_heads = heads
    attributes = d.attributes(scale=[0.3], chunk_size=[2]) | {"update_rule": rule}
    if form in ("standard", "microsoft"):
        query_heads *= d.size(1, 2)
    else:
        heads *= 2
    attributes |= {"q_num_heads": query_heads, "kv_num_heads": heads}
    inputs = [
        d.reals(batch, steps, query_heads * size),
        d.reals(batch, steps, key_heads * size) / size,
        d.reals(batch, steps, heads * width),
        d.maybe(d.reals(batch, heads, size, width)),
        -abs(d.reals(batch, steps, heads * d.one_of(1, size))) if "gated" in rule else None,
        abs(d.reals(batch, steps, d.one_of(1, heads))) / 3 if "delta" in rule else None,
    ]
    if form == "repeated":
        attributes |= {"kv_num_heads": key_heads, "v_num_heads": heads}
        return Node(
            "LinearAttention", inputs, attributes, d.size(2, 3), "", 29, oracle=in_reference
        )
    domain = "" if form == "standard" else "com.microsoft"
    needs_sizes = form == "fewer queries"
    return Node("LinearAttention", inputs, attributes, 2, domain, 27, needs_sizes=needs_sizes)


def causal_conv(d: Draw) -> Node:
    batch, channels, steps, taps = d.size(), d.size(1, 5), d.size(1, 6), d.size(2, 4)
    domain = d.one_of("", "com.microsoft")
    attributes = d.attributes(activation=["none", "silu", "swish"])
    if domain:
        attributes |= d.attributes(dilation=[1, 2], channels_last=[0, 1], ndim=[1])

    def sequence(length: int) -> Any:
        sizes = (length, channels) if attributes.get("channels_last") else (channels, length)
        return d.reals(batch, *sizes)

    past = d.maybe(sequence((taps - 1) * attributes.get("dilation", 1)))
    inputs = [sequence(steps), d.reals(channels, 1, taps), d.maybe(d.reals(channels)), past]
    return Node("CausalConvWithState", inputs, attributes, 2, domain, 27)


def gate(d: Draw) -> Node:
    x, y = d.reals(2, 3, 8), d.reals(2, 3, 8)
    norm = d.attributes(activation=["silu", "sigmoid"], epsilon=[0.5])
    gelu = d.attributes(approximate=["none", "tanh"])
    node: Node = d.one_of(
        Node("LinearAttentionGate", [x, d.reals(8), d.reals(8), y], {}, 2, f32_inputs=(1, 2)),
        Node("GatedRMSNorm", [x, d.reals(d.one_of(4, 8)), y], norm),
        Node("GatedAdd", [x, y, d.reals(2, 3, 1)], {}),
        Node("SwiGLU", [x, y], d.attributes(alpha=[0.5]), 1, "", 29, oracle=in_reference),
        Node("GeGLU", [x, y], gelu, 1, "", 29, oracle=in_reference),
        Node(d.one_of("Log1p", "Expm1"), [abs(x)], {}, 1, "", 29, oracle=in_reference),
    )
    return node


def routing(d: Draw, experts: int, *activations: str) -> tuple[list[Any], dict[str, Any], int]:
    """The tokens and their scores, the attributes, and how many times wider the first product is."""
    leading = d.one_of((d.size(1, 5),), (2, d.size()))
    attributes = d.attributes(normalize_routing_weights=[0, 1])
    attributes |= {"k": d.size(1, experts), "activation_type": d.one_of(*activations)}
    is_gated = attributes["activation_type"] == "swiglu"
    if is_gated:
        attributes |= d.attributes(
            activation_alpha=[1.7], activation_beta=[1.0], swiglu_limit=[0.7]
        )
        attributes["swiglu_fusion"] = 1
    inputs = [d.reals(*leading, 32), d.reals(int(numpy.prod(leading)), experts)]
    return inputs, attributes, 1 + is_gated


def mixture_of_experts(d: Draw) -> Node:
    experts = d.size(1, 5)
    inputs, attributes, fused = routing(d, experts, "relu", "gelu", "silu", "identity", "swiglu")
    for columns, depth in [(fused * 6, 32), (32, 6)]:
        inputs += [d.reals(experts, columns, depth) / 4, d.maybe(d.reals(experts, columns))]
    return Node("MoE", inputs, attributes, needs_sizes=True)


def quantised_mixture_of_experts(d: Draw) -> Node:
    # With blocks of 8 bits, ONNX Runtime rounds the activations too.
    experts, (bits, block) = d.size(1, 4), d.one_of((4, 0), (4, 16), (2, 16), (8, 0))
    inputs, attributes, fused = routing(d, experts, "swiglu")
    shapes = [(fused * 64, 32), (32, 64)]
    for columns, depth in shapes:
        scales = abs(d.reals(experts, columns, *([depth // block] if block else []))) / 2**bits / 2
        codes = d.integers(0, 255, experts, columns, depth * bits // 8, dtype="uint8")
        inputs += [codes, scales, d.maybe(d.reals(experts, columns))]
    inputs += [None] * 3
    has_zeros = block and d.chance()
    for columns, depth in shapes:
        shape = experts, columns, -(-depth // 16 * bits // 8)
        inputs.append(d.integers(0, 255, *shape, dtype="uint8") if has_zeros else None)
    inputs += [None, d.maybe(abs(d.reals(*inputs[1].shape)))]
    attributes |= {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    return Node("QMoE", inputs, attributes, needs_sizes=True)


def grouped_matmul(d: Draw) -> Node:
    experts, rows = d.size(1, 4), d.size(1, 5)
    choices = d.integers(0, experts - 1, rows, d.size(), dtype="int64")
    inputs = [d.reals(rows, 3), d.reals(experts, 3, 3), choices, d.maybe(d.reals(experts, 3))]
    attributes = d.attributes(transB=[0, 1])
    return Node(
        "GroupedMatMul", inputs, attributes, 1, "", 29, needs_sizes=True, oracle=in_reference
    )


FAMILIES = [
    fused_conv,
    fused_gemm,
    diffusion_layer,
    group_norm,
    normalised_group_query_attention,
    multimodal_rotary_embedding,
    linear_attention,
    causal_conv,
    gate,
    mixture_of_experts,
    quantised_mixture_of_experts,
    grouped_matmul,
]
