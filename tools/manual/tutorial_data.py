"""Makes the synthetic spectrum and trains the small model that the tutorials read.

usage: tutorial_data.py, with torch, onnx and onnxscript installed
"""

from pathlib import Path
from typing import Any

import numpy
import onnx
import torch

CODE = Path(__file__).parents[2] / "docs/tutorials/code"
X = torch.linspace(0, 10, 200)
NOISE = 0.05
TRUE_PEAKS = {"centre": [2.5, 5.5, 7.0], "width": [0.4, 0.7, 0.3], "height": [1.0, 0.6, 0.8]}


def spectrum(centre: Any, width: Any, height: Any) -> Any:
    z = (X[:, None] - centre[..., None, :]) / width[..., None, :]
    return (height[..., None, :] * torch.exp(-z * z / 2)).sum(-1)


def with_noise(clean: Any) -> Any:
    return clean + NOISE * torch.randn_like(clean)


def trained_denoiser() -> Any:
    network = torch.nn.Sequential(
        torch.nn.Unflatten(1, (1, -1)),
        torch.nn.Conv1d(1, 8, 9, padding=4),
        torch.nn.ReLU(),
        torch.nn.Conv1d(8, 8, 9, padding=8, dilation=2),
        torch.nn.ReLU(),
        torch.nn.Conv1d(8, 1, 9, padding=4),
        torch.nn.Flatten(),
    )
    steps = 1500
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        centre, width, height = torch.rand(3, 16, 3)
        clean = spectrum(10 * centre, 0.2 + 0.8 * width, 1.2 * height)
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(network(with_noise(clean)), clean).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def export(network: Any, file: Path) -> None:
    model = torch.onnx.export(
        network,
        (torch.zeros(1, len(X)),),
        input_names=["noisy"],
        output_names=["smooth"],
        dynamic_shapes=[{1: "length"}],
    ).model_proto
    # The exporter's notes hold stack traces, with the paths of whoever ran it.
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info]:
        part.ClearField("metadata_props")
    onnx.save(model, file)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    measured = with_noise(spectrum(*torch.tensor(list(TRUE_PEAKS.values()))))
    numpy.save(CODE / "x.npy", X.numpy())
    numpy.save(CODE / "noisy.npy", measured.numpy()[None])
    numpy.savetxt(CODE / "noisy.txt", measured.numpy(), "%.4f")
    export(trained_denoiser(), CODE / "denoiser.onnx")
