"""One JAX primitive for all operators. Each of its rules binds it again, on a longer chain."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ._arrays import dtype_name
from ._computation import Compiled, Computation, Library, Step, is_differentiable
from ._operators import Operator

primitive = Primitive("tenon")
primitive.multiple_results = True


def bind(library: Library, computation: Computation, arrays: Sequence[Any]) -> list[Any]:
    return list(primitive.bind(*arrays, library=library, computation=computation))


def evaluate(*arrays: Any, library: Library, computation: Computation) -> list[Any]:
    """Outside `jit` the model is called directly, so XLA compiles nothing for a new shape."""
    return library.compiled(computation)([jax.numpy.asarray(each) for each in arrays])


def abstract(*avals: Any, library: Library, computation: Computation) -> list[Any]:
    types = [(dtype_name(each.dtype), tuple(each.shape)) for each in avals]
    outputs = library.output_types(computation, types)
    return [jax.core.ShapedArray(shape, jax.numpy.dtype(dtype)) for dtype, shape in outputs]


@functools.cache
def target_of(library: Library) -> str:
    name = f"tenon:{library.file}"
    handler = ctypes.CDLL(library.file).tenon_xla_handler
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    return name


@functools.cache
def kept_for_good(library: Library, computation: Computation) -> Compiled:
    """XLA's program holds only the model's address."""
    return library.compiled(computation)


def lower(ctx: Any, *operands: Any, library: Library, computation: Computation) -> Any:
    address = numpy.uint64(kept_for_good(library, computation).native.address())
    return jax.ffi.ffi_lowering(target_of(library))(ctx, *operands, model=address)


def jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, library: Library, computation: Computation
) -> tuple[list[Any], list[Any]]:
    outputs = bind(library, computation, primals)
    xs = tuple(i for i, each in enumerate(tangents) if not isinstance(each, ad.Zero))
    ys = tuple(i for i, each in enumerate(outputs) if is_differentiable(each.dtype))
    found = {}
    if xs and ys:
        linearised = computation.then(Step("jvp", xs, ys))
        results = bind(library, linearised, [*primals, *(tangents[i] for i in xs)])
        found = dict(zip(ys, results, strict=True))
    zeros = [ad.Zero(jax.typeof(each).to_tangent_aval()) for each in outputs]
    return outputs, [found.get(i, zero) for i, zero in enumerate(zeros)]


def conjugate(array: Any) -> Any:
    """Tenon's gradient of a complex value is the conjugate of JAX's cotangent."""
    return array.conj() if jax.numpy.iscomplexobj(array) else array


def transpose(
    cotangents: Sequence[Any], *args: Any, library: Library, computation: Computation
) -> list[Any]:
    linear = tuple(i for i, each in enumerate(args) if ad.is_undefined_primal(each))
    used = tuple(i for i, each in enumerate(cotangents) if not isinstance(each, ad.Zero))
    if not used:
        return [None] * len(args)
    step = computation.steps[-1] if computation.steps else None
    if step and step.transform == "jvp" and linear[0] >= (count := len(args) - len(step.inputs)):
        # The transpose of forward mode is reverse mode, which is cheaper to ask for directly.
        xs = tuple(step.inputs[i - count] for i in linear)
        ys = tuple(step.outputs[i] for i in used)
        transposed = computation.before_last_step().then(Step("vjp", xs, ys))
        primals = list(args[:count])
    else:
        # The gradient of a linear function is its transpose, wherever it is taken.
        transposed = computation.then(Step("vjp", linear, used))
        primals = [
            jax.numpy.zeros(each.aval.shape, each.aval.dtype) if i in linear else each
            for i, each in enumerate(args)
        ]
    results = bind(library, transposed, primals + [conjugate(cotangents[i]) for i in used])
    found = dict(zip(linear, map(conjugate, results), strict=True))
    return [found.get(i) for i in range(len(args))]


def batch(
    args: Sequence[Any], axes: Sequence[int | None], *, library: Library, computation: Computation
) -> tuple[list[Any], list[int]]:
    mapped = tuple(i for i, axis in enumerate(axes) if axis is not None)
    moved = [
        each if axis is None else jax.numpy.moveaxis(each, axis, 0)
        for each, axis in zip(args, axes, strict=True)
    ]
    outputs = bind(library, computation.then(Step("vmap", mapped)), moved)
    return outputs, [0] * len(outputs)


primitive.def_impl(evaluate)
primitive.def_abstract_eval(abstract)
mlir.register_lowering(primitive, lower, platform="cpu")
ad.primitive_jvps[primitive] = jvp
ad.primitive_transposes[primitive] = transpose
batching.primitive_batchers[primitive] = batch


def function_of(operator: Operator) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        call = operator._bind(args, kwargs, jax.numpy.asarray)
        # This narrows NumPy's 64-bit arrays, unless JAX allows them.
        call = call._replace(inputs=[x if x is None else jax.numpy.asarray(x) for x in call.inputs])
        return operator._packed(bind(operator._library, operator._computation(call), call.arrays))

    function.__name__, function.__doc__ = operator.__name__, operator.__doc__
    return function
