"""The package's own library, and the options that every library takes as text."""

import functools
from pathlib import Path
from typing import Any

from . import _core

PACKAGE = Path(__file__).parent
STOCK = str(PACKAGE / "libtenon.so")


@functools.cache
def stock() -> _core.Library:
    return _core.Library(STOCK)


def options(**values: Any) -> list[tuple[str, str]]:
    """Leaves out None, and repeats the key of a list."""
    return [
        (key, str(item))
        for key, value in values.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]


def backend(library: _core.Library, device: str, **settings: Any) -> _core.Backend:
    """`device` is "cpu", "cuda", or as in "cuda:1"."""
    kind, _, gpu = device.partition(":")
    return library.backend(options(device=kind, gpu=gpu or None, **settings))
