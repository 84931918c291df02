"""Random nodes that ONNX Runtime's CPU kernels can run, for onnx_transformers.py."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy


@dataclass
class Node:
    op: str
    # None stands for an input that is left out.
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int = 1
    domain: str = "com.microsoft"
    opset: int = 22
    # By input, where it lies beyond a length. Tenon gets NaN there.
    unset: dict[int, Any] = field(default_factory=dict)
    # The outputs that are f32 whatever the inputs are.
    in_f32: tuple[int, ...] = ()
    f32_inputs: tuple[int, ...] = ()
    # Whether the model must declare the sizes of its inputs, as it would those of weights.
    needs_sizes: bool = False
    # In place of ONNX Runtime, it takes the model and the inputs, and gives the outputs.
    oracle: Callable[[Any, list[Any]], list[Any]] | None = None


class Draw:
    def __init__(self, seed: int) -> None:
        self.random = numpy.random.default_rng(seed)

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.random.random() < probability)

    def size(self, low: int = 1, high: int = 3) -> int:
        return int(self.random.integers(low, high + 1))

    def one_of(self, *choices: Any) -> Any:
        return choices[self.size(0, len(choices) - 1)]

    def maybe(self, value: Any) -> Any:
        return value if self.chance() else None

    def reals(self, *shape: int) -> Any:
        return self.random.standard_normal(shape).astype("float32")

    def integers(self, low: int, high: int, *shape: int, dtype: str = "int32") -> Any:
        return self.random.integers(low, high + 1, shape).astype(dtype)

    def attributes(self, **choices: list[Any]) -> dict[str, Any]:
        """About half of the attributes, each with one of its values."""
        return {name: self.one_of(*values) for name, values in choices.items() if self.chance()}

    def score_bias(self, batch: int, heads: int, queries: int, keys: int) -> Any:
        return self.maybe(self.reals(self.one_of(1, batch), self.one_of(1, heads), queries, keys))


def beyond(lengths: Any, steps: int) -> Any:
    """Whether each row of a [batch, heads, steps, size] lies beyond its sequence's length."""
    return numpy.arange(steps).reshape(-1, 1) >= numpy.reshape(lengths, (-1, 1, 1, 1))


def activation(d: Draw) -> Node:
    op = d.one_of("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
    x = 3 * d.reals(*[d.size() for _ in range(d.size())])
    has_bias = op == "BiasGelu" or (op == "FastGelu" and d.chance())
    attributes = d.attributes(alpha=[1.0, -0.5]) if op == "QuickGelu" else {}
    return Node(op, [x, d.reals(x.shape[-1])] if has_bias else [x], attributes)


def fused_matmul(d: Draw) -> Node:
    attributes = d.attributes(alpha=[1e-4, -2e-5], transA=[0, 1], transB=[0, 1])
    batch = [d.size() for _ in range(d.size(0, 2))]
    if batch:
        attributes |= d.attributes(transBatchA=[0, 1], transBatchB=[0, 1])
    moves_batch = attributes.get("transBatchA") or attributes.get("transBatchB")
    # With a small alpha, the product alone is beyond f16.
    magnitude = 300 if "alpha" in attributes else 1
    depth = d.size()

    def operand(name: str, rows: int, columns: int) -> Any:
        may_be_vector = not moves_batch and not (name == "B" and attributes.get("transA"))
        if may_be_vector and d.chance(0.2):
            return magnitude * d.reals(depth)
        if attributes.get(f"trans{name}"):
            rows, columns = columns, rows
        if attributes.get(f"transBatch{name}"):
            return magnitude * d.reals(rows, *batch, columns)
        return magnitude * d.reals(*batch, rows, columns)

    inputs = [operand("A", d.size(), depth), operand("B", depth, d.size())]
    return Node("FusedMatMul", inputs, attributes)


def skip_layer_norm(d: Draw) -> Node:
    shape = [d.size() for _ in range(d.size(1, 2))] + [d.size(3, 9)]
    skip = d.one_of(shape, shape[-2:], [1, *shape[-2:]]) if len(shape) == 3 else shape
    op, vectors = d.one_of(("SkipLayerNormalization", 2), ("SkipSimplifiedLayerNormalization", 1))
    # Large terms have a sum that is beyond f16.
    magnitude = d.one_of(1, 60000)
    terms = [magnitude * numpy.tanh(d.reals(*each)) for each in (shape, skip)]
    inputs = [*terms, d.reals(shape[-1])] + [d.maybe(d.reals(shape[-1])) for _ in range(vectors)]
    return Node(op, inputs, d.attributes(epsilon=[1e-5, 0.5]), d.one_of(1, 4), in_f32=(1, 2))


def embed_layer_norm(d: Draw) -> Node:
    batch, steps, width = d.size(), d.size(), d.size(3, 9)
    segments = d.maybe(d.reals(2, width))
    inputs = [
        d.integers(0, 4, batch, steps),
        None if segments is None else d.maybe(d.integers(0, 1, batch, steps)),
        d.reals(5, width),
        d.reals(4, width),
        segments,
        d.reals(width),
        d.reals(width),
        d.maybe(d.integers(0, 2, batch, steps)),
        d.maybe(d.integers(0, 3, d.one_of(1, batch), steps)),
    ]
    attributes = d.attributes(epsilon=[1e-5, 0.5], mask_index_type=[1])
    return Node("EmbedLayerNormalization", inputs, attributes, d.size(2, 3))


def rotary_embedding(d: Draw) -> Node:
    batch, heads, steps, pairs = d.size(), d.size(), d.size(), d.size(1, 4)
    x = d.one_of(d.reals(batch, heads, steps, 2 * pairs), d.reals(batch, steps, heads * 2 * pairs))
    attributes = d.attributes(interleaved=[0, 1], rotary_embedding_dim=[2 * d.size(1, pairs)])
    rotated = attributes.get("rotary_embedding_dim", 2 * pairs) // 2
    positions = d.integers(0, 7, batch, steps, dtype="int64")
    if d.chance():
        positions = d.maybe(positions)
        rows = (batch, steps) if positions is None else (8,)
        inputs = [x, d.reals(*rows, rotated), d.reals(*rows, rotated), positions]
        return Node("RotaryEmbedding", inputs, attributes | {"num_heads": heads}, 1, "", 23)
    if "rotary_embedding_dim" in attributes or d.chance():
        attributes["num_heads"] = heads
    attributes |= d.attributes(scale=[2.0], is_packed_batching=[1])
    width = d.one_of(pairs, rotated)
    positions = d.one_of(positions, d.integers(0, 4, 1, dtype="int64"))
    return Node("RotaryEmbedding", [x, positions, d.reals(8, width), d.reals(8, width)], attributes)


def penalising_attributes(d: Draw, heads: int) -> dict[str, Any]:
    chosen = d.attributes(scale=[0.0, 0.3], mask_filter_value=[-1.5, -1e30], unidirectional=[0, 1])
    return chosen | {"num_heads": heads}


def padding_masks(d: Draw, batch: int, queries: int, keys: int) -> list[Any]:
    lengths = [d.integers(0, keys + 1, count) for count in (batch, 3 * batch + 2)]
    return [None, *lengths, d.integers(-1, 2, batch, keys), d.integers(0, 1, batch, queries, keys)]


def projected_attention(d: Draw) -> Node:
    batch, heads, steps, size, features = (d.size() for _ in range(5))
    attributes = penalising_attributes(d, heads)
    past = d.maybe(d.reals(2, batch, heads, d.size(0, 2), size))
    sizes = [heads * size] * 3
    if past is None and d.chance():
        sizes[2] = heads * d.size()
        attributes["qkv_hidden_sizes"] = sizes
    keys = steps + (0 if past is None else past.shape[3])
    masks = padding_masks(d, batch, steps, keys)
    masks += [d.integers(0, keys, 2 * batch), d.integers(0, 1, d.one_of(1, batch), 1)]
    inputs = [
        d.reals(batch, steps, features),
        d.reals(features, sum(sizes)),
        d.maybe(d.reals(sum(sizes))),
        d.one_of(*masks),
        past,
        d.score_bias(batch, heads, steps, keys) if past is None else None,
    ]
    return Node("Attention", inputs, attributes, 1 if "qkv_hidden_sizes" in attributes else 2)


def multi_head_attention(d: Draw) -> Node:
    batch, heads, queries, added, size = (d.size() for _ in range(5))
    form = d.one_of("plain", "by heads", "past", "shared buffer")
    width = d.size() if form == "plain" else size
    filled = d.size(0, 3) if form in ("past", "shared buffer") else 0
    keys = filled + added
    key, value = (
        d.reals(batch, heads, added, n) if form == "by heads" else d.reals(batch, added, heads * n)
        for n in (size, width)
    )
    inputs = [
        d.reals(batch, queries, heads * size),
        key,
        value,
        d.maybe(d.reals(heads * (2 * size + width))),
        d.one_of(*padding_masks(d, batch, queries, keys)),
        d.score_bias(batch, heads, queries, keys),
    ]
    outputs = d.one_of(1, 3, 4)
    if form == "past":
        inputs += [d.reals(batch, heads, filled, size) for _ in range(2)]
        outputs = d.size(3, 4)
    if form == "shared buffer":
        inputs += [d.reals(batch, heads, keys + 2, size) for _ in range(2)]
        inputs.append(numpy.array([filled], "int32"))
        outputs = 3
    return Node("MultiHeadAttention", inputs, penalising_attributes(d, heads), outputs)


def group_query_attention(d: Draw) -> Node:
    form = d.one_of("prompt", "decoding", "later prompt")
    batch = 1 if form == "later prompt" else d.size()
    steps = 1 if form == "decoding" else d.size(1, 4)
    key_heads, size = d.size(1, 2), d.one_of(16, 32)
    heads = key_heads * d.size(1, 2)
    longest = steps if form == "prompt" else steps + d.size()
    lengths = d.integers(1 if form == "prompt" else steps, longest, batch)
    attributes = d.attributes(
        scale=[0.0, 0.3], softcap=[1.5], do_rotary=[1], rotary_interleaved=[1]
    )
    # ONNX Runtime's two kernels disagree on what a padded step gives if there is a window.
    if lengths.min() >= steps and d.chance():
        attributes["local_window_size"] = d.size(-1, 3)
    elif d.chance(0.3):
        attributes["causal"] = 0

    capacity = d.one_of(longest - steps, longest, longest + 2)
    past = [d.reals(batch, key_heads, capacity, size) for _ in range(2)]
    added = 0 if capacity >= longest and d.chance(0.2) else steps
    sequences = [d.reals(batch, steps, heads * size)]
    sequences += [d.reals(batch, added, key_heads * size) for _ in range(2)]
    if added and d.chance():
        sequences = [numpy.concatenate(sequences, axis=2), None, None]
    unset = dict.fromkeys([3, 4], beyond(lengths - added, capacity))
    if form == "prompt" and added and d.chance():
        past, unset = [None, None], {}

    pairs = d.one_of(8, size // 2)
    has_tables = "do_rotary" in attributes or d.chance()
    inputs = [
        *sequences,
        *past,
        lengths - 1,
        numpy.array(longest, "int32"),
        *[d.reals(12, pairs) if has_tables else None for _ in range(2)],
        d.maybe(d.integers(0, 7, batch, steps + d.size(0, 1), dtype="int64")),
        d.score_bias(batch, heads, steps, longest),
        d.reals(heads) if d.chance(0.3) else None,
    ]
    attributes |= d.attributes(smooth_softmax=[-1, 1])
    attributes |= {"num_heads": heads, "kv_num_heads": key_heads}
    return Node("GroupQueryAttention", inputs, attributes, 3, unset=unset)


def standard_attention(d: Draw) -> Node:
    batch, key_heads, queries, added, size, width = (d.size() for _ in range(6))
    heads = key_heads * d.size(1, 2)
    attributes = d.attributes(
        scale=[0.3], softcap=[1.5], is_causal=[0, 1], softmax_precision=[1, 11]
    )
    attributes["qk_matmul_output_mode"] = d.size(0, 3)
    shapes = [(heads, queries, size), (key_heads, added, size), (key_heads, added, width)]
    if is_joined := d.chance():
        attributes |= {"q_num_heads": heads, "kv_num_heads": key_heads}
    inputs = [
        d.reals(batch, s, h * n) if is_joined else d.reals(batch, h, s, n) for h, s, n in shapes
    ]
    form = d.one_of("plain", "past", "lengths")
    filled = d.size() if form == "past" else 0
    mask_shape = (d.one_of(1, batch), d.one_of(1, heads), queries, filled + added)[d.size(0, 2) :]
    mask = d.reals(*mask_shape)
    inputs.append(d.one_of(None, mask, mask > -0.5, numpy.where(mask > -1, mask, -numpy.inf)))
    node = Node("Attention", inputs, attributes, 4, "", d.size(23, 24))
    if form == "past":
        inputs += [d.reals(batch, key_heads, filled, n) for n in (size, width)]
        # Against ONNX's text, ONNX Runtime lets a single query see all the new keys.
        if queries == 1 and added > 1:
            attributes["is_causal"] = 0
    if form == "lengths":
        lengths = d.integers(0, added, batch, dtype="int64")
        inputs += [None, None, lengths]
        node.opset = 24
        if d.chance():
            unset = beyond(lengths, added)
            node.outputs, node.unset = 1, dict.fromkeys([1, 2], unset[:, 0] if is_joined else unset)
    return node


def recurrent(d: Draw) -> Node:
    op, gates, functions = d.one_of(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    # ONNX Runtime's GRU aborts on a sequence of no steps.
    steps, batch, features, units = d.size(int(op == "GRU"), 4), d.size(), d.size(), d.size()
    attributes = d.attributes(direction=["forward", "reverse", "bidirectional"], clip=[0.7])
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    if d.chance():
        names = """Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu
            Softsign Softplus""".split()  # noqa: SIM905
        count = directions * functions
        attributes["activations"] = [d.one_of(*names) for _ in range(count)]
        for parameter in ("activation_alpha", "activation_beta"):
            attributes[parameter] = [d.one_of(0.25, 0.5, 0.75) for _ in range(count)]
    lengths = d.maybe(d.integers(0, steps, batch))
    inputs = [
        d.reals(steps, batch, features),
        d.reals(directions, gates * units, features) / 2,
        d.reals(directions, gates * units, units) / 2,
        d.maybe(d.reals(directions, 2 * gates * units) / 2),
        lengths,
        d.maybe(d.reals(directions, batch, units)),
    ]
    if op == "GRU":
        attributes |= d.attributes(linear_before_reset=[0, 1])
    if op == "LSTM":
        attributes |= d.attributes(input_forget=[0, 1])
        inputs += [
            d.maybe(d.reals(directions, batch, units)),
            d.maybe(d.reals(directions, 3 * units) / 2),
        ]
    # After no steps, ONNX Runtime leaves an LSTM's last memory unset.
    outputs = 3 if op == "LSTM" and steps > 0 else 2
    node = Node(op, inputs, attributes | {"hidden_size": units}, outputs, "")
    if lengths is not None:
        node.unset[0] = numpy.arange(steps).reshape(-1, 1, 1) >= lengths.reshape(-1, 1)
    return node


def n_bit_product(d: Draw) -> Node:
    bits, block = d.one_of(2, 4, 8), d.one_of(16, 32, 64)
    depth, columns = d.size(1, 150), d.size(1, 40)
    blocks = -(-depth // block)
    codes = d.integers(0, 255, columns, blocks, block * bits // 8, dtype="uint8")
    zeros = d.maybe(d.integers(0, 255, columns, -(-blocks * bits // 8), dtype="uint8"))
    if bits == 4 and d.chance(0.2):
        zeros = 8 + d.reals(columns, blocks)
    scales = d.reals(columns, blocks) / 2**bits
    inputs = [d.reals(d.size(), d.size(), depth), codes, scales, zeros, None]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return Node("MatMulNBits", [*inputs, d.maybe(d.reals(columns))], attributes)


def block_gather(d: Draw) -> Node:
    bits, block, rows, blocks = d.one_of(2, 4, 8), d.one_of(16, 32), d.size(1, 9), d.size(1, 5)
    codes = d.integers(0, 255, rows, blocks * block * bits // 8, dtype="uint8")
    zeros = d.maybe(d.integers(0, 255, rows, -(-blocks * bits // 8), dtype="uint8"))
    inputs = [codes, d.integers(-rows, rows - 1, d.size(), 2), d.reals(rows, blocks), zeros]
    return Node("GatherBlockQuantized", inputs, {"bits": bits, "block_size": block})


FAMILIES = [
    n_bit_product,
    block_gather,
    activation,
    fused_matmul,
    skip_layer_norm,
    embed_layer_norm,
    rotary_embedding,
    projected_attention,
    multi_head_attention,
    group_query_attention,
    standard_attention,
    recurrent,
]
