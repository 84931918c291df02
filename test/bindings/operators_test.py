import inspect
import signal
import threading
import time

import numpy
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal
from references import REFERENCES, operators, samples


@pytest.mark.parametrize("name", REFERENCES)
def test_an_operator_is_a_function_of_any_sizes(name: str) -> None:
    model = tenon.Model(operators[name].graph(*samples(name)))
    for size in 4, 9, 33:
        inputs = samples(name, size)
        expected = REFERENCES[name](numpy, *inputs)
        assert_allclose(operators[name](*inputs), expected, atol=1e-12)
        assert_allclose(model(*inputs)[0], expected, atol=1e-12)
    assert model.plan_count == 1


@pytest.mark.parametrize("name", REFERENCES)
def test_its_gradient_matches_differences(name: str) -> None:
    model = tenon.Model(operators[name].graph(*samples(name)).gradient())
    for size in 4, 9:
        inputs = samples(name, size)
        steps = [1e-6 * numpy.cos(7 * each) for each in inputs]
        ahead, behind = (
            REFERENCES[name](
                numpy, *(x + sign * s for x, s in zip(inputs, steps, strict=True))
            ).sum()
            for sign in (1, -1)
        )
        change = sum((g * s).sum() for g, s in zip(model(*inputs)[1:], steps, strict=True))
        assert change == pytest.approx((ahead - behind) / 2, rel=1e-6)
    assert model.plan_count == 1


def test_every_kind_of_port_and_attribute() -> None:
    x = numpy.array([1.0, 2.0])
    assert_array_equal(operators.blend(x), x)
    assert_array_equal(operators.blend(x, bias=x, sign="minus", doubled=True), -4 * x)
    assert_array_equal(operators.blend(x, None, [x, -x], weights=numpy.array([5, 2])), 4 * x)
    assert_allclose(operators.swish(x, gate=x, beta=numpy.float32(2)), x / (1 + numpy.exp(-2 * x)))
    assert_array_equal(operators.repeat([1, 2]), numpy.array([1.0, 1, 2, 2]), strict=True)
    assert operators.repeat([1, 2], U="f32").dtype == "float32"
    assert operators.deposit(x, x, x, side=4).shape == (4, 4)
    assert [each.shape for each in operators.gravity(*samples("gravity"))] == [(5,), (5, 3)]
    assert str(inspect.signature(operators.swish)) == "(x, gate, *, beta=None)"
    assert "sigmoid" in str(operators.swish.__doc__)


def test_mistakes_name_their_cause() -> None:
    x, z, w = samples("gaussian_product")
    with pytest.raises(tenon.Error, match=r"w must have shape \[m\]"):
        operators.gaussian_product(x, z, w[1:])
    with pytest.raises(tenon.Error, match="z must be f64, got f32"):
        operators.gaussian_product(x, z.astype("float32"), w)
    with pytest.raises(tenon.Error, match='input "w": Tenon has no type for str'):
        operators.gaussian_product(x, z, "w")
    with pytest.raises(tenon.Error, match="beta"):
        operators.swish(x, x, beta=-1)
    with pytest.raises(TypeError, match="gamma"):
        operators.swish(x, x, gamma=1)
    with pytest.raises(tenon.Error, match="thirteen is unlucky"):
        operators.repeat(numpy.arange(13))
    with pytest.raises(AttributeError, match="there are .*gravity"):
        operators.levity  # noqa: B018
    with pytest.raises(tenon.Error, match="no operator library"):
        tenon.load_operators(tenon._core.__file__)


def test_ctrl_c_stops_a_single_long_operator() -> None:
    inputs = samples("gaussian_product", 60_000)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        operators.gaussian_product(*inputs)
    interrupted = time.process_time() - start
    signal.signal(signal.SIGINT, previous)

    start = time.process_time()
    operators.gaussian_product(inputs[0][:3000], *inputs[1:])
    assert interrupted < 20 * (time.process_time() - start) / 2
