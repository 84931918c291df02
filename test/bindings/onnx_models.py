"""Writes small ONNX models, with nothing but the standard library.

usage: onnx_models.py FOLDER
"""

import struct
import sys
from collections.abc import Sequence
from pathlib import Path

F32, I64, STRING, BOOL, BF16 = 1, 7, 8, 9, 16
WEIGHTS = [[0.5 * row - column for column in range(3)] for row in range(4)]
BIAS = [1.0, 2.0, 3.0]
TAPS = [0.5, -1.0, 2.0]
VOCABULARY = 7
EMBEDDINGS = [[(5 * token + 3 * i) % 7 - 3.0 for i in range(4)] for token in range(VOCABULARY)]
HEAD = [
    [(3 * i + token * token) % 5 - 2 + token / 16 for token in range(VOCABULARY)] for i in range(4)
]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value >> 7)


def field(number: int, *values: int | str | bytes) -> bytes:
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def tensor(dtype: int, *shape: int | str) -> bytes:
    dims = field(1, *(field(1 if isinstance(size, int) else 2, size) for size in shape))
    return field(1, field(1, dtype) + field(2, dims))


def sequence(held: bytes) -> bytes:
    return field(4, field(1, held))


def optional(held: bytes) -> bytes:
    return field(9, field(1, held))


def scores_by(key: int) -> bytes:
    return field(5, field(1, key) + field(2, tensor(F32)))


def typed(name: str, type: bytes) -> bytes:
    return field(1, name) + field(2, type)


def port(name: str, dtype: int, *shape: int | str) -> bytes:
    return typed(name, tensor(dtype, *shape))


def constant(name: str, dtype: int, shape: Sequence[int], values: Sequence[float]) -> bytes:
    data = struct.pack(f"<{len(values)}{'f' if dtype == F32 else 'q'}", *values)
    return field(1, *shape) + field(2, dtype) + field(8, name) + field(9, data)


def node(op: str, inputs: str, outputs: str, **attributes: int | list[int] | bytes) -> bytes:
    """Names are parted by commas."""
    encoded = field(1, *inputs.split(",")) + field(2, *outputs.split(",")) + field(4, op)
    for name, value in attributes.items():
        if isinstance(value, list):
            held = field(8, *value) + field(20, 7)
        else:
            held = (
                field(3, value) + field(20, 2)
                if isinstance(value, int)
                else field(6, value) + field(20, 5)
            )
        encoded += field(5, field(1, name) + held)
    return encoded


def graph(
    inputs: list[bytes], nodes: list[bytes], outputs: list[bytes], constants: Sequence[bytes] = ()
) -> bytes:
    return (
        field(1, *nodes)
        + field(2, "tiny")
        + field(5, *constants)
        + field(11, *inputs)
        + field(12, *outputs)
    )


def model(body: bytes) -> bytes:
    labels = field(14, field(1, "labels") + field(2, "a,b,c"))
    return field(1, 9) + field(2, "tests") + field(7, body) + field(8, field(2, 18)) + labels


def flat(rows: list[list[float]]) -> list[float]:
    return [value for row in rows for value in row]


AFFINE = model(
    graph(
        [port("x", F32, "batch", 4)],
        [node("MatMul", "x,w", "h"), node("Add", "h,b", "y")],
        [port("y", F32, "batch", 3)],
        [constant("w", F32, [4, 3], flat(WEIGHTS)), constant("b", F32, [3], BIAS)],
    )
)

# Its second output has a size that depends on data.
PAIR = model(
    graph(
        [port("a", F32, "n"), port("b", I64, "n")],
        [
            node("Cast", "b", "c", to=F32),
            node("Mul", "a,c", "product"),
            node("NonZero", "b", "where"),
        ],
        [port("product", F32, "n"), port("where", I64, 1, "found")],
    )
)

NEGATE_BF16 = model(graph([port("x", BF16, "n")], [node("Neg", "x", "y")], [port("y", BF16, "n")]))

UNKNOWN = model(graph([port("x", F32, 1)], [node("Frobnicate", "x", "y")], [port("y", F32, 1)]))

CAUSAL = model(
    graph(
        [port("x", F32, 1, 1, "time")],
        [node("Conv", "x,taps", "y", pads=[2, 0])],
        [port("y", F32, 1, 1, "time")],
        [constant("taps", F32, [1, 1, 3], TAPS)],
    )
)

# The logits are those of the sum of all tokens' embeddings, with the last counted twice.
DECODER = model(
    graph(
        [
            port("input_ids", I64, "batch", "new"),
            port("past_key_values.0.key", F32, "batch", 1, "past", 4),
        ],
        [
            node("Gather", "embeddings,input_ids", "x"),
            node("Unsqueeze", "x,one", "keys"),
            node("Concat", "past_key_values.0.key,keys", "present.0.key", axis=2),
            node("ReduceSum", "present.0.key,two", "total", keepdims=0),
            node("Add", "x,total", "h"),
            node("MatMul", "h,head", "logits"),
        ],
        [
            port("logits", F32, "batch", "new", VOCABULARY),
            port("present.0.key", F32, "batch", 1, "all", 4),
        ],
        [
            constant("embeddings", F32, [VOCABULARY, 4], flat(EMBEDDINGS)),
            constant("head", F32, [4, VOCABULARY], flat(HEAD)),
            constant("one", I64, [1], [1]),
            constant("two", I64, [1], [2]),
        ],
    )
)

# It takes the cosine of x so many times.
ENDLESS = model(
    graph(
        [port("trips", I64), port("x", F32, "n")],
        [
            node(
                "Loop",
                "trips,,x",
                "y",
                body=graph(
                    [port("trip", I64), port("go", BOOL), port("old", F32, "n")],
                    [node("Identity", "go", "again"), node("Cos", "old", "new")],
                    [port("again", BOOL), port("new", F32, "n")],
                ),
            )
        ],
        [port("y", F32, "n")],
    )
)

# It reverses the axes of its words and appends x to its list. The rest it passes on.
KINDS = {
    "words": tensor(STRING, "rows", 2),
    "list": sequence(tensor(F32)),
    "maybe": optional(tensor(I64, 2)),
    "counts": scores_by(STRING),
    "scores": sequence(scores_by(I64)),
}
DATA = model(
    graph(
        [*(typed(name, type) for name, type in KINDS.items()), port("x", F32, "n")],
        [
            node("Transpose", "words", "new_words"),
            node("SequenceInsert", "list,x", "new_list"),
            *(node("Identity", name, f"new_{name}") for name in ["maybe", "counts", "scores"]),
        ],
        [typed(f"new_{name}", type) for name, type in KINDS.items()],
    )
)

if __name__ == "__main__":
    files = {
        "affine": AFFINE,
        "causal": CAUSAL,
        "data": DATA,
        "decoder": DECODER,
        "endless": ENDLESS,
    }
    for name, contents in files.items():
        (Path(sys.argv[1]) / f"{name}.onnx").write_bytes(contents)
