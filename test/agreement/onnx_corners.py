"""Compares single ONNX operators with ONNX Runtime, over many attributes and awkward sizes.

ONNX's text leaves much to its runtimes: how coordinates are rounded, what a short last window
holds, how long a range of floats is. There a model's author saw what ONNX Runtime gives. Forms
that it refuses are skipped, and those in which Tenon differs on purpose, which docs/onnx.md
lists, are not drawn.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment

PACKAGES = ["numpy", "onnx", "onnxruntime"]
# Integers must be equal. The values that are drawn have a deviation of 1.
TOLERANCE = {"rtol": 1e-4, "atol": 2e-5}


def model_of(case: Any) -> Any:
    """The first input is given at each run, and has no declared rank. The others are constants."""
    from onnx import helper, numpy_helper

    names = ["" if array is None else f"x{i}" for i, array in enumerate(case.inputs)]
    outputs = [f"y{i}" for i in range(case.outputs)]
    element = helper.np_dtype_to_tensor_dtype(case.inputs[0].dtype)
    graph = helper.make_graph(
        [helper.make_node(case.op, names, outputs, **case.attributes)],
        case.op,
        [helper.make_tensor_value_info("x0", element, None)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            numpy_helper.from_array(array, name)
            for name, array in zip(names[1:], case.inputs[1:], strict=True)
            if name
        ],
    )
    opsets = [helper.make_opsetid("", case.opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def write(case: Any, folder: Path) -> bool:
    """Writes the case in ONNX's test layout, unless ONNX Runtime refuses it."""
    import onnxruntime
    from onnx import numpy_helper

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    model = model_of(case)
    try:
        outputs = onnxruntime.InferenceSession(model, options).run(None, {"x0": case.inputs[0]})
    # Its exceptions have no other base in common.
    except Exception:  # noqa: BLE001
        return False
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model)
    (folder / "data.json").write_text(json.dumps(TOLERANCE))
    arrays = {"input_0": case.inputs[0]} | {f"output_{i}": y for i, y in enumerate(outputs)}
    for name, array in arrays.items():
        (data / f"{name}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    return True


def compare(cases: list[Any], program: Path) -> Counter[str]:
    """Prints each case that differs, and counts the outcomes."""
    with tempfile.TemporaryDirectory() as name:
        written = sum(write(case, Path(name, str(i))) for i, case in enumerate(cases))
        command: list[str | Path] = [program, "check", ".", "--threads", "1"]
        report = subprocess.run(command, cwd=name, capture_output=True, text=True, check=False)
    for number, reason in re.findall(
        r"^(?:FAIL|skip) +\./(\d+)\n +(.*)", report.stdout, re.MULTILINE
    ):
        print(f"{cases[int(number)]}\n    {reason}")
    agree = len(re.findall("^pass ", report.stdout, re.MULTILINE))
    return Counter(agree=agree, differ=written - agree, skipped=len(cases) - written)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="by default all")
    parser.add_argument("--count", type=int, default=500, help="of cases in each family")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    options = parser.parse_args()
    enter_environment("onnx", PACKAGES)
    from onnx_corner_cases import FAMILIES, Draw

    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"{', '.join(unknown)}: the families are {', '.join(FAMILIES)}")
    failed = False
    for name in options.families or FAMILIES:
        draw = Draw(options.seed)
        cases = [FAMILIES[name](draw) for _ in range(options.count)]
        counts = compare(cases, options.tenon.resolve())
        print(f"{name}: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}")
        failed |= counts["differ"] > 0 or counts["agree"] == 0
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
