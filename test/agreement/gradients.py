"""Compares the gradients of a torchvision model in training mode with PyTorch's.

Both engines are measured against PyTorch in float64. In float32 a few ReLUs and maxima fall on the
other side of a tie, in either engine, so there Tenon's error is shown beside PyTorch's own.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment

FLOAT64_TOLERANCE = 1e-9
FLOAT32_TOLERANCE = 1e-2


def network(name: str, dtype: Any) -> Any:
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    # The exporter would share the tensors that are equal.
    for tensor in model.state_dict().values():
        if tensor.ndim == 1:
            tensor += 0.1 * torch.rand_like(tensor)
    for layer in model.modules():
        # ONNX keeps it in float32.
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eps = torch.tensor(layer.eps).item()
    return model.to(dtype)


def pytorch_gradients(model: Any, images: Any, labels: Any) -> dict[str, Any]:
    import torch

    torch.nn.functional.cross_entropy(model.train()(images), labels).backward()
    return {name: weight.grad.numpy() for name, weight in model.named_parameters()}


def tenon_gradients(model: Any, images: Any, labels: Any) -> dict[str, Any]:
    import numpy
    import torch

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [folder / "model.onnx", folder / "images.npy", folder / "labels.npy"]
        # Folding would merge each batch norm into its convolution.
        torch.onnx.export(
            model.eval(), (images,), files[0], dynamo=False, do_constant_folding=False
        )
        numpy.save(files[1], images.numpy())
        numpy.save(files[2], labels.numpy())
        subprocess.run([ROOT / "build/test/model_gradients", *files, folder], check=True)
        return {
            weight: numpy.load(folder / f"{weight}_gradient.npy")
            for weight, _ in model.named_parameters()
        }


def worst_error(found: dict[str, Any], exact: dict[str, Any]) -> float:
    import numpy

    norm = numpy.linalg.norm
    return float(numpy.max([norm(found[name] - exact[name]) / norm(exact[name]) for name in exact]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="resnet18")
    name = parser.parse_args().model
    enter_environment()

    import torch

    torch.manual_seed(1)
    images, labels = torch.randn(4, 3, 224, 224), torch.randint(1000, (4,))
    exact = pytorch_gradients(network(name, torch.float64), images.double(), labels)
    wide, narrow, theirs = (
        worst_error(engine(network(name, dtype), images.to(dtype), labels), exact)
        for engine, dtype in [
            (tenon_gradients, torch.float64),
            (tenon_gradients, torch.float32),
            (pytorch_gradients, torch.float32),
        ]
    )
    print(f"Worst of {len(exact)} gradients, against PyTorch {torch.__version__} in float64:")
    print(f"Tenon in float64 {wide:.1e}, in float32 {narrow:.1e}; PyTorch in float32 {theirs:.1e}")
    return 0 if wide <= FLOAT64_TOLERANCE and narrow <= FLOAT32_TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
