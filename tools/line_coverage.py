"""Prints how much of src/ and the CPU kernels the tests ran, and fails if it is too little.

usage: line_coverage.py BUILD_DIR, once the tests have left their counts in BUILD_DIR/profiles
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

LEAST = 0.9
ROOT = Path(__file__).resolve().parent.parent
# Between them they link every source file but the bindings, most of whose tests are in Python.
PROGRAMS = ["tenon", "test/*_tests", "test/kernels/kernel_tests"]


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    merged = build / "merged.profdata"
    subprocess.run(["llvm-profdata-19", "merge", "-o", merged, build / "profiles"], check=True)
    objects = [f"--object={each}" for pattern in PROGRAMS for each in build.glob(pattern)]
    command = ["llvm-cov-19", "export", "--summary-only", f"--instr-profile={merged}", *objects]
    lines: Counter[str] = Counter()
    covered: Counter[str] = Counter()
    for file in json.loads(subprocess.check_output(command))["data"][0]["files"]:
        for part in ["src", "kernels"]:
            if (build / file["filename"]).resolve().is_relative_to(ROOT / part):
                lines[part] += file["summary"]["lines"]["count"]
                covered[part] += file["summary"]["lines"]["covered"]
    for part, count in lines.items():
        print(f"{part}: the tests ran {covered[part] / count:.1%} of {count} lines")
    return 0 if lines and all(covered[part] >= LEAST * lines[part] for part in lines) else 1


if __name__ == "__main__":
    sys.exit(main())
