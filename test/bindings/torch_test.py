from typing import Any

import numpy
import onnx_models
import pytest
import tenon
import torch
from references import REFERENCES, operators, samples

ops = operators.torch
NAMES = ["gaussian_product", "selective_scan", "gravity", "swish", "midpoints"]


def tensors(name: str, size: int = 5) -> list[Any]:
    return [torch.from_numpy(each).requires_grad_() for each in samples(name, size)]


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name: str) -> None:
    torch.library.opcheck(getattr(ops, name).op, tuple(tensors(name)))


@pytest.mark.parametrize("name", NAMES)
def test_gradients_of_first_and_second_order(name: str) -> None:
    assert torch.autograd.gradcheck(getattr(ops, name), tensors(name))
    assert torch.autograd.gradgradcheck(getattr(ops, name), tensors(name, 3), fast_mode=True)


def test_every_kind_of_port_and_attribute() -> None:
    x, y, z = (torch.randn(4, dtype=torch.float64, requires_grad=True) for _ in range(3))
    attributes = {"weights": [2.0, 3.0], "sign": "minus", "doubled": True}
    torch.testing.assert_close(ops.blend(x, None, [y, z], **attributes), -2 * (x + 2 * y + 3 * z))
    torch.library.opcheck(ops.blend.op, (x, None, [y, z.detach()]), attributes)
    assert torch.autograd.gradcheck(
        lambda x, y, z: ops.blend(x, y, [z, x], **attributes), (x, y, z)
    )
    assert torch.autograd.gradcheck(ops.complex_square, torch.complex(x, y).conj())
    torch.library.opcheck(ops.repeat.op, (torch.arange(3),), {"U": "f32"})
    torch.library.opcheck(ops.deposit.op, (x, y, z), {"side": 4})
    halves = torch.ones(3, dtype=torch.bfloat16)
    torch.testing.assert_close(ops.swish(halves, halves), torch.nn.functional.silu(halves))


@pytest.mark.parametrize("name", NAMES)
def test_one_compilation_serves_all_sizes(name: str) -> None:
    function = getattr(ops, name)

    def loss(*inputs: Any) -> Any:
        result = function(*inputs)
        return (result[1] if name == "gravity" else result).square().sum()

    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for size in 6, 9, 14:
        inputs = tensors(name, size)
        with torch.compiler.set_stance("default" if size == 6 else "fail_on_recompile"):
            actual = torch.autograd.grad(compiled(*inputs), inputs)
        torch.testing.assert_close(actual, torch.autograd.grad(loss(*inputs), inputs))


def test_inductor_agrees_with_plain_pytorch() -> None:
    inputs = tensors("gaussian_product")
    compiled = torch.compile(
        lambda x, z, w: ops.gaussian_product(x.sin(), z, w).sum(), fullgraph=True
    )
    expected = REFERENCES["gaussian_product"](torch, inputs[0].sin(), *inputs[1:]).sum()
    torch.testing.assert_close(
        torch.autograd.grad(compiled(*inputs), inputs), torch.autograd.grad(expected, inputs)
    )


def test_a_model_takes_and_gives_tensors() -> None:
    model = tenon.load(onnx_models.AFFINE)
    x = torch.randn(4, 5)
    for view in x.T, torch._neg_view(x.T.contiguous()), x.T[:0]:
        expected = view @ torch.tensor(onnx_models.WEIGHTS) + torch.tensor(onnx_models.BIAS)
        torch.testing.assert_close(model(view)[0], expected)
    assert tenon._arrays.memory_of_tensor(x).address == x.data_ptr()
    with pytest.raises(tenon.Error, match='input "x": its gradient would be lost'):
        model(x.T.requires_grad_())
    with pytest.raises(tenon.Error, match='input "x": it is on meta'):
        model(x.T.to("meta"))


def test_numpy_has_bfloat16_through_ml_dtypes() -> None:
    import ml_dtypes

    x = numpy.array([1.5, 0, -3], ml_dtypes.bfloat16)
    (y,) = tenon.load(onnx_models.NEGATE_BF16)(x[::2])
    assert y.dtype == x.dtype and y.tolist() == [-1.5, 3]
