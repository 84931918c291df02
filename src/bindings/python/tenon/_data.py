"""The strings, sequences, optionals and maps of ONNX models, in the forms that ONNX Runtime has."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from . import _arrays, _core
from ._arrays import Port
from ._errors import Error

ONNX_TYPES = {"float32": "float", "float64": "double"}


class Kind(enum.IntEnum):
    """The C API's `tenon_kind`."""

    TENSOR = 1
    STRINGS = 2
    SEQUENCE = 3
    MAP = 4
    OPTIONAL = 5


class DataType(NamedTuple):
    kind: Kind
    port: Port
    parts: tuple["DataType", ...]

    def element_name(self) -> str:
        dtype = "string" if self.kind == Kind.STRINGS else self.port.dtype or "undefined"
        return ONNX_TYPES.get(dtype, dtype.replace("_", ""))

    def onnx_name(self) -> str:
        if self.kind == Kind.MAP:
            return f"map({self.parts[0].element_name()},{self.parts[1].onnx_name()})"
        if not self.parts:
            return f"tensor({self.element_name()})"
        return f"{'seq' if self.kind == Kind.SEQUENCE else 'optional'}({self.parts[0].onnx_name()})"

    def whole_port(self) -> Port:
        """Its dtype is "string" for strings, and ONNX's name for what is no array."""
        if self.kind == Kind.TENSOR:
            return self.port
        shape = self.parts[0].port.shape if self.kind == Kind.OPTIONAL else self.port.shape
        return Port(self.port.name, self.onnx_name() if self.parts else "string", shape)


def types(described: Sequence[tuple[int, Any, Any]]) -> tuple[DataType, ...]:
    return tuple(
        DataType(Kind(kind), _arrays.ports([port])[0], types(parts))
        for kind, port, parts in described
    )


def string_array(strings: list[str], shape: Sequence[int]) -> Any:
    """The extension calls this."""
    return numpy.array(strings, object).reshape(shape)


def shared(value: Any, type: DataType) -> Any:
    """Returns what the extension takes."""
    if value is None:
        return None
    kind, port, parts = type
    if kind == Kind.TENSOR:
        return _arrays.shared(value, port)
    if kind == Kind.OPTIONAL:
        return shared(value, parts[0])
    if kind == Kind.STRINGS:
        array = value if isinstance(value, numpy.ndarray) else numpy.array(value, object)
        strings = array.ravel().tolist()
        if not all(isinstance(each, str | bytes) for each in strings):
            raise Error(f'input "{port.name}": it must hold only strings')
        return [kind, strings, array.shape]
    # ONNX Runtime also takes a list of one map.
    if kind == Kind.MAP and isinstance(value, list) and len(value) == 1:
        value = value[0]
    if kind == Kind.MAP and isinstance(value, Mapping):
        return [kind, [shared(list(value), parts[0]), shared(list(value.values()), parts[1])]]
    if kind == Kind.SEQUENCE and isinstance(value, list | tuple):
        return [kind, [shared(item, parts[0]) for item in value]]
    wanted = "a dict" if kind == Kind.MAP else "a list"
    raise Error(f'input "{port.name}": it must be {wanted}, not {value.__class__.__name__}')


def run(
    native: _core.Model,
    inputs: Sequence[DataType],
    values: Sequence[Any],
    names: Sequence[str] | None,
) -> list[Any]:
    by_key: dict[Any, DataType] = (
        dict(enumerate(inputs)) if names is None else {each.port.name: each for each in inputs}
    )
    # The library refuses a value that no input is for.
    given = [
        shared(value, by_key[key]) if key in by_key else None
        for key, value in zip(names or range(len(values)), values, strict=True)
    ]
    return native.run_data(given, names)
