"""The law of export: whatever Tenon writes as ONNX is valid, and means the same in other engines.

Each model is converted by `tenon convert`. Unless that refuses it, the result must pass the full
check of onnx.checker, and give the right outputs both in Tenon and in ONNX Runtime, with and without
its optimiser. onnx.reference stands in for ONNX Runtime only if that cannot run the original either.

  suite   ONNX's own test cases
  models  the cases in TENON_TEST_DATA
  forms   the operators of onnx_forms.py, in all their types and attributes

usage: ./run agree onnx_export suite|models|forms [PATTERN]

Tenon syncs each file that it saves, so this is far quicker with TMPDIR in memory, as in /dev/shm.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import CACHE, enter_environment

PEERS = ["onnx==1.24.0", "onnxruntime==1.32.0", "pillow"]
SUITE = CACHE / "onnx-1.21.0/onnx/backend/test/data"
SKIPPED = 77
# A model that starts being refused is a regression too.
LEAST_EXPORTED = {"suite": 1649, "models": 1, "forms": 2898}


def skip(reason: str) -> int:
    print(f"Skipped: {reason}")
    return SKIPPED


def main() -> int:
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in LEAST_EXPORTED:
        sys.exit(__doc__)
    which, pattern = [*sys.argv[1:], ""][:2]
    if which == "suite" and not SUITE.is_dir():
        return skip(f"ONNX's test suite is not in {SUITE}; ./run test installs it")
    if which == "models" and "TENON_TEST_DATA" not in os.environ:
        return skip("TENON_TEST_DATA is not set")
    try:
        enter_environment("onnx-export", PEERS, upgrade=False)
    # Debian's venv exits if it lacks pip.
    except (subprocess.CalledProcessError, SystemExit):
        return skip(f"{' and '.join(PEERS)} cannot be installed")

    from onnx_forms import write_forms
    from onnx_judge import judge

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if which == "forms":
            root = write_forms(scratch / "forms")
        else:
            root = SUITE if which == "suite" else Path(os.environ["TENON_TEST_DATA"])
        cases = sorted(file.parent for file in root.rglob("model.onnx") if pattern in str(file))
        report = judge(cases, scratch)

    for case, fault in report.faults.items():
        print(f"FAIL {case.relative_to(root)}: {fault}")
    print(
        f"Of {len(cases)} models, {report.exported} are exported and {len(report.faults)} fail.",
        f"{report.by_reference} ran in onnx.reference.",
    )
    least = 1 if pattern else LEAST_EXPORTED[which]
    if report.exported < least:
        print(f"FAIL: at least {least} should be exported")
    return 1 if report.faults or report.exported < least else 0


if __name__ == "__main__":
    sys.exit(main())
