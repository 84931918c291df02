"""Calls Tenon on PyTorch's tensors, through bench/bridges/cuda_bridge.cpp."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def checked(result: Any) -> Any:
    if not result:
        raise RuntimeError("Tenon failed, and has printed why")
    return result


def pointers(tensors: list[Any]) -> Any:
    return (ctypes.c_void_p * len(tensors))(*(each.data_ptr() for each in tensors))


def integers(numbers: list[int]) -> Any:
    return (ctypes.c_int64 * len(numbers))(*numbers)


class Bridge:
    """What it opens lasts as long as the process."""

    def __init__(self, library: Path, apart: bool) -> None:
        """Loaded `apart`, it finds the test doubles, and not the libraries that PyTorch has."""
        load = ctypes.CDLL(None).dlmopen
        load.restype = ctypes.c_void_p
        namespace = ctypes.c_long(-1 if apart else 0)
        handle = load(namespace, bytes(library), os.RTLD_NOW)
        self.library = ctypes.CDLL(str(library), handle=handle)

    def call(self, name: str, *arguments: Any) -> Any:
        function = getattr(self.library, f"tenon_{name}")
        is_handle = name.startswith("open")
        function.restype = ctypes.c_void_p if is_handle else ctypes.c_bool
        result = checked(function(*arguments))
        return ctypes.c_void_p(result) if is_handle else result

    def runner(self, context: Any, inputs: list[Any], outputs: list[Any]) -> Callable[[], Any]:
        operands = context, pointers(inputs), pointers(outputs)
        if not inputs[0].is_cuda:
            return lambda: self.call("run", *operands) and outputs
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        return lambda: self.call("enqueue", *operands, stream) and outputs

    def open(self, file: Path, tf32: bool) -> Any:
        return self.call("open", bytes(file), tf32)

    def open_body(self, name: str, inputs: list[Any]) -> Any:
        shapes = [size for each in inputs for size in (each.dim(), *each.shape)]
        return self.call("open_body", name.encode(), integers(shapes), len(inputs))

    def open_decoder(self, file: Path, capacity: int) -> Any:
        return self.call("open_decoder", bytes(file), ctypes.c_int64(capacity))

    def prompt(self, generator: Any, ids: list[int], vocabulary: int) -> Any:
        logits = torch.empty(vocabulary)
        where = ctypes.c_void_p(logits.data_ptr())
        self.call("prompt", generator, integers(ids), ctypes.c_size_t(len(ids)), where)
        return logits

    def decode(self, generator: Any, first: int, steps: int) -> None:
        self.call("decode", generator, ctypes.c_int64(first), steps)
