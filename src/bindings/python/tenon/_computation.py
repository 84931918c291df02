"""What the hosts run: an operator, after any chain of derivatives and batches.

The derivative of a computation is another, so a host that can differentiate one has every order.
None depends on sizes, so each is compiled once.
"""

import functools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from . import _arrays, _core
from ._errors import Error
from ._graph import Graph
from ._library import backend

# The name of a dtype, and sizes. PyTorch's may be symbols.
ArrayType = tuple[str, tuple[Any, ...]]
Axes = tuple[tuple[int | str, ...], ...]
# A size as a sum of terms, each a coefficient and the labels of its factors.
Terms = list[list[Any]]


class Step(NamedTuple):
    """A method of `Graph`, and the positions of the inputs and outputs that it is applied to."""

    transform: Literal["vjp", "jvp", "vmap"]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...] = ()


class Computation(NamedTuple):
    operator: str
    attributes: tuple[tuple[str, str], ...]
    # The dtype and rank of each of the operator's inputs, or None for one that is left out.
    inputs: tuple[tuple[str, int] | None, ...]
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "Computation":
        return self._replace(steps=(*self.steps, step))

    def before_last_step(self) -> "Computation":
        return self._replace(steps=self.steps[:-1])

    def to_text(self) -> str:
        return json.dumps(self)


@functools.lru_cache(1024)
def computation_of_text(text: str) -> Computation:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    operator, attributes, inputs, steps = frozen(json.loads(text))
    return Computation(operator, attributes, inputs, tuple(Step(*step) for step in steps))


def is_differentiable(dtype: Any) -> bool:
    return _arrays.dtype_name(dtype).startswith(("float16", "float32", "float64", "bf", "complex"))


class Compiled(NamedTuple):
    native: _core.Model
    inputs: tuple[_arrays.Port, ...]
    output_count: int

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        return _arrays.run(self.native, self.inputs, self.output_count, arrays, None)


def labellings(shapes: Sequence[tuple[Any, ...]]) -> Iterator[Sequence[tuple[Any, ...]]]:
    """Yields the shapes with ever fewer symbols. PyTorch guards each question that this asks."""
    yield shapes

    # Broadcasting needs to know which sizes are equal.
    def earliest_equal(size: Any, axis: int) -> Any:
        aligned = (shape[axis] for shape in shapes if len(shape) >= -axis)
        return next(other for other in aligned if other is size or other == size)

    yield [tuple(earliest_equal(s[axis], axis) for axis in range(-len(s), 0)) for s in shapes]
    yield [tuple(map(int, shape)) for shape in shapes]


class Library:
    """Builds and keeps the computations of one operator library."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.native = _core.Library(file)
        # An attribute that changes from call to call must not fill the memory.
        self.compiled = functools.lru_cache(256)(self._compile)
        self._output_terms = functools.lru_cache(1024)(self._find_output_terms)
        self._backend = functools.cache(functools.partial(backend, self.native))

    def graph(self, computation: Computation, axes: Axes | None = None) -> Graph:
        """All sizes are open, unless `axes` has sizes or names for the operator's inputs."""
        shapes = iter(axes or ())
        inputs = [
            (_arrays.CODES[each[0]], next(shapes, ("",) * each[1])) if each else (0, ())
            for each in computation.inputs
        ]
        native = self.native.graph_of_operator(computation.operator, computation.attributes, inputs)
        graph = Graph(self.native, native)
        for step in computation.steps:
            xs = [graph.inputs[i].name for i in step.inputs]
            ys = [graph.outputs[i].name for i in step.outputs]
            if step.transform == "vmap":
                graph = graph.vmap(xs)
            else:
                graph = getattr(graph, step.transform)(of=ys, with_respect_to=xs)
        return graph

    def _compile(
        self, computation: Computation, device: str = "cpu", threads: int | None = None
    ) -> Compiled:
        graph = self.graph(computation)
        native = graph._native.model(self._backend(device, threads=threads), [])
        return Compiled(native, graph.inputs, len(graph.outputs))

    def output_types(
        self, computation: Computation, inputs: Sequence[ArrayType]
    ) -> list[ArrayType]:
        if not computation.steps:
            return self._operator_types(computation, [shape for _, shape in inputs])
        step, before = computation.steps[-1], computation.before_last_step()
        if step.transform == "vjp":
            return [inputs[i] for i in step.inputs]
        if step.transform == "jvp":
            outputs = self.output_types(before, inputs[: -len(step.inputs)])
            return [outputs[i] for i in step.outputs]
        batch = inputs[step.inputs[0]][1][0]
        slices = [(t, s[1:] if i in step.inputs else s) for i, (t, s) in enumerate(inputs)]
        return [(dtype, (batch, *shape)) for dtype, shape in self.output_types(before, slices)]

    def _operator_types(
        self, computation: Computation, shapes: Sequence[tuple[Any, ...]]
    ) -> list[ArrayType]:
        for sizes in labellings(shapes):
            axes = tuple(tuple(n if isinstance(n, int) else str(n) for n in each) for each in sizes)
            outputs = self._output_terms(computation, axes)
            if outputs is not None:
                break
        else:
            raise Error(
                f"the types of {computation.operator}'s outputs are known only once it runs"
            )
        symbols = {str(size): size for shape in sizes for size in shape}

        def value(terms: Terms) -> Any:
            return sum(math.prod(map(symbols.__getitem__, t[1:]), start=t[0]) for t in terms)

        return [(dtype, tuple(map(value, shape))) for dtype, shape in outputs]

    def _find_output_terms(
        self, computation: Computation, axes: Axes
    ) -> list[tuple[str, list[Terms]]] | None:
        graph = self.graph(computation, axes)
        outputs = []
        for port, shape in zip(
            graph.outputs, json.loads(graph._native.describe("sizes")), strict=True
        ):
            if port.dtype is None or shape is None or None in shape:
                return None
            outputs.append((port.dtype, shape))
        return outputs
