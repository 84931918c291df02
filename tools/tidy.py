"""Runs clang-tidy on each file of a finished build, unless it has passed with the same contents.

usage: tidy.py BUILD_DIR CACHE_DIR
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
# The commands are g++'s, and Debian 12's xtensor needs the older rule for template arguments.
OPTIONS = ["--quiet", "--extra-arg=-w", "--extra-arg=-fno-relaxed-template-template-args"]
# Of the flags in the commands, clang does not know these.
GCC_FLAGS = re.compile(r" (-mstringop|-fvect|--param|-falign|-fno-reorder|-fno-ipa)\S+")
ROOT = Path(__file__).resolve().parent.parent


@functools.cache
def digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


def files_read(build: Path) -> dict[str, list[Path]]:
    """For each object, its source and headers, as the compiler reported them to Ninja."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    records = (block.splitlines() for block in listing.split("\n\n") if block.strip())
    return {head.split(":")[0]: [build / f.strip() for f in files] for head, *files in records}


def main() -> int:
    build, cache = (Path(argument).resolve() for argument in sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"]).splitlines()[0]
    setup = version + digest(ROOT / ".clang-tidy") + " ".join(OPTIONS).encode()
    inputs = files_read(build)
    commands = json.loads((build / "compile_commands.json").read_text())
    for unit in commands:
        unit["command"] = GCC_FLAGS.sub("", unit["command"])
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(commands))

    def passes(unit: dict[str, str]) -> bool:
        contents = b"".join(digest(file) for file in inputs[unit["output"]])
        stamp = cache / hashlib.sha256(setup + unit["command"].encode() + contents).hexdigest()
        if not stamp.exists():
            command = [TIDY, "-p", str(database), *OPTIONS, str(build / unit["file"])]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
                return False
            stamp.touch()
        return True

    # A file that is built several ways is checked in all of them by one call.
    units = {unit["file"]: unit for unit in commands}.values()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, units)).count(False)
    print(f"clang-tidy: {failures} of {len(units)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
