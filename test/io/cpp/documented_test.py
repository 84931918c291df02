"""Runs the commands of docs/deploying/ahead-of-time.md on the amplifier model.

usage: documented_test.py TENON_PROGRAM
"""

import array
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_BYTES = 300_000

if "TENON_TEST_DATA" not in os.environ:
    print("Skipped: TENON_TEST_DATA is not set")
    sys.exit(77)

docs = Path(__file__).resolve().parents[3] / "docs"
tenon = Path(sys.argv[1]).resolve()
page = (docs / "deploying/ahead-of-time.md").read_text()
commands = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0]
model = Path(os.environ["TENON_TEST_DATA"]) / "onnx-models/amp_wavenet/model.onnx"

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    shutil.copy(model, folder / "amp.onnx")
    shutil.copy(docs / "examples/play_printed.cpp", folder)
    path = f"{tenon.parent}:{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", commands], cwd=folder, env=os.environ | {"PATH": path}, check=True)

    size = (folder / "play").stat().st_size
    assert size < MOST_BYTES, f"the program has {size} bytes"

    # With nothing else to call, it cannot allocate, lock or throw.
    needs = subprocess.check_output(["nm", "-uj", folder / "amp.o"], text=True).split()
    harmless = {"memcpy", "memmove", "memset", "__stack_chk_fail", "__stack_chk_guard"}
    assert set(needs) <= harmless | {"_GLOBAL_OFFSET_TABLE_"}, needs

    steps = 5000
    dry = array.array("f", (math.sin(step / 9) / 2 for step in range(steps))).tobytes()
    played = array.array("f", subprocess.check_output([folder / "play"], input=dry))

    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': (1, 1, {steps})}}".ljust(117)
    (folder / "dry.npy").write_bytes(b"\x93NUMPY\1\0\x76\0" + header.encode() + b"\n" + dry)
    subprocess.run([tenon, "run", "amp.onnx", "dry.npy", "--out", "wet"], cwd=folder, check=True)
    expected = array.array("f", (folder / "wet/output_0.npy").read_bytes()[-len(dry) :])
    bound = 1e-5 * max(map(abs, expected))
    assert bound > 0 and all(abs(a - b) < bound for a, b in zip(played, expected, strict=True))
    print(f"The program has {size} bytes.")
