"""usage: misuse_test.py SOURCE COMPILER [FLAG...]"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MOST_LINES = 15

source, *compiler = sys.argv[1:]
compiler.append("-std=c++20")
text = Path(source).read_text()
cases = re.findall(r"MISUSE == (\d+) +// (\(long\) )?(.*)", text)
assert cases, "no cases were found"


def fault_of(header: Path, number: str, is_long: str, sentence: str) -> str | None:
    command = [*compiler, "-fsyntax-only", "-include", str(header), f"-DMISUSE={number}", source]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    errors = [line for line in output.splitlines() if "error: " in line]
    if len(errors) != 1 or sentence not in errors[0]:
        return f"Misuse {number} should give one error, saying: {sentence}\n{output}"
    if not is_long and len(output.splitlines()) > MOST_LINES:
        return f"Misuse {number} should take at most {MOST_LINES} lines\n{output}"
    return None


with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
    # Parsing the headers takes most of the time, so they are precompiled. Both compilers look for
    # the result beside a header that is named by -include.
    header = Path(folder, "headers.hpp")
    header.write_text("".join(re.findall(r"^#include .*\n", text, re.MULTILINE)))
    subprocess.run([*compiler, "-x", "c++-header", header, "-o", f"{header}.gch"], check=True)
    faults = [fault for fault in pool.map(lambda case: fault_of(header, *case), cases) if fault]

print(*faults, f"{len(cases) - len(faults)} passed, {len(faults)} failed", sep="\n")
sys.exit(1 if faults else 0)
