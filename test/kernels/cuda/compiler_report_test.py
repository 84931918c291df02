"""Compiles the kernels, and checks what the compiler says of them.

usage: compiler_report_test.py KERNELS.cu NVCC [FLAG...]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ARCHITECTURES = ["sm_75", "sm_90"]
WRITE = re.compile(r"\b(st|atom|red)(\.global)?\.(?!param|local|shared)")


def faults(source: Path, nvcc: list[str], architecture: str, folder: Path) -> list[str]:
    command = [*nvcc, f"-arch={architecture}", "-cubin", "-Xptxas=-v", "--keep", str(source)]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    ptx = (folder / source.with_suffix(".ptx").name).read_text()
    bodies = dict(re.findall(r"\.entry tenon_(\w+)\((.*?)\n}\n\s*(?://|\Z)", ptx, re.DOTALL))
    spills = re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores, (\d+) bytes", report)
    listed = re.findall(r"^  X\((\w+),", source.with_suffix(".hpp").read_text(), re.MULTILINE)
    print(f"{architecture}: {len(bodies)} kernels")

    found = [f"{name} spills" for name, stores, loads in spills if int(stores) or int(loads)]
    reported = {name for name, _, _ in spills}
    found += [f"{name} is not in the report" for name in listed if f"tenon_{name}" not in reported]
    found += [f"{name} writes nothing" for name in listed if not WRITE.search(bodies.get(name, ""))]
    return [f"{architecture}: {fault}" for fault in found]


def main() -> int:
    source = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        found = [
            fault
            for architecture in ARCHITECTURES
            for fault in faults(source, sys.argv[2:], architecture, Path(folder))
        ]
    print("\n".join(found))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
