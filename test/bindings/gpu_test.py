"""Runs on a GPU's own memory and the caller's stream, by way of the path that PyTorch's tensors take.

PyTorch cannot use the test double, so a stand-in has the little that Tenon asks of it.
"""

import ctypes
import sys
from types import SimpleNamespace
from typing import Any

import numpy
import onnx_models
import pytest
import tenon
from numpy.testing import assert_allclose
from references import operators, samples

driver = ctypes.CDLL("libcuda.so.1")
stream = ctypes.c_void_p()


def call(name: str, *arguments: Any) -> None:
    assert getattr(driver, name)(*arguments) == 0, name


class Tensor:
    is_cuda, is_cpu, requires_grad = True, False, False
    device = SimpleNamespace(index=0)

    def __init__(self, values: Any, offset: int = 0) -> None:
        """Only the caller's stream orders this copy with a run."""
        self.values, self.dtype, self.shape = values, values.dtype, values.shape
        self.size, self.address = ctypes.c_size_t(values.nbytes), ctypes.c_uint64()
        call("cuMemAlloc_v2", ctypes.byref(self.address), ctypes.c_size_t(values.nbytes + offset))
        self.address.value += offset
        call("cuMemcpyAsync", self.address, ctypes.c_void_p(values.ctypes.data), self.size, stream)

    def fetch(self) -> Any:
        values = numpy.empty_like(self.values)
        call("cuMemcpyAsync", ctypes.c_void_p(values.ctypes.data), self.address, self.size, stream)
        call("cuStreamSynchronize", stream)
        return values

    def data_ptr(self) -> int:
        return self.address.value

    def clone(self) -> "Tensor":
        return Tensor(self.values)

    def contiguous(self) -> "Tensor":
        return self

    resolve_conj = resolve_neg = contiguous


@pytest.fixture(autouse=True)
def stand_in_for_torch(monkeypatch: pytest.MonkeyPatch) -> None:
    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuStreamCreate", ctypes.byref(stream), 1)
    current = SimpleNamespace(cuda_stream=stream.value)
    torch = SimpleNamespace(
        Tensor=Tensor,
        float32="float32",
        empty=lambda shape, dtype, device: Tensor(numpy.full(shape, numpy.nan, dtype)),
        cuda=SimpleNamespace(current_stream=lambda device: current),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)


def test_runs_of_open_sizes_join_the_callers_stream() -> None:
    model = tenon.load(onnx_models.AFFINE, device="cuda")
    xs = [numpy.random.default_rng(n).random((n, 4), "float32") for n in (3, 3, 700, 2)]
    inputs = [Tensor(x, offset=4 * (len(x) == 2)) for x in xs]
    results = [model(x=each)[0] for each in inputs]
    for x, y in zip(xs, results, strict=True):
        assert_allclose(y.fetch(), x @ onnx_models.WEIGHTS + onnx_models.BIAS, atol=1e-5)
    model.wait()
    assert model.plan_count == 1
    assert_allclose(model(xs[0])[0], results[0].fetch())


def test_an_operator_and_its_gradient_equal_the_cpus() -> None:
    inputs = samples("gaussian_product", dtype="float32")
    graph = operators.gaussian_product.graph(*inputs).vjp(with_respect_to="z")
    inputs.append(inputs[0][:, 0].copy())
    tensors = [Tensor(each) for each in inputs]
    (gradient,) = tenon.Model(graph, device="cuda")(*tensors)
    assert_allclose(gradient.fetch(), tenon.Model(graph)(*inputs)[0], atol=1e-5)


def test_a_kernel_for_the_cpu_takes_tensors_on_the_gpu() -> None:
    x = numpy.array([1, 2], "float32")
    given = Tensor(x)
    (y,) = tenon.Model(operators.repeat.graph(x, U="f32"), device="cuda")(given)
    assert y.fetch().tolist() == [1, 1, 2, 2]


def test_tensors_in_the_wrong_place_are_refused() -> None:
    a, b = numpy.ones(3, "float32"), numpy.ones(3, "int64")
    with pytest.raises(tenon.Error, match="this model is for the CPU"):
        tenon.load(onnx_models.AFFINE)(Tensor(numpy.ones((2, 4), "float32")))
    with pytest.raises(tenon.Error, match='"where" depends on data'):
        tenon.load(onnx_models.PAIR, device="cuda")(Tensor(a), Tensor(b))
    with pytest.raises(tenon.Error, match='input "x_tangent": it must be on GPU 0'):
        x = numpy.ones((2, 4), "float32")
        tenon.Model(tenon.load_graph(onnx_models.AFFINE).jvp(), device="cuda")(Tensor(x), x)
