from pathlib import Path

import numpy
import tenon
import torch

ops = tenon.compile_operators(Path("peaks.cpp"))
spectrum = ops.torch.spectrum
x = torch.from_numpy(numpy.load("x.npy"))
# The middle and the reach of each peak's centre, width and height.
middle = torch.tensor([[2.5, 5.0, 7.5], [0.5, 0.5, 0.5], [0.8, 0.8, 0.8]])
reach = torch.tensor([[0.8], [0.3], [0.4]])


class PeakFinder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(len(x), 128), torch.nn.GELU(), torch.nn.Linear(128, 9)
        )

    def forward(self, noisy):
        peaks = middle + reach * self.layers(noisy).tanh().view(-1, 3, 3)
        return peaks, spectrum(x, *peaks.unbind(1))


def measurements(count):
    peaks = middle + reach * (2 * torch.rand(count, 3, 3) - 1)
    return spectrum(x, *peaks.unbind(1)) + 0.05 * torch.randn(count, len(x))


torch.manual_seed(0)
finder = PeakFinder()
optimiser = torch.optim.Adam(finder.parameters(), lr=2e-3)
for step in range(2001):
    noisy = measurements(64)
    _, drawn = finder(noisy)
    loss = torch.nn.functional.mse_loss(drawn, noisy)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 500 == 0:
        print(f"step {step:4}  rms error {loss.item() ** 0.5:.3f}")

measured = torch.from_numpy(numpy.load("noisy.npy"))
torch.onnx.export(finder.eval(), (measured,), "finder.onnx", verbose=False)
