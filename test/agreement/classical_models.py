"""Compares classical models with ONNX Runtime: the default exports of scikit-learn, XGBoost and
LightGBM, and single nodes drawn at random.

Each that takes and gives only numbers is also saved to Tenon's own files, exported from those, and
run in ONNX Runtime again.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from classical import estimators
from environment import enter_environment

TOLERANCE = {"rtol": 1e-4, "atol": 2e-5}


def models(count: int) -> Iterator[tuple[str, estimators.Exported]]:
    import classical_nodes
    import numpy

    for name, make in estimators.recipes():
        yield name, make()
    for seed in range(count):
        for draw in classical_nodes.DRAWS:
            node = draw(numpy.random.default_rng(seed))
            feed = {f"x{i}": x for i, x in enumerate(node.inputs)}
            yield f"{node.op}, seed {seed}", estimators.Exported(node.model(), feed)


def in_runtime(model: Path, feed: dict[str, Any]) -> list[Any]:
    import onnxruntime
    from onnx_judge import Fault

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return list(session.run(None, feed))
    # Its exceptions have no other base in common.
    except Exception as error:
        raise Fault(f"ONNX Runtime: {error}") from error


def message_of(value: Any) -> Any:
    import numpy
    from onnx import MapProto, SequenceProto, TensorProto, numpy_helper

    if isinstance(value, list):
        return SequenceProto(elem_type=SequenceProto.MAP, map_values=map(message_of, value))
    if isinstance(value, dict):
        scalars = [numpy.array(each, "f") for each in value.values()]
        keys = [each.encode() if isinstance(each, str) else each for each in value]
        values = SequenceProto(
            elem_type=SequenceProto.TENSOR, tensor_values=map(message_of, scalars)
        )
        if isinstance(keys[0], bytes):
            return MapProto(key_type=TensorProto.STRING, string_keys=keys, values=values)
        return MapProto(key_type=TensorProto.INT64, keys=keys, values=values)
    return numpy_helper.from_array(value.astype(object) if value.dtype.kind == "U" else value)


def write_case(folder: Path, exported: estimators.Exported) -> list[Any]:
    """Returns what ONNX Runtime gives."""
    from onnx_judge import DATA

    (folder / DATA).mkdir(parents=True)
    (folder / "model.onnx").write_bytes(exported.model.SerializeToString())
    (folder / "data.json").write_text(json.dumps(TOLERANCE))
    outputs = in_runtime(folder / "model.onnx", exported.feed)
    for role, values in ("input", exported.feed.values()), ("output", outputs):
        for i, value in enumerate(values):
            (folder / DATA / f"{role}_{i}.pb").write_bytes(message_of(value).SerializeToString())
    return outputs


def check_export(folder: Path, feed: dict[str, Any], expected: list[Any]) -> bool:
    """By way of Tenon's own files. False if its sizes depend on data, which export refuses."""
    import onnx
    from onnx_judge import TENON, Fault, compare

    for source, target in ("model.onnx", "saved.json"), ("saved.json", "export.onnx"):
        # Some operators are exported only with sizes.
        shapes = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in feed.items()]
        line = [TENON, "convert", folder / source, folder / target, *shapes]
        done = subprocess.run(line, check=False, capture_output=True, text=True)
        if "sizes that are not known" in done.stderr:
            return False
        if done.returncode != 0:
            raise Fault(done.stderr)
    onnx.checker.check_model(folder / "export.onnx", full_check=True)
    compare("its export", in_runtime(folder / "export.onnx", feed), expected, folder)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="how many nodes of each kind")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the cases")
    arguments = parser.parse_args()
    enter_environment(packages=estimators.PACKAGES, upgrade=False)
    from onnx_judge import Fault, failures_in_tenon

    faults: dict[Path, str] = {}
    names: dict[Path, str] = {}
    exports = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, exported in models(arguments.count):
            folder = (arguments.keep or Path(scratch)) / str(len(names))
            names[folder] = name
            try:
                outputs = write_case(folder, exported)
                values = [*exported.feed.values(), *outputs]
                if all(hasattr(each, "dtype") and each.dtype.kind in "fiub" for each in values):
                    exports += check_export(folder, exported.feed, outputs)
            except Fault as error:
                faults[folder] = " ".join(str(error).split())
        faults |= failures_in_tenon(list(names))
    for folder, reason in faults.items():
        print(f"{folder.name}: {names[folder]}\n    {reason}")
    print(f"{len(names)} models, {exports} exported again, {len(faults)} faults")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
