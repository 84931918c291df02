import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._graph import Graph
from ._library import options, stock
from ._models import Model
from ._operators import Operators

File = str | os.PathLike[str]


@functools.cache
def opened(file: Path) -> Operators:
    return Operators(file)


def load_operators(file: File) -> Operators:
    """Opens a shared library that has a `TENON_EXPORT`. That runs its code."""
    return opened(Path(file).resolve())


def load_graph(
    source: File | bytes,
    *,
    operators: Operators | File | None = None,
    params: File | None = None,
    expose: Sequence[str] = (),
    limits: Mapping[str, int] | None = None,
) -> Graph:
    """Loads ONNX from a file or its bytes, or MXNet's or Tenon's format from a .json file.

    The model may use the `operators` of a library. `params` is the file of a .json model's weights,
    and `expose` names inputs with defaults that are to be given.
    """
    if isinstance(operators, str | os.PathLike):
        operators = load_operators(operators)
    library = stock() if operators is None else operators._library.native
    limited = {f"limit.{name}": most for name, most in (limits or {}).items()}
    chosen = options(params=params, expose=expose, **limited)
    if isinstance(source, bytes):
        return Graph(library, library.load_bytes(source, chosen))
    if b"\0" in (file := os.fsencode(source)):
        raise ValueError("a file's name cannot hold a null byte")
    return Graph(library, library.load(file, chosen))


def load(
    source: File | bytes,
    *,
    operators: Operators | File | None = None,
    params: File | None = None,
    expose: Sequence[str] = (),
    limits: Mapping[str, int] | None = None,
    **settings: Any,
) -> Model:
    """Returns `Model(load_graph(...), **settings)`."""
    graph = load_graph(source, operators=operators, params=params, expose=expose, limits=limits)
    return Model(graph, **settings)
