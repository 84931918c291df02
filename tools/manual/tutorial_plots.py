"""Draws the tutorials' plots, with their own operators and model.

usage: tutorial_plots.py, with tenon and matplotlib installed
"""

import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy
import tenon

DOCS = Path(__file__).parents[2] / "docs"
CODE = DOCS / "tutorials/code"
# The plots have no background, and these can be read on both a light page and a dark one.
GREY, BLUE, ORANGE = "#757e89", "#2f81f7", "#d1660f"
STYLE = {
    **dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor"], GREY),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "figure.figsize": (5.6, 2.8),
    "figure.constrained_layout.use": True,
    "font.size": 11,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",
    "svg.hashsalt": "the same file each time",
}


def save(name: str) -> None:
    plt.xlabel("x")
    plt.gcf().legend(loc="outside upper center", ncols=3)
    plt.savefig(DOCS / f"pictures/{name}.svg", transparent=True, metadata={"Date": None})
    plt.close()


def plot_peak(ops: Any) -> None:
    inputs = numpy.linspace(-1, 5, 121), numpy.array(2.0), numpy.array(1.0)
    with_slope = ops.peak.graph(*inputs).gradient(of="y", with_respect_to="x")
    y, slope = tenon.Model(with_slope)(*inputs)
    marks = {"marker": "o", "markevery": slice(20, 101, 20)}
    plt.axhline(0, color=GREY, linewidth=0.5)
    plt.plot(inputs[0], y, color=BLUE, label="y", **marks)
    plt.plot(inputs[0], slope, color=ORANGE, linestyle="--", label="slope", **marks)
    save("peak")


def plot_measurement() -> tuple[Any, Any]:
    x, noisy = numpy.load(CODE / "x.npy"), numpy.load(CODE / "noisy.npy")
    plt.plot(x, noisy[0], ".", color=GREY, markersize=4, label="measured")
    return x, noisy


def plot_fit(ops: Any) -> None:
    # What `fit` prints, as the tests keep it on the page.
    page = (DOCS / "tutorials/operator.md").read_text()
    rows = dict(re.findall(r"^(centre|width|height) +([\d. ]+)$", page, re.MULTILINE))
    fitted = numpy.array([rows[name].split() for name in ("centre", "width", "height")], "float32")
    guess = numpy.array([[2, 5, 7], [0.5] * 3, [0.5] * 3], "float32")
    x, _ = plot_measurement()
    plt.plot(x, ops.spectrum(x, *guess), color=ORANGE, linestyle="--", label="guess")
    plt.plot(x, ops.spectrum(x, *fitted), color=BLUE, label="fit")
    save("fit")


def plot_denoised() -> None:
    x, noisy = plot_measurement()
    (smooth,) = tenon.load(CODE / "denoiser.onnx")(noisy)
    plt.plot(x, smooth[0], color=BLUE, label="the model's output")
    save("denoised")


if __name__ == "__main__":
    plt.rcParams.update(STYLE)
    operators = tenon.compile_operators(CODE / "peaks.cpp")
    plot_peak(operators)
    plot_fit(operators)
    plot_denoised()
