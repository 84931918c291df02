"""Measures the Python package, and prints the figures of docs/python.md.

usage: hosts.py [call] [shapes] [training] [new-op]

Run it where Tenon is installed beside torch, jax, onnx, onnxruntime and pytest. The rivals take
turns in one process, and a time is the median of its turns.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime
import tenon

ROOT = Path(__file__).parents[2]
SOURCE = """#include <tenon/export.hpp>
#include "loop_bodies.hpp"
TENON_EXPORT(manual, tenon::operators<example::GaussianProduct, example::SelectiveScan>);
"""
# torch.compile unrolls a loop, so it is given this many steps of the scan at a time.
CHUNK = 16


def manual() -> tenon.Operators:
    return tenon.compile_operators(SOURCE, flags=[f"-I{ROOT / 'docs/examples'}"])


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def race(rivals: Mapping[str, Callable[[], Any]], turns: int, repeats: int = 1) -> dict[str, float]:
    times = [{name: seconds(work, repeats) for name, work in rivals.items()} for _ in range(turns)]
    return {name: statistics.median(turn[name] for turn in times) for name in rivals}


def session(engine: Any, text: str, operators: tenon.Operators | None = None) -> Any:
    header = '<ir_version: 9, opset_import: ["": 18, "manual": 1]>'
    options = engine.SessionOptions()
    options.intra_op_num_threads = 1
    if operators:
        options.register_custom_ops_library(os.fspath(operators))
    model = onnx.parser.parse_model(header + text)
    return engine.InferenceSession(model.SerializeToString(), options)


def call() -> None:
    text = f"""g (float[1, 4] x) => (float[1, 4] y) <float[4, 4] w = {{{str([0.5] * 16)[1:-1]}}}>
               {{ h = MatMul(x, w) y = Relu(h) }}"""
    x = numpy.ones((1, 4), "float32")
    ours, theirs = (session(engine, text) for engine in (tenon, onnxruntime))
    rivals = {
        "model(x)": partial(ours._model, x),
        "InferenceSession.run": partial(ours.run, None, {"x": x}),
        "ONNX Runtime": partial(theirs.run, None, {"x": x}),
    }
    for name, taken in race(rivals, 31, 1000).items():
        print(f"A tiny model, {name}: {1e6 * taken:.2f} µs")


def shapes() -> None:
    import jax
    import torch

    operators = manual()
    text = "g (float[n, 3] x, float[m, 3] z, float[m] w) => (y) { y = manual.GaussianProduct(x, z, w) }"
    node = session(onnxruntime, text, operators)
    hosts: dict[str, tuple[Any, Any]] = {
        "NumPy": (operators.gaussian_product, numpy.asarray),
        "PyTorch": (operators.torch.gaussian_product, torch.from_numpy),
        "JAX": (operators.jax.gaussian_product, jax.device_put),
        "ONNX Runtime": (
            lambda *a: node.run(None, dict(zip("xzw", a, strict=True))),
            numpy.asarray,
        ),
    }
    for name, (function, convert) in hosts.items():
        new, again = [], []
        for n in range(20, 71):
            inputs = [convert(numpy.ones(s, "float32")) for s in ((n, 3), (n + 1, 3), (n + 1,))]
            new.append(1e3 * seconds(partial(function, *inputs)))
            again.append(1e3 * seconds(partial(function, *inputs)))
        print(
            f"{name}: the first call {new[0]:.2f} ms, a new shape {statistics.median(new[1:]):.3f} ms,"
            f" the same again {statistics.median(again):.3f} ms"
        )


def gaussian_by_differences(x: Any, z: Any, w: Any) -> Any:
    return ((-(x[:, None] - z[None]).square().sum(-1)).exp() * w).sum(1)


def gaussian_by_products(x: Any, z: Any, w: Any) -> Any:
    return (2 * x @ z.T - x.square().sum(1)[:, None] - z.square().sum(1)).exp() @ w


def scan_steps(state: Any, x: Any, dt: Any, a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    import torch

    decays, drives = (dt[..., None] * a).exp(), (dt * x)[..., None] * b[:, None]
    states = []
    for decay, drive in zip(decays.unbind(), drives.unbind(), strict=True):
        state = decay * state + drive
        states.append(state)
    return state, (torch.stack(states) * c[:, None]).sum(-1)


def scan(steps: Any, chunk: int, x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    import torch

    state, ys = 0 * a, []
    for xs, dts, bs, cs in zip(*(each.split(chunk) for each in (x, dt, b, c)), strict=True):
        state, y = steps(state, xs, dts, a, bs, cs)
        ys.append(y)
    return torch.cat(ys)


def training() -> None:
    import torch

    def step(function: Any, inputs: list[Any]) -> Any:
        return torch.autograd.grad(function(*inputs).square().mean(), inputs)

    ops = manual().torch
    torch.set_num_threads(1)
    torch.manual_seed(0)
    n, steps, width, state = 4096, 2048, 256, 16
    workloads: dict[str, tuple[list[Any], dict[str, Any]]] = {
        f"Gaussian product, {n} by {n}": (
            [torch.rand(n, 3), torch.rand(n, 3), torch.rand(n)],
            {
                "Tenon": ops.gaussian_product,
                "eager, by differences": gaussian_by_differences,
                "eager, by products": gaussian_by_products,
                "compiled, by differences": torch.compile(gaussian_by_differences),
                "compiled, by products": torch.compile(gaussian_by_products),
            },
        ),
        f"Selective scan, {steps} by {width}, state {state}": (
            [torch.randn(steps, width), torch.rand(steps, width), -torch.rand(width, state) - 0.1]
            + [torch.randn(steps, state), torch.randn(steps, state)],
            {
                "Tenon": ops.selective_scan,
                "eager, whole": partial(scan, scan_steps, steps),
                "eager, in chunks": partial(scan, scan_steps, CHUNK),
                "compiled, in chunks": partial(
                    scan, torch.compile(scan_steps, dynamic=False), CHUNK
                ),
            },
        ),
    }
    for workload, (inputs, functions) in workloads.items():
        inputs = [each.requires_grad_() for each in inputs]
        rivals = {name: partial(step, function, inputs) for name, function in functions.items()}
        first = race(rivals, 1)
        expected = rivals["Tenon"]()
        for rival in rivals.values():
            for theirs, ours in zip(rival(), expected, strict=True):
                assert (theirs - ours).abs().max() <= 1e-3 * ours.abs().max()
        times = race(rivals, 5)
        for name, taken in times.items():
            print(
                f"{workload}, {name}: {1e3 * taken:.1f} ms, {taken / times['Tenon']:.1f} times Tenon's;"
                f" the first step {first[name]:.2f} s",
                flush=True,
            )


def new_op() -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TENON_OPERATOR_CACHE": folder}

        def run(*words: str | Path) -> None:
            subprocess.run([sys.executable, "-m", *words], cwd=folder, env=environment, check=True)

        def write_the_body() -> None:
            header = Path(folder) / "level_one/axpy.hpp"
            before, _, rest = header.read_text().partition("// BEGIN body")
            body = "return a * x(index[0]) + y(index[0]);"
            header.write_text(before + body + rest.partition("// END body")[2])

        start = time.perf_counter()
        run("tenon", "new-op", ROOT / "test/scaffold/specs/axpy.yml", "--python")
        write_the_body()
        run("pytest", "-q", "level_one")
        print(f"From new-op to a passing pytest: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts = {"call": call, "shapes": shapes, "training": training, "new-op": new_op}
    for part in sys.argv[1:] or parts:
        parts[part]()
