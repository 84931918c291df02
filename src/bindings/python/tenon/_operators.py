"""The operators of a library, as functions."""

import functools
import inspect
import json
import keyword
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy

from . import _arrays
from ._computation import Computation, Library
from ._errors import Error
from ._graph import Graph


def parameter_name(name: str) -> str:
    return name + "_" if keyword.iskeyword(name) else name


def attribute_text(value: Any) -> str:
    return value if isinstance(value, str) else str(numpy.asarray(value).tolist())


class Call(NamedTuple):
    """The arguments of a call, by the names that the operator has for them."""

    # One for each input of the node, with None for an optional one that is left out.
    inputs: list[Any]
    attributes: dict[str, Any]

    @property
    def arrays(self) -> list[Any]:
        return [each for each in self.inputs if each is not None]


class Operator:
    """A function of arrays, with the attributes as keyword arguments.

    An optional input may be None, and a variadic one is a list. Several outputs come as a tuple.
    """

    def __init__(self, library: Library, described: Mapping[str, Any]) -> None:
        """Internal: use `compile_operators` or `load_operators`."""
        self._library = library
        self._inputs: dict[str, str] = {p["name"]: p["arity"] for p in described["inputs"]}
        self._output_arities: list[str] = [port["arity"] for port in described["outputs"]]
        self._attributes: dict[str, str] = described["attributes"]
        self._onnx_name = f"{described['onnx_domain']}::{described['onnx_name']}"
        self.name: str = described["name"]
        self.__name__: str = described["function"]
        self.__doc__ = f"{described['signature']}\n\n{described['doc']}".strip()

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        parameter = inspect.Parameter
        defaults = {"one": parameter.empty, "optional": None, "variadic": ()}
        return inspect.Signature(
            [
                parameter(
                    parameter_name(n), parameter.POSITIONAL_OR_KEYWORD, default=defaults[arity]
                )
                for n, arity in self._inputs.items()
            ]
            + [
                parameter(parameter_name(name), parameter.KEYWORD_ONLY, default=None)
                for name in self._attributes
            ]
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = self._bind(args, kwargs, numpy.asarray)
        return self._packed(self._library.compiled(self._computation(call))(call.arrays))

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """Returns a graph that takes arrays of these dtypes and ranks, and of any sizes."""
        return self._library.graph(self._computation(self._bind(args, kwargs, numpy.asarray)))

    def __repr__(self) -> str:
        return f"<tenon.Operator {self.__name__}{self.__signature__}>"

    def _bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], as_array: Callable[[Any], Any]
    ) -> Call:
        """`as_array` converts what is no array yet."""
        given = self.__signature__.bind(*args, **kwargs).arguments
        inputs: list[Any] = []
        for name, arity in self._inputs.items():
            value = given.get(parameter_name(name))
            if value is None and arity == "one":
                raise Error(f'input "{name}" is missing')
            if arity == "variadic" and not isinstance(value, list | tuple | None):
                raise Error(f'input "{name}" must be a list of arrays')
            inputs += (value or []) if arity == "variadic" else [value]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {name: given.get(parameter_name(name)) for name in self._attributes}
        return Call(
            [each if each is None or hasattr(each, "ndim") else as_array(each) for each in inputs],
            {name: value for name, value in attributes.items() if value is not None},
        )

    def _computation(self, call: Call) -> Computation:
        types = [x if x is None else (_arrays.dtype_name(x.dtype), x.ndim) for x in call.inputs]
        for i, each in enumerate(types):
            if each and each[0] not in _arrays.CODES:
                name = list(self._inputs)[min(i, len(self._inputs) - 1)]
                raise Error(f'input "{name}": Tenon has no type for {each[0]}')
        attributes = tuple((name, attribute_text(value)) for name, value in call.attributes.items())
        return Computation(self.name, attributes, tuple(types))

    def _packed(self, results: Sequence[Any]) -> Any:
        if "variadic" in self._output_arities:
            return list(results)
        return results[0] if len(results) == 1 else tuple(results)


class Operators:
    """An operator library. Each operator is an attribute, with its name in snake case."""

    def __init__(self, file: Path) -> None:
        """Internal: use `compile_operators` or `load_operators`."""
        self._library = Library(str(file))
        described = json.loads(self._library.native.operators())
        self._name: str = described["name"]
        self._operators = {
            each["function"]: Operator(self._library, each) for each in described["operators"]
        }

    @functools.cached_property
    def torch(self) -> SimpleNamespace:
        """The same functions as PyTorch's custom operators, which this registers."""
        from . import _torch

        return SimpleNamespace(**_torch.register(self._name, self._library, self))

    @functools.cached_property
    def jax(self) -> SimpleNamespace:
        """The same functions for JAX."""
        from . import _jax

        return SimpleNamespace(**{each.__name__: _jax.function_of(each) for each in self})

    def __fspath__(self) -> str:
        """The library's file, which ONNX Runtime's `register_custom_ops_library` takes."""
        return self._library.file

    def __getitem__(self, name: str) -> Operator:
        return self._operators[name]

    def __getattr__(self, name: str) -> Operator:
        operators: dict[str, Operator] = vars(self).get("_operators", {})
        if name not in operators:
            raise AttributeError(f"there is no operator {name}; there are {', '.join(operators)}")
        return operators[name]

    def __iter__(self) -> Iterator[Operator]:
        return iter(self._operators.values())

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._operators]

    def __repr__(self) -> str:
        return f"<tenon.Operators {self._name}: {', '.join(self._operators)}>"
