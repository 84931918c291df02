"""Registers a library's operators with PyTorch.

Each is a custom operator with a schema of its own. All their derivatives, of every order, are one
more, `_derivative`, which takes the computation as text.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from ._arrays import dtype_name
from ._computation import Computation, Library, Step, computation_of_text, is_differentiable
from ._operators import Call, Operator, parameter_name

PORT_TYPES = {"one": "Tensor", "optional": "Tensor?", "variadic": "Tensor[]"}
DEVICES = "cpu", "cuda"

namespaces: set[str] = set()


def run(library: Library, computation: Computation, tensors: Sequence[Any]) -> list[Any]:
    if tensors[0].is_cuda:
        return library.compiled(computation, str(tensors[0].device))(tensors)
    return library.compiled(computation, "cpu", torch.get_num_threads())(tensors)


def fake(library: Library, computation: Computation, tensors: Sequence[Any]) -> list[Any]:
    types = [(dtype_name(each.dtype), tuple(each.shape)) for each in tensors]
    return [
        tensors[0].new_empty(shape, dtype=getattr(torch, dtype))
        for dtype, shape in library.output_types(computation, types)
    ]


def save(ctx: Any, computation: Computation, tensors: Sequence[Any]) -> None:
    ctx.computation = computation
    ctx.wanted = tuple(i for i, each in enumerate(tensors) if each.requires_grad)
    ctx.save_for_backward(*tensors)
    # An output that nothing used then costs nothing.
    ctx.set_materialize_grads(False)


def gradients(derivative: Any, ctx: Any, heads: Sequence[Any]) -> list[Any]:
    """Returns one for each tensor that was saved, or None."""
    tensors = ctx.saved_tensors
    used = tuple(i for i, h in enumerate(heads) if h is not None and is_differentiable(h.dtype))
    if not used:
        return [None] * len(tensors)
    text = ctx.computation.then(Step("vjp", ctx.wanted, used)).to_text()
    results = derivative([*tensors, *(heads[i] for i in used)], text)
    found = dict(zip(ctx.wanted, results, strict=True))
    return [found.get(i) for i in range(len(tensors))]


def define_derivative(namespace: str, library: Library) -> Any:
    def on(action: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
        return lambda tensors, computation: action(
            library, computation_of_text(computation), tensors
        )

    derivative = torch.library.custom_op(
        f"{namespace}::_derivative",
        on(run),
        mutates_args=(),
        device_types=DEVICES,
        schema="(Tensor[] tensors, str computation) -> Tensor[]",
    )
    derivative.register_fake(on(fake))

    def setup(ctx: Any, inputs: Any, output: Any) -> None:
        save(ctx, computation_of_text(inputs[1]), inputs[0])

    derivative.register_autograd(
        lambda ctx, heads: (gradients(derivative, ctx, heads), None), setup_context=setup
    )
    return derivative


def schema_of(operator: Operator) -> str:
    # A list cannot have a default, and so nothing before it can.
    default = "" if "variadic" in operator._inputs.values() else "=None"
    parameters = [
        f"{PORT_TYPES[arity]} {parameter_name(name)}{default if arity == 'optional' else ''}"
        for name, arity in operator._inputs.items()
    ]
    if attributes := operator._attributes.items():
        parameters += ["*", *(f"{kind}? {parameter_name(name)}=None" for name, kind in attributes)]
    outputs = operator._output_arities
    results = "Tensor[]" if "variadic" in outputs else f"({', '.join(['Tensor'] * len(outputs))})"
    return f"({', '.join(parameters)}) -> {results}"


def as_onnx_node(operator: Operator, call: Call) -> Any:
    """One node, under the name that the library gives both ONNX Runtime and Tenon."""
    results = fake(operator._library, operator._computation(call), call.arrays)
    attributes = {k: int(v) if isinstance(v, bool) else v for k, v in call.attributes.items()}
    return operator._packed(
        torch.onnx.ops.symbolic_multi_out(
            operator._onnx_name,
            call.inputs,
            attributes,
            dtypes=[each.dtype for each in results],
            shapes=[each.shape for each in results],
            version=1,
        )
    )


def define(namespace: str, operator: Operator, derivative: Any) -> Callable[..., Any]:
    def on(action: Callable[..., list[Any]]) -> Callable[..., Any]:
        def apply(*args: Any, **kwargs: Any) -> Any:
            call = operator._bind(args, kwargs, torch.as_tensor)
            computation = operator._computation(call)
            return operator._packed(action(operator._library, computation, call.arrays))

        return apply

    def setup(ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
        call = operator._bind(inputs, keyword_only_inputs or {}, torch.as_tensor)
        save(ctx, operator._computation(call), call.arrays)
        ctx.counts = [len(x) if isinstance(x, list | tuple) else int(x is not None) for x in inputs]

    def backward(ctx: Any, *heads: Any) -> tuple[Any, ...]:
        is_list = "variadic" in operator._output_arities
        found = iter(gradients(derivative, ctx, heads[0] if is_list else heads))
        by_port = [[next(found) for _ in range(count)] for count in ctx.counts]
        return tuple(
            each if arity == "variadic" else each[0] if each else None
            for each, arity in zip(by_port, operator._inputs.values(), strict=True)
        )

    custom = torch.library.custom_op(
        f"{namespace}::{operator.__name__}",
        on(run),
        mutates_args=(),
        device_types=DEVICES,
        schema=schema_of(operator),
    )
    custom.register_fake(on(fake))
    custom.register_autograd(backward, setup_context=setup)
    overload = getattr(getattr(torch.ops, namespace), operator.__name__).default

    def function(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export():
            return as_onnx_node(operator, operator._bind(args, kwargs, torch.as_tensor))
        return overload(*args, **kwargs)

    function.__name__, function.__doc__ = operator.__name__, operator.__doc__
    vars(function)["op"] = overload
    return function


def register(
    name: str, library: Library, operators: Iterable[Operator]
) -> dict[str, Callable[..., Any]]:
    # A notebook compiles a library again under its old name, and may still use the old functions.
    while name in namespaces:
        name += "_"
    namespaces.add(name)
    derivative = define_derivative(name, library)
    # An operator takes its device from its inputs, and is called for its outputs.
    return {
        each.__name__: define(name, each, derivative)
        for each in operators
        if each._inputs and each._output_arities
    }
