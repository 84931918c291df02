import functools
from typing import Any

import jax
import numpy
import onnx_models
import pytest
import tenon
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from references import REFERENCES, operators, samples

jax.config.update("jax_enable_x64", True)
ops = operators.jax


def batched(name: str) -> tuple[Any, list[Any]]:
    """Maps the first input along its last axis and the second along its first."""
    first, second, *shared = samples(name)
    inputs = [numpy.stack([first, first / 2], -1), numpy.stack([second, -second]), *shared]
    return functools.partial(jax.vmap, in_axes=(-1, 0, *[None] * len(shared))), inputs


@pytest.mark.parametrize("name", [*REFERENCES, "gravity", "swish"])
def test_both_modes_to_the_second_order_under_jit(name: str) -> None:
    check_grads(jax.jit(getattr(ops, name)), samples(name), order=2)


@pytest.mark.parametrize("name", REFERENCES)
def test_both_modes_under_jit_and_vmap(name: str) -> None:
    vmap, inputs = batched(name)
    function = jax.jit(vmap(getattr(ops, name)))
    expected = vmap(functools.partial(REFERENCES[name], jax.numpy))(*inputs)
    assert_allclose(function(*inputs), expected, atol=1e-12)
    check_grads(function, inputs, order=1)


@pytest.mark.parametrize("name", REFERENCES)
def test_transforms_compose_as_for_plain_jax(name: str) -> None:
    vmap, inputs = batched(name)

    def results(function: Any) -> Any:
        def loss(*arrays: Any) -> Any:
            return (function(*arrays) ** 2).sum()

        return jax.jit(vmap(jax.grad(loss, 1)))(*inputs), jax.jit(jax.hessian(loss))(*samples(name))

    expected = results(functools.partial(REFERENCES[name], jax.numpy))
    for actual, wanted in zip(results(getattr(ops, name)), expected, strict=True):
        assert_allclose(actual, wanted, atol=1e-10)


def test_every_kind_of_port_and_attribute() -> None:
    x = jax.numpy.array([1.0, 2.0, 4.0])
    check_grads(lambda a, b: ops.blend(a, None, [b, a], weights=[2, 3]), (x, x), order=1)
    check_grads(ops.complex_square, (x + 2j,), order=2)
    assert jax.jit(ops.repeat)(jax.numpy.arange(2)).tolist() == [0, 0, 1, 1]
    (spread,) = jax.linear_transpose(ops.midpoints, x)(x[:2])
    assert spread.tolist() == [0.5, 1.5, 1]


def test_mistakes_name_their_cause() -> None:
    x, z, w = samples("gaussian_product")
    with pytest.raises(tenon.Error, match="w must have shape"):
        jax.jit(ops.gaussian_product)(x, z, w[1:])
    with pytest.raises(Exception, match="thirteen is unlucky"):
        jax.jit(ops.repeat)(jax.numpy.arange(13)).block_until_ready()


def test_a_model_takes_and_gives_arrays_of_jax() -> None:
    x = jax.numpy.arange(8, dtype="float32").reshape(2, 4)
    (y,) = tenon.load(onnx_models.AFFINE)(x)
    assert isinstance(y, jax.Array)
    assert_allclose(y, numpy.asarray(x) @ onnx_models.WEIGHTS + onnx_models.BIAS)
    shared = tenon._arrays.shared(x, tenon.Port("x", None, None))
    assert shared.ctypes.data == x.unsafe_buffer_pointer()
