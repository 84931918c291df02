"""Holds models in ONNX's test layout to the law of onnx_export.py."""

import ctypes
import json
import os
import shutil
import subprocess
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime
from environment import ROOT
from onnx.reference import ReferenceEvaluator

TENON = os.environ.get("TENON_PROGRAM", ROOT / "build/tenon")
DATA = "test_data_set_0"
Tensors = list[Any]


class Fault(Exception):
    pass


@dataclass
class Report:
    exported: int = 0
    by_reference: int = 0
    faults: dict[Path, str] = field(default_factory=dict)


def tensors_in(case: Path, role: str) -> Tensors:
    count = len(list((case / DATA).glob(f"{role}_*.pb")))
    files = [case / DATA / f"{role}_{i}.pb" for i in range(count)]
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def save_tensors(case: Path, role: str, arrays: Tensors) -> None:
    (case / DATA).mkdir(parents=True, exist_ok=True)
    for i, array in enumerate(arrays):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), case / DATA / f"{role}_{i}.pb")


def to_runtime(array: Any) -> Any:
    """By its bytes, since ONNX Runtime takes no NumPy array of bf16 or of a compact type."""
    tensor = onnx.numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def from_runtime(value: Any) -> Any:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return onnx.numpy_helper.to_array(tensor)


def run_in_runtime(file: Path, inputs: Tensors, optimise: bool) -> Tensors:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        named = zip(session.get_inputs(), inputs, strict=True)
        outputs = session.run_with_ort_values(None, {i.name: to_runtime(x) for i, x in named})
    # Its exceptions have no other base in common.
    except Exception as error:
        raise Fault(f"ONNX Runtime: {error}") from error
    return [from_runtime(output) for output in outputs]


def runs_in_runtime(file: Path, inputs: Tensors) -> bool:
    try:
        run_in_runtime(file, inputs, optimise=False)
    except Fault:
        return False
    return True


def run_in_reference(file: Path, inputs: Tensors) -> Tensors:
    graph = (model := onnx.load(file)).graph
    constants = {tensor.name for tensor in graph.initializer}
    names = [each.name for each in graph.input if each.name not in constants]
    try:
        with warnings.catch_warnings(action="ignore"):
            outputs = ReferenceEvaluator(model).run(None, dict(zip(names, inputs, strict=True)))
    except Exception as error:
        raise Fault(f"onnx.reference: {error}") from error
    return [numpy.asarray(output) for output in outputs]


def compare(engine: str, outputs: Tensors, expected: Tensors, case: Path) -> None:
    """With the tolerances of `tenon check`."""
    tolerance = {"rtol": 1e-3, "atol": 1e-7}
    if (case / "data.json").exists():
        tolerance |= json.loads((case / "data.json").read_text())
    for i, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            raise Fault(f"{engine} gives {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}")
        if "int" in got.dtype.name or got.dtype == bool:
            same = got == wanted
        else:
            with numpy.errstate(all="ignore"):
                wide = [x if x.dtype.kind == "c" else x.astype(float) for x in (got, wanted)]
                same = numpy.isclose(*wide, tolerance["rtol"], tolerance["atol"], equal_nan=True)
        if not same.all():
            raise Fault(f"{engine} gives {got[~same][0]}, not {wanted[~same][0]}, in output {i}")


def failures_in_tenon(cases: list[Path]) -> dict[Path, str]:
    """The cases that `tenon check` fails or refuses, each with the reason."""
    if not cases:
        return {}
    done = subprocess.run(
        [TENON, "check", "--threads", "1", *cases], check=False, capture_output=True, text=True
    )
    lines = done.stdout.splitlines()
    assert done.returncode in (0, 1) and "passed" in lines[-1], done.stdout + done.stderr
    return {
        Path(line[6:]): lines[i + 1].strip()
        for i, line in enumerate(lines)
        if line.startswith(("FAIL  ", "skip  "))
    }


def convert(case: Path, file: Path) -> bool:
    """False if Tenon refuses to."""
    file.parent.mkdir(parents=True)
    done = subprocess.run(
        [TENON, "convert", case / "model.onnx", file], check=False, capture_output=True
    )
    if done.returncode not in (0, 1):
        raise Fault(f"tenon convert ends with status {done.returncode}")
    return done.returncode == 0


def outputs_of_peers(case: Path, file: Path, inputs: Tensors) -> dict[str, Tensors]:
    try:
        onnx.checker.check_model(file, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Fault(f"onnx.checker: {error}") from error
    try:
        plain = run_in_runtime(file, inputs, optimise=False)
        optimised = run_in_runtime(file, inputs, optimise=True)
    except Fault:
        if runs_in_runtime(case / "model.onnx", inputs):
            raise
        return {"onnx.reference": run_in_reference(file, inputs)}
    return {"ONNX Runtime": plain, "ONNX Runtime's optimiser": optimised}


def draws_numbers(file: Path) -> bool:
    """Then no values can be expected of the model, but it must still be valid, and run."""
    nodes = onnx.load(file, load_external_data=False).graph.node
    return any(node.op_type.startswith("Random") for node in nodes)


def judge(cases: list[Path], scratch: Path) -> Report:
    """A case may lack outputs, or have ones that Tenon does not give, as docs/onnx.md lists. What
    the peer gives for the export is then expected of Tenon, for the original too."""
    published = [case for case in cases if (case / DATA / "output_0.pb").exists()]
    trusted = set(published) - set(failures_in_tenon(published))
    report = Report()
    to_check: dict[Path, Path] = {}
    for number, case in enumerate(cases):
        export, original = scratch / f"{number}/export", scratch / f"{number}/original"
        try:
            if not convert(case, export / "model.onnx"):
                continue
            report.exported += 1
            inputs = tensors_in(case, "input")
            results = outputs_of_peers(case, export / "model.onnx", inputs)
            report.by_reference += "onnx.reference" in results
            if draws_numbers(export / "model.onnx"):
                continue
            expected = (
                tensors_in(case, "output") if case in trusted else next(iter(results.values()))
            )
            for engine, outputs in results.items():
                compare(engine, outputs, expected, case)
        except Fault as fault:
            report.faults[case] = " ".join(str(fault).split())
            continue
        save_tensors(export, "input", inputs)
        save_tensors(export, "output", expected)
        if (case / "data.json").exists():
            shutil.copy(case / "data.json", export)
        to_check[export] = case
        if case not in trusted:
            shutil.copytree(export, original)
            shutil.copy(case / "model.onnx", original)
            to_check[original] = case
    for folder, reason in failures_in_tenon(list(to_check)).items():
        report.faults[to_check[folder]] = f"Tenon, for the {folder.name}: {reason}"
    return report
