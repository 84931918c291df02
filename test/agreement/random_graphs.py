"""Exports the random graphs of test/random, and runs them in ONNX Runtime without its optimiser.

usage: ./run agree random_graphs FIRST COUNT
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from environment import ROOT, enter_environment
from workloads import test_case

# Of the largest element of an output, by the narrowest type in the graph.
TOLERANCE = 3e-4
HALF_TOLERANCE = 2e-2


def verdict(folder: Path) -> str:
    import numpy
    import onnx
    import onnxruntime

    case = test_case(folder)
    try:
        model = onnx.shape_inference.infer_shapes(onnx.load(case.file), strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        print(f"Seed {folder.name}: {str(error).splitlines()[0]}")
        return "are refused by ONNX's shape inference"
    onnx.checker.check_model(model)
    values = [*model.graph.input, *model.graph.value_info, *model.graph.output]
    types = {each.type.tensor_type.elem_type for each in values}
    halves = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
    tolerance = HALF_TOLERANCE if types & halves else TOLERANCE

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        outputs = onnxruntime.InferenceSession(case.file, options).run(None, case.feed)
    # Its exceptions have no other base in common.
    except Exception:  # noqa: BLE001
        return "are refused by ONNX Runtime"
    for i, theirs in enumerate(outputs):
        file = folder / "test_data_set_0" / f"output_{i}.pb"
        ours = onnx.numpy_helper.to_array(onnx.load_tensor(str(file))).astype("float64")
        margin = tolerance * numpy.abs(ours).max(initial=0) if theirs.dtype.kind == "f" else 0
        if theirs.shape != ours.shape or not (numpy.abs(theirs - ours) <= margin).all():
            operators = sorted({node.op_type for node in model.graph.node})
            print(f"Seed {folder.name} differs in output {i}: {' '.join(operators)}")
            return "differ"
    return "agree"


def main() -> int:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    enter_environment()
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(
            [ROOT / "build/test/random_graphs", *sys.argv[1:], "export", name], check=True
        )
        counts = Counter(map(verdict, sorted(Path(name).iterdir())))
    for outcome, count in counts.most_common():
        print(count, outcome)
    return 0 if counts["agree"] and not counts["differ"] else 1


if __name__ == "__main__":
    sys.exit(main())
