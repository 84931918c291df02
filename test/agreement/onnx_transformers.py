"""Compares attention, recurrent layers and the operators of com.microsoft with ONNX Runtime.

A form for which its CPU has no kernel is compared with ONNX's reference, or with a formula.

It draws models of one node, over their attributes, optional inputs and forms of mask. A model
declares the sizes of its inputs, or only their ranks, or nothing.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment

# Relative and absolute, for f32. A penalty of -10000 rounds scores to multiples of 0.001.
TOLERANCE = 2e-3, 2e-3
HALF_TOLERANCE = 4e-3, 4e-3


def model_of(node: Any, inputs: list[Any], declares: str) -> Any:
    from onnx import TensorProto, helper

    def shape_of(x: Any) -> Any:
        return {"sizes": x.shape, "ranks": [None] * x.ndim, "nothing": None}[declares]

    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape_of(x))
        for name, x in zip(names, inputs, strict=True)
        if name
    ]
    outputs = [helper.make_empty_tensor_value_info(f"y{i}") for i in range(node.outputs)]
    if node.op == "MultiHeadAttention" and node.outputs == 4:
        # ONNX Runtime cannot infer the type of the scores.
        outputs[3].type.tensor_type.elem_type = TensorProto.FLOAT
    proto = helper.make_node(
        node.op, names, [y.name for y in outputs], domain=node.domain, **node.attributes
    )
    opsets = [helper.make_opsetid("", node.opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([proto], node.op, declared, outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def in_onnxruntime(model: Any, inputs: list[Any]) -> list[Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    feed = {f"x{i}": x for i, x in enumerate(inputs) if x is not None}
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed))


def write_case(folder: Path, node: Any, is_half: bool, declares: str) -> None:
    """Writes a node in ONNX's test layout. In f16, it expects the f32 result, rounded once."""
    import numpy
    import onnx

    def as_type(x: Any, dtype: str) -> Any:
        return x.astype(dtype) if x is not None and x.dtype.kind == "f" else x

    dtype = "float16" if is_half else "float32"
    inputs = [x if i in node.f32_inputs else as_type(x, dtype) for i, x in enumerate(node.inputs)]
    wide = [as_type(x, "float32") for x in inputs]
    outputs = (node.oracle or in_onnxruntime)(model_of(node, wide, "sizes"), wide)
    if node.op == "Attention" and not node.domain:
        # ONNX gives a hidden key the score -inf, and ONNX Runtime the lowest finite number.
        outputs = [numpy.where(y == numpy.finfo(y.dtype).min, -numpy.inf, y) for y in outputs]
    with numpy.errstate(over="ignore"):
        outputs = [y if i in node.in_f32 else as_type(y, dtype) for i, y in enumerate(outputs)]
    # ONNX Runtime has seen ordinary numbers there.
    for i, is_unset in node.unset.items():
        inputs[i] = numpy.where(is_unset, numpy.nan, inputs[i]).astype(dtype)

    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(
        model_of(node, inputs, "sizes" if node.needs_sizes else declares), folder / "model.onnx"
    )
    relative, absolute = HALF_TOLERANCE if is_half else TOLERANCE
    (folder / "data.json").write_text(json.dumps({"rtol": relative, "atol": absolute}))
    for role, arrays in [("input", [x for x in inputs if x is not None]), ("output", outputs)]:
        for i, array in enumerate(arrays):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{role}_{i}.pb")


def compare(folder: Path, count: int, only: str, tenon: Path, flags: list[str]) -> int:
    import onnx_fused_nodes
    from onnx_transformer_nodes import FAMILIES, Draw

    families = [each for each in FAMILIES + onnx_fused_nodes.FAMILIES if only in each.__name__]
    for family in families:
        for seed in range(count):
            draw = Draw(seed)
            is_half, declares = draw.chance(0.25), draw.one_of("sizes", "ranks", "nothing")
            write_case(folder / family.__name__ / str(seed), family(draw), is_half, declares)
    command = [str(tenon), "check", str(folder), *flags]
    lines = subprocess.run(command, check=False, capture_output=True, text=True).stdout.splitlines()
    passed = Counter(Path(line).parent.name for line in lines if line.startswith("pass"))
    print("\n".join(line for line in lines if not line.startswith("pass")))
    for family in families:
        print(f"{family.__name__}: {passed[family.__name__]} of {count} agree")
    return 0 if passed.total() == count * len(families) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `tenon check`.")
    parser.add_argument("--count", type=int, default=200, help="of models in each family")
    parser.add_argument("--only", default="", help="the families with this in their names")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    options, flags = parser.parse_known_args()
    enter_environment()
    with tempfile.TemporaryDirectory() as name:
        return compare(Path(name), options.count, options.only, options.tenon, flags)


if __name__ == "__main__":
    sys.exit(main())
