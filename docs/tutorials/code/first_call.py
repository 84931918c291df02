from pathlib import Path

import tenon
import torch

ops = tenon.compile_operators(Path("peaks.cpp"))

x = torch.arange(5.0, requires_grad=True)
y = ops.torch.peak(x, torch.tensor(2.0), torch.tensor(1.0))
y.sum().backward()
print(y.detach(), x.grad, sep="\n")

shapes = [(7,), (2, 3), (2, 3), (2, 3)]
inputs = [(1 + torch.rand(shape, dtype=torch.float64)).requires_grad_() for shape in shapes]
print("gradcheck:", torch.autograd.gradcheck(ops.torch.spectrum, inputs))
