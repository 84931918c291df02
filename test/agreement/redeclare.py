"""Copies ONNX test cases, with less declared of the shapes of their inputs.

  open       every size is left open
  ranks      likewise, but lists of integers keep their lengths, as these often decide a rank
  shapeless  not even the rank is declared

Each FOLDER is copied to TARGET, under the last two parts of its path.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

# Numbers from onnx.proto.
GRAPH, INPUT, TYPE, TENSOR_TYPE, ELEMENT_TYPE, SHAPE, DIM = 7, 11, 2, 1, 1, 2, 1
INT32, INT64 = 6, 7
# The wire types of protocol buffers.
VARINT, FIXED64, LENGTH_DELIMITED, FIXED32 = 0, 1, 2, 5


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    """Returns the number, and the position after it."""
    end = start + 1
    while data[end - 1] & 0x80:
        end += 1
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[start:end])), end


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """The number of each field, its value, and the whole of its encoding."""
    end = 0
    while (start := end) < len(message):
        key, first = read_varint(message, start)
        if key % 8 == VARINT:
            end = read_varint(message, first)[1]
        elif key % 8 == LENGTH_DELIMITED:
            length, first = read_varint(message, first)
            end = first + length
        else:
            end = first + {FIXED64: 8, FIXED32: 4}[key % 8]
        yield key // 8, message[first:end], message[start:end]


def edited(message: bytes, path: list[int], edit: Callable[[bytes], bytes]) -> bytes:
    """Applies `edit` to each nested message that the numbers of `path` lead to."""
    if not path:
        return edit(message)

    def field(value: bytes) -> bytes:
        value = edited(value, path[1:], edit)
        return varint(8 * path[0] + LENGTH_DELIMITED) + varint(len(value)) + value

    return b"".join(field(value) if n == path[0] else raw for n, value, raw in fields(message))


def with_open_sizes(tensor_type: bytes) -> bytes:
    return edited(tensor_type, [SHAPE, DIM], lambda _: b"")


def with_open_sizes_unless_list(tensor_type: bytes) -> bytes:
    parts = {number: value for number, value, _ in fields(tensor_type)}
    rank = len(list(fields(parts.get(SHAPE, b""))))
    is_list = rank == 1 and parts[ELEMENT_TYPE][0] in (INT32, INT64)
    return tensor_type if is_list else with_open_sizes(tensor_type)


def without_shape(tensor_type: bytes) -> bytes:
    return b"".join(raw for number, _, raw in fields(tensor_type) if number != SHAPE)


EDITS = {"open": with_open_sizes, "ranks": with_open_sizes_unless_list, "shapeless": without_shape}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("how", choices=EDITS)
    parser.add_argument("target", metavar="TARGET", type=Path)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        copy = arguments.target.joinpath(*folder.parts[-2:])
        copy.mkdir(parents=True)
        for item in folder.resolve().iterdir():
            if item.name == "model.onnx":
                path = [GRAPH, INPUT, TYPE, TENSOR_TYPE]
                model = edited(item.read_bytes(), path, EDITS[arguments.how])
                (copy / item.name).write_bytes(model)
            else:
                (copy / item.name).symlink_to(item)


if __name__ == "__main__":
    main()
