"""The three ways to run a graph."""

import operator
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

from . import _arrays, _core, _data
from ._arrays import Port
from ._graph import Graph
from ._library import backend, options


class Runnable:
    """What a model and a stream share."""

    def __init__(self, native: _core.Model | _core.Stream) -> None:
        self._runner = native
        self.inputs = _arrays.ports(native.inputs())
        self.outputs = _arrays.ports(native.outputs())

    def __call__(self, /, *arrays: Any, **named: Any) -> list[Any]:
        """Takes inputs by position or by name, and returns all the outputs in order."""
        names = None
        if named:
            if len(arrays) > len(self.inputs):
                raise TypeError(f"there are {len(self.inputs)} inputs, not {len(arrays)}")
            names = [port.name for port in self.inputs[: len(arrays)]] + list(named)
            arrays += tuple(named.values())
        return self._run(arrays, names)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes the inputs by name, and returns the outputs by name."""
        results = self._run(list(inputs.values()), list(inputs))
        return {port.name: result for port, result in zip(self.outputs, results, strict=True)}

    def _run(self, arrays: Sequence[Any], names: Sequence[str] | None) -> list[Any]:
        return _arrays.run(self._runner, self.inputs, len(self.outputs), arrays, names)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(p.name for p in end) for end in (self.inputs, self.outputs))
        return f"<tenon.{type(self).__name__} ({inputs}) -> {outputs}>"


class Model(Runnable):
    """A compiled graph, which threads may share.

    `bounds` has upper bounds on named dimensions. `settings` are those of the device, such as
    `threads` or `tf32`.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        device: str = "cpu",
        optimise: bool = True,
        bounds: Mapping[str, int] | None = None,
        **settings: Any,
    ) -> None:
        bounded = {f"bound.{name}": most for name, most in (bounds or {}).items()}
        create = graph._native.into_model if graph._is_spare else graph._native.model
        target = backend(graph._library, device, **settings)
        self._adopt(create(target, options(optimise=optimise, **bounded)))

    def _adopt(self, native: _core.Model) -> None:
        super().__init__(native)
        self._native = native
        self._input_types = _data.types(self._native.input_data())
        self._output_types = _data.types(self._native.output_data())
        self._has_only_tensors = all(
            each.kind == _data.Kind.TENSOR for each in self._input_types + self._output_types
        )
        self.inputs = tuple(each.whole_port() for each in self._input_types)
        self.outputs = tuple(each.whole_port() for each in self._output_types)

    def _run(self, arrays: Sequence[Any], names: Sequence[str] | None) -> list[Any]:
        if self._has_only_tensors:
            return _arrays.run(self._native, self.inputs, len(self.outputs), arrays, names)
        return _data.run(self._native, self._input_types, arrays, names)

    @classmethod
    def _from_plan(
        cls, library: _core.Library, file: bytes, device: str = "cpu", **settings: Any
    ) -> "Model":
        model = cls.__new__(cls)
        model._adopt(library.load_plan(file, backend(library, device, **settings)))
        return model

    @property
    def plan_count(self) -> int:
        """How many plans it has compiled so far."""
        return self._native.plan_count()

    def wait(self) -> None:
        """Returns when its runs on a GPU's tensors are done, and raises if one of them failed."""
        self._native.wait()


class Stream(Runnable):
    """One signal on its way through a causal model, in blocks that are cut along `axis`."""

    def __init__(
        self,
        graph: Graph,
        axis: str = "",
        *,
        max_block: int | None = None,
        optimise: bool = True,
        threads: int = 1,
        **settings: Any,
    ) -> None:
        self._native = graph._native.stream(
            backend(graph._library, "cpu", threads=threads, **settings),
            options(axis=axis, max_block=max_block, optimise=optimise),
        )
        super().__init__(self._native)

    @property
    def stride(self) -> int:
        """The length of a block must be a multiple of this."""
        return self._native.stride()

    def reset(self) -> None:
        """Forgets the blocks so far, so that a new signal can start."""
        self._native.reset()


class Generator:
    """One sequence of tokens on its way through a decoder that has a key-value cache."""

    def __init__(
        self,
        decoder: Graph,
        *,
        capacity: int | None = None,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int = 0,
        device: str = "cpu",
        optimise: bool = True,
        **settings: Any,
    ) -> None:
        self._inputs = {port.name: port for port in decoder.inputs}
        sampling = options(temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
        self._native = decoder._native.generator(
            backend(decoder._library, device, **settings),
            options(capacity=capacity, optimise=optimise) + sampling,
        )

    def set_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Copies inputs that it cannot fill in itself, such as an encoder's results."""
        arrays = [
            _arrays.shared(array, self._inputs.get(name) or Port(name, None, None))
            for name, array in inputs.items()
        ]
        self._native.set_inputs(arrays, list(inputs))

    def prompt(self, ids: Iterable[SupportsIndex]) -> int:
        """Appends tokens, and returns the one that is chosen to follow them."""
        return self._native.prompt([operator.index(each) for each in ids])

    def generate(
        self, ids: Iterable[SupportsIndex], tokens: int, *, stop: Collection[int] = ()
    ) -> Iterator[int]:
        """Yields up to so many tokens that follow `ids`. One in `stop` is the last.

        The last one is not appended, so start the next prompt with it.
        """
        for _ in range(tokens):
            token = self.prompt(ids)
            yield token
            if token in stop:
                return
            ids = [token]

    @property
    def logits(self) -> Any:
        """Those that the last token was chosen from."""
        return self._native.logits()

    @property
    def length(self) -> int:
        """The number of tokens that have been appended."""
        return self._native.length()

    def rewind(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        self._native.rewind(length)

    def reset(self) -> None:
        """Forgets them all, and starts the random numbers again."""
        self._native.reset()
