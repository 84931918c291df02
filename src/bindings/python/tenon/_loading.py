import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _core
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


def library_of(operators: Operators | File | None) -> _core.Library:
    if isinstance(operators, str | os.PathLike):
        operators = load_operators(operators)
    return stock() if operators is None else operators._library.native


def encoded(file: File) -> bytes:
    if b"\0" in (name := os.fsencode(file)):
        raise ValueError("a file's name cannot hold a null byte")
    return name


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
    library = library_of(operators)
    limited = {f"limit.{name}": most for name, most in (limits or {}).items()}
    chosen = options(params=params, expose=expose, **limited)
    if isinstance(source, bytes):
        return Graph(library, library.load_bytes(source, chosen))
    return Graph(library, library.load(encoded(source), chosen))


def load(
    source: File | bytes,
    *,
    operators: Operators | File | None = None,
    params: File | None = None,
    expose: Sequence[str] = (),
    limits: Mapping[str, int] | None = None,
    **settings: Any,
) -> Model:
    """Returns `Model(load_graph(...), **settings)`, or the model of a saved .plan."""
    if not isinstance(source, bytes) and Path(source).suffix.lower() == ".plan":
        if params or expose or limits:
            raise ValueError("params, expose and limits cannot change a saved plan")
        return Model._from_plan(library_of(operators), encoded(source), **settings)
    graph = load_graph(source, operators=operators, params=params, expose=expose, limits=limits)
    return Model(graph._spare(), **settings)
