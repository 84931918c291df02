"""Writes src/op/special/tables.hpp, the polynomials of the special functions. It needs mpmath.

Each is a Chebyshev series that is cut where its terms no longer matter, and rewritten in powers.
"""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp

mp.mp.dps = 60
NODES = 64
# These lie below the rounding of each type, since a derivative magnifies what is cut off.
TOLERANCES = {"f32": 2.0**-28, "f64": 2.0**-57}

Function = Callable[[Any], Any]


def powers(series: list[Any]) -> list[Any]:
    """The coefficients of a Chebyshev series as a polynomial, from the constant up."""
    basis = [[1], [0, 1]]
    while len(basis) < len(series):
        raised, before = [0, *basis[-1]], [*basis[-2], 0, 0]
        basis.append([2 * a - b for a, b in zip(raised, before, strict=True)])
    return [sum(series[k] * basis[k][i] for k in range(i, len(series))) for i in range(len(series))]


def table(name: str, comment: str, function: Function, low: float, high: float) -> str:
    centre, radius = (low + high) / 2, (high - low) / 2
    angles = [mp.pi * (i + 0.5) / NODES for i in range(NODES)]
    values = [function(centre + radius * mp.cos(angle)) for angle in angles]
    series = [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES
        for k in range(NODES)
    ]
    text, least = f"/// {comment}\n", min(map(abs, values))
    for dtype, tolerance in TOLERANCES.items():
        count = max(k for k, term in enumerate(series) if abs(term) > tolerance * least) + 1
        assert count < NODES * 2 // 3, name
        digits = 9 if dtype == "f32" else 17
        numbers = ", ".join(f"{float(each):.{digits}g}" for each in powers(series[:count]))
        text += f"inline constexpr double {name}_{dtype}[] = {{{numbers}}};\n"
    return text + f"inline constexpr Fit {name}{{{centre}, {radius}, {name}_f32, {name}_f64}};\n"


def erfcx(t: Any) -> Any:
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erfinv(w: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def bessel_tables(n: int) -> list[str]:
    def hankel(u: Any) -> Any:
        x = 1 / mp.sqrt(u)
        return mp.hankel1(n, x) * mp.sqrt(mp.pi * x / 2) * mp.expj((2 * n + 1) * mp.pi / 4 - x)

    def scaled_i(u: Any) -> Any:
        return mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)

    def scaled_k(u: Any) -> Any:
        return mp.besselk(n, 1 / u) * mp.exp(1 / u) / mp.sqrt(u)

    def scaled_q(u: Any) -> Any:
        return hankel(u).imag / mp.sqrt(u)

    return [
        table(f"p{n}", f"Hankel's P{n}(x), of 1 / x².", lambda u: hankel(u).real, 0, 1 / 16),
        table(f"q{n}", f"Hankel's Q{n}(x) times x, of 1 / x².", scaled_q, 0, 1 / 16),
        table(f"i{n}", f"sqrt(x) exp(-x) I{n}(x), of 1 / x.", scaled_i, 0, 1 / 8),
        table(f"k{n}", f"sqrt(x) exp(x) K{n}(x), of 1 / x.", scaled_k, 0, 1 / 2),
    ]


tables = [
    table("lgamma", "lgamma(2 + t) / t, of t.", lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5),
    table("erfcx", "(1 + 2x) exp(x²) erfc(x), of (x - 4) / (x + 4).", erfcx, -1, 1),
    table("erfinv_centre", "erfinv(x) / x, of w = -log(1 - x²).", erfinv, 0, 4),
    table("erfinv_flank", "The same, of sqrt(w).", lambda r: erfinv(r * r), 2, 4),
    table(
        "erfinv_tail", "The same, up to the last double below 1.", lambda r: erfinv(r * r), 4, 6.25
    ),
    *bessel_tables(0),
    *bessel_tables(1),
]
HEAD = """#pragma once

/// Written by tools/special_tables.py. Do not edit.

#include <span>

namespace tenon::detail::fits {

/// A polynomial in (u - centre) / radius for each lane, from its constant up.
struct Fit {
  double centre;
  double radius;
  std::span<const double> f32;
  std::span<const double> f64;
};
"""
file = Path(__file__).parents[1] / "src/op/special/tables.hpp"
file.write_text("\n".join([HEAD, *tables, "}  // namespace tenon::detail::fits\n"]))
subprocess.run(["clang-format-19", "-i", file], check=True)
