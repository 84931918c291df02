#!/usr/bin/env python3
"""Times one LinearAttention node and one DynamicQuantizeLSTM node beside ONNX Runtime.

Run it with any Python 3.11, after `ninja -C build tenon`. The batch and the number of steps are
open. The engines take turns, and a ratio is the median of the turns' own ratios.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from engines import OnnxRuntime, Tenon
from environment import ROOT, enter_environment
from open_sizes import print_heading, print_row
from workloads import Feed, Workload, normal

TURN_MS = 100


def one_node(file: Path, node: Any, axes: dict[str, list[str]], tensors: Feed) -> Workload:
    """`axes` names the first axes of each input. The other tensors are constants."""
    import onnx
    from onnx import helper

    def declared(name: str, shape: Any) -> Any:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    graph = helper.make_graph(
        [node],
        "layer",
        [declared(name, [*own, *tensors[name].shape[len(own) :]]) for name, own in axes.items()],
        [declared(name, None) for name in node.output],
        [onnx.numpy_helper.from_array(x, name) for name, x in tensors.items() if name not in axes],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), file)
    return Workload(file, {name: tensors[name] for name in axes})


def linear_attention(steps: int, file: Path) -> Workload:
    """The gated delta rule, with 16 heads of 128 by 128."""
    from onnx import helper

    heads, size = 16, 128
    tensors = {
        name: normal(1, steps, heads * size, seed=seed) / size**0.5
        for seed, name in enumerate(["query", "key", "value"])
    }
    tensors["past"] = normal(1, heads, size, size)
    tensors["decay"] = -abs(normal(1, steps, heads)) / 10
    tensors["rate"] = abs(normal(1, steps, heads, seed=1)) / 4
    attributes = {"domain": "com.microsoft", "q_num_heads": heads, "kv_num_heads": heads}
    node = helper.make_node("LinearAttention", list(tensors), ["y", "state"], **attributes)
    axes = {name: ["batch", "steps"] for name in tensors} | {"past": ["batch"]}
    return one_node(file, node, axes, tensors)


def quantised_lstm(steps: int, file: Path) -> Workload:
    """Both directions, with 512 features and 256 units."""
    import numpy
    from onnx import helper

    features, units = 512, 256
    tensors = {
        "x": normal(steps, 1, features),
        "w": (12 * normal(2, features, 4 * units)).astype("int8"),
        "r": (12 * normal(2, units, 4 * units, seed=1)).astype("int8"),
        "scale": numpy.full(2, 0.004, "float32"),
        "zero": numpy.zeros(2, "int8"),
    }
    inputs = ["x", "w", "r", *[""] * 5, *["scale", "zero"] * 2]
    attributes = {"domain": "com.microsoft", "direction": "bidirectional", "hidden_size": units}
    node = helper.make_node("DynamicQuantizeLSTM", inputs, ["y"], **attributes)
    return one_node(file, node, {"x": ["steps", "batch"]}, tensors)


WORKLOADS: dict[str, Callable[[Path], Workload]] = {
    "LinearAttention, 1 step": partial(linear_attention, 1),
    "LinearAttention, 512 steps": partial(linear_attention, 512),
    "DynamicQuantizeLSTM, 200 steps": partial(quantised_lstm, 200),
}


def measure(work: Workload, tenon: Path, threads: int, turns: int) -> list[str]:
    theirs = OnnxRuntime(work, threads)
    ours = Tenon(tenon, work, work.file.parent, [f"--threads={threads}"])
    expected = theirs.run()[0]
    error = abs(ours.run()[0] - expected).max() / abs(expected).max()
    runs = max(3, int(TURN_MS / theirs.median_ms(1)))
    rounds = [(theirs.median_ms(runs), ours.median_ms(runs)) for _ in range(turns)]
    times = [f"{statistics.median(own):.3g}" for own in zip(*rounds, strict=True)]
    return [*times, f"{statistics.median(a / b for a, b in rounds):.2f}", f"{error:.0e}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=5, help="that each engine takes")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    arguments = parser.parse_args()
    enter_environment()
    print_heading("Node", "Threads", "ONNX Runtime, ms", "Tenon, ms", "Speed", "Difference")
    for name, make in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            work = make(Path(folder, "model.onnx"))
            for threads in arguments.threads:
                print_row(name, threads, *measure(work, arguments.tenon, threads, arguments.turns))
    return 0


if __name__ == "__main__":
    sys.exit(main())
