from pathlib import Path

import numpy
import tenon

ops = tenon.compile_operators(Path("peaks.cpp"))
finder = tenon.load("finder.onnx", operators=ops)

peaks, drawn = finder(numpy.load("noisy.npy"))
for name, row in zip(["centre", "width", "height"], peaks[0], strict=True):
    print(f"{name:6}", *(f"{value:.2f}" for value in row))
