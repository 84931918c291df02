"""The manual's operators in plain array code. `xp` is numpy, torch or jax.numpy."""

import os
from typing import Any

import numpy
import tenon

operators = tenon.load_operators(os.environ["OPERATOR_LIBRARY"])


def gaussian_product(xp: Any, x: Any, z: Any, w: Any) -> Any:
    return xp.exp(-((x[:, None] - z[None]) ** 2).sum(-1)) @ w


def selective_scan(xp: Any, x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    state, ys = 0 * a, []
    for t in range(len(x)):
        state = xp.exp(dt[t][:, None] * a) * state + (dt[t] * x[t])[:, None] * b[t]
        ys.append(state @ c[t])
    return xp.stack(ys)


def samples(name: str, size: int = 5, dtype: str = "float64") -> list[Any]:
    shapes: dict[str, list[tuple[int, ...]]] = {
        "gaussian_product": [(size, 3), (size + 2, 3), (size + 2,)],
        "selective_scan": [(size, 3), (size, 3), (3, 2), (size, 2), (size, 2)],
        "gravity": [(size, 3), (size,)],
        "swish": [(size, 3), (size, 3)],
        "midpoints": [(size,)],
    }
    random = numpy.random.default_rng(size)
    return [random.uniform(-1, 1, shape).astype(dtype) for shape in shapes[name]]


REFERENCES: dict[str, Any] = {
    "gaussian_product": gaussian_product,
    "selective_scan": selective_scan,
}
