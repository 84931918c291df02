import os
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime
import pytest
import tenon
import torch
from numpy.testing import assert_allclose
from references import operators, samples

ops = operators.torch


class Network(torch.nn.Module):  # type: ignore[misc]
    def forward(self, x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
        y = ops.selective_scan(x.tanh(), dt, -a.exp(), b, c)
        energy, force = ops.gravity(y, ops.gaussian_product(y, x, b[:, 0]), softening=0.5)
        mixed = ops.blend(
            energy, None, [c[:, 0], c[:, 1]], weights=[2.0, 0.5], sign="minus", doubled=True
        )
        return mixed, ops.swish(force, x, beta=2.0) + 1


def session_of(engine: Any, file: Path) -> Any:
    options = engine.SessionOptions()
    options.intra_op_num_threads = 2
    options.register_custom_ops_library(os.fspath(operators))
    return engine.InferenceSession(str(file), options, ["CPUExecutionProvider"])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_export_runs_alike_in_both_engines(tmp_path: Path, dtype: str) -> None:
    file = tmp_path / "network.onnx"
    steps = {0: torch.export.Dim("steps")}
    example = tuple(map(torch.from_numpy, samples("selective_scan", 5, dtype)))
    torch.onnx.export(
        Network().eval(), example, file, dynamic_shapes=(steps, steps, None, steps, steps)
    )
    nodes = {(node.domain, node.op_type) for node in onnx.load(file).graph.node}
    assert {("manual", "SelectiveScan"), ("com.example", "Gated")} <= nodes
    with pytest.raises(tenon.Unsupported, match="SelectiveScan"):
        tenon.load(file)

    sessions = [session_of(engine, file) for engine in (onnxruntime, tenon)]
    for size in 5, 8, 1500:
        inputs = samples("selective_scan", size, dtype)
        inputs[1] = abs(inputs[1])
        expected = Network()(*map(torch.from_numpy, inputs))
        feed = dict(zip(["x", "dt", "a", "b", "c"], inputs, strict=True))
        for session in sessions:
            for actual, wanted in zip(session.run(None, feed), expected, strict=True):
                tolerance = 100 * numpy.finfo(dtype).eps * float(wanted.abs().max())
                assert_allclose(actual, wanted.numpy(), rtol=0, atol=tolerance, strict=True)


def test_mistakes_reach_onnx_runtimes_caller(tmp_path: Path) -> None:
    def session(node: str) -> Any:
        header = '<ir_version: 9, opset_import: ["": 18, "manual": 1, "com.example": 1]>'
        model = onnx.parser.parse_model(f"{header} g (float[n] x) => (y) {{ y = {node} }}")
        onnx.save(model, tmp_path / "node.onnx")
        return session_of(onnxruntime, tmp_path / "node.onnx")

    repeat = session("manual.Repeat(x)")
    assert repeat.run(None, {"x": [1, 2]})[0].tolist() == [1, 1, 2, 2]
    with pytest.raises(Exception, match="thirteen is unlucky"):
        repeat.run(None, {"x": [0] * 13})
    with pytest.raises(Exception, match="beta"):
        session("com.example.Gated<beta = -1.0>(x, x)")
