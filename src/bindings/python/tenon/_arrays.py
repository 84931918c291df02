"""Takes the arrays of NumPy, PyTorch and JAX, and gives results of the same kind.

Neither PyTorch nor JAX is imported here: whoever has one's arrays has imported it.
"""

import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from . import _core
from ._errors import Error

# The C API's code for each type, by the name that all three give it.
CODES = {
    "bool": 0x10806,
    **{f"int{bits}": 0x10000 | bits << 8 for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": 0x10001 | bits << 8 for bits in (8, 16, 32, 64)},
    **{f"float{bits}": 0x10002 | bits << 8 for bits in (16, 32, 64)},
    **{f"complex{bits}": 0x10005 | bits << 8 for bits in (64, 128)},
}
IN_NUMPY = frozenset(map(numpy.dtype, CODES))
CODES |= {
    "bfloat16": 0x11004,
    "float8_e4m3fn": 0x1080A,
    "float8_e4m3fnuz": 0x1080B,
    "float8_e5m2": 0x1080C,
    "float8_e5m2fnuz": 0x1080D,
    "float8_e8m0fnu": 0x1080E,
}
NAMES = {code: name for name, code in CODES.items()}
GPU_ALIGNMENT = 16


class Port(NamedTuple):
    """An input or an output. What is not known is None, and an open size may have a name."""

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None


def ports(described: Sequence[tuple[str, int, list[tuple[int, str]] | None]]) -> tuple[Port, ...]:
    return tuple(
        Port(
            name,
            NAMES.get(code),
            None if axes is None else tuple(n if n >= 0 else label or None for n, label in axes),
        )
        for name, code, axes in described
    )


class Memory(NamedTuple):
    """Dense elements that NumPy's buffers cannot describe. The extension reads it by position."""

    address: int
    code: int
    shape: Sequence[int]
    # -1 for the host.
    gpu: int
    owner: Any


@functools.cache
def dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def code_of(dtype: Any) -> int:
    name = dtype_name(dtype)
    if name not in CODES:
        raise TypeError(f"Tenon has no type for {name}")
    return CODES[name]


def viewed_as(array: Any, code: int) -> Any:
    """The extension calls this for a result of a type that NumPy lacks."""
    try:
        import ml_dtypes
    except ImportError:
        raise Error(f"a result is {NAMES[code]}, for which NumPy needs ml_dtypes") from None
    return array.view(getattr(ml_dtypes, NAMES[code]))


def is_of(array: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def memory_of_tensor(tensor: Any) -> Memory:
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError("its gradient would be lost; detach it, or use an operator's .torch form")
    if not (tensor.is_cpu or tensor.is_cuda):
        raise TypeError(f"it is on {tensor.device}")
    dense = tensor.resolve_conj().resolve_neg().contiguous()
    if dense.is_cuda and dense.data_ptr() % GPU_ALIGNMENT:
        dense = dense.clone()
    gpu = dense.device.index if dense.is_cuda else -1
    return Memory(dense.data_ptr(), code_of(dense.dtype), dense.shape, gpu, dense)


def as_numpy(value: Any, dtype: str | None) -> Any:
    """Python's own numbers and lists take `dtype`. An array is never converted."""
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return numpy.from_dlpack(value)
    array = numpy.asarray(value)
    if dtype is None or hasattr(value, "dtype") or array.dtype.kind not in "biufc":
        return array
    converted = array.astype(dtype)
    if converted.dtype.kind in "biu" and (converted != array).any():
        raise TypeError(f"its values do not fit {dtype}")
    return converted


def shared(value: Any, port: Port) -> Any:
    """Returns what the extension takes. It copies only an array that is not dense and native."""
    try:
        if is_of(value, "torch", "Tensor"):
            return memory_of_tensor(value)
        array = as_numpy(value, port.dtype)
        code = code_of(array.dtype)
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        array = numpy.require(array, native, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise Error(f'input "{port.name}": {error}') from None
    return array if native in IN_NUMPY else Memory(array.ctypes.data, code, array.shape, -1, array)


def run_on_gpu(
    model: _core.Model, inputs: list[Any], names: Sequence[str] | None, outputs: int, device: Any
) -> list[Any]:
    """PyTorch allocates the results, and the run joins its current stream."""
    torch = sys.modules["torch"]
    results = [
        torch.empty(shape, dtype=getattr(torch, NAMES[code]), device=device)
        for code, shape in model.infer(inputs, names, outputs)
    ]
    stream = torch.cuda.current_stream(device).cuda_stream
    model.enqueue(inputs, names, [memory_of_tensor(each) for each in results], stream)
    return results


def run(
    native: _core.Model | _core.Stream,
    inputs: Sequence[Port],
    outputs: int,
    arrays: Sequence[Any],
    names: Sequence[str] | None,
) -> list[Any]:
    """The results are PyTorch's if an input is, or else JAX's if one is, or else NumPy's."""
    for array in arrays:
        if type(array) is not numpy.ndarray or array.dtype not in IN_NUMPY:
            break
        if not ((flags := array.flags).c_contiguous and flags.aligned):
            break
    else:
        return native.run(list(arrays), names, outputs, True)

    by_key: dict[Any, Port] = (
        dict(enumerate(inputs)) if names is None else {p.name: p for p in inputs}
    )
    given = [
        shared(array, by_key.get(key) or Port(str(key), None, None))
        for key, array in zip(names or range(len(arrays)), arrays, strict=True)
    ]
    if tensors := [array for array in arrays if is_of(array, "torch", "Tensor")]:
        if tensors[0].is_cuda and isinstance(native, _core.Model):
            return run_on_gpu(native, given, names, outputs, tensors[0].device)
        wrap = sys.modules["torch"].from_dlpack
    elif any(is_of(array, "jax", "Array") for array in arrays):
        wrap = sys.modules["jax"].numpy.from_dlpack
    else:
        return native.run(given, names, outputs, True)
    return [wrap(result) for result in native.run(given, names, outputs, False)]
