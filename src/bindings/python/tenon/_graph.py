import json
from collections.abc import Sequence
from typing import Any

from . import _arrays, _core
from ._library import options

Names = str | Sequence[str]


class Graph:
    """A computation that is not compiled yet. A notebook draws it, and `str` lists its nodes."""

    def __init__(self, library: _core.Library, native: _core.Graph) -> None:
        """Internal: use `load_graph`, or an operator's `graph`."""
        self._library = library
        self._native = native
        self._is_spare = False
        self.inputs = _arrays.ports(native.inputs())
        self.outputs = _arrays.ports(native.outputs())

    def _spare(self) -> "Graph":
        """Lets a model take its weights and free each once it is packed, which leaves it empty."""
        self._is_spare = True
        return self

    def gradient(self, *, of: Names = (), with_respect_to: Names = ()) -> "Graph":
        """Appends an output `<x>_gradient` for each x: the gradient of the sum of the outputs `of`.

        By default these are all the real outputs, and all the inputs that they are computed from.
        """
        return self._transformed("gradient", of=of, with_respect_to=with_respect_to)

    def vjp(self, *, of: Names = (), with_respect_to: Names = ()) -> "Graph":
        """Takes one more input `<y>_head` for each y, and gives only `<x>_gradient` for each x."""
        return self._transformed("vjp", of=of, with_respect_to=with_respect_to)

    def jvp(self, *, of: Names = (), with_respect_to: Names = ()) -> "Graph":
        """Takes one more input `<x>_tangent` for each x, and gives only `<y>_tangent` for each y."""
        return self._transformed("jvp", of=of, with_respect_to=with_respect_to)

    def vmap(self, inputs: Names = ()) -> "Graph":
        """Gives these inputs, by default all, and every output a new first axis."""
        return self._transformed("vmap", inputs=inputs)

    @property
    def metadata(self) -> dict[str, Any]:
        """What the model's author says of it, under the names of ONNX's fields."""
        return dict(json.loads(self._native.describe("metadata")))

    def to_dot(self) -> str:
        """Returns it in the language of Graphviz."""
        return self._native.describe("dot")

    def _transformed(self, transform: str, **settings: Names) -> "Graph":
        return Graph(self._library, self._native.transform(transform, options(**settings)))

    def _repr_svg_(self) -> str:
        return self._native.describe("svg")

    def __str__(self) -> str:
        return self._native.describe("text")

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(p.name for p in end) for end in (self.inputs, self.outputs))
        return f"<tenon.Graph ({inputs}) -> {outputs}>"
