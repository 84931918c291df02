"""usage: small_test.py TENON STREAM_WAV RUN_PLAN

The examples compute what `tenon run` does on real models, and link no more than they need.
"""

import array
import math
import os
import platform
import struct
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

tenon, example, run_plan = (Path(each).resolve() for each in sys.argv[1:])
if "TENON_TEST_DATA" not in os.environ:
    print("Skipped: TENON_TEST_DATA is not set")
    sys.exit(77)
model = Path(os.environ["TENON_TEST_DATA"], "onnx-models/amp_wavenet/model.onnx")

registry = subprocess.check_output([tenon, "ops", "--for", model], text=True)
families = [
    word.strip(";").removeprefix("tenon::") for word in registry.split() if "_ops::" in word
]
source = Path(__file__).parents[2] / "docs/examples/stream_wav.cpp"
assert " | ".join(families) + ";" in source.read_text(), registry


def npy_of(shape: tuple[int, ...], floats: bytes) -> bytes:
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + floats


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    samples = [round(9000 * math.sin(i * i / 3e4)) for i in range(5000)]
    with wave.open(str(folder / "in.wav"), "wb") as file:
        file.setparams((1, 2, 48000, 0, "NONE", ""))
        file.writeframes(array.array("h", samples).tobytes())
    floats = array.array("f", [each / 32768 for each in samples]).tobytes()
    (folder / "in.npy").write_bytes(npy_of((1, 1, len(samples)), floats))

    def last_floats(file: str) -> list[float]:
        return array.array("f", (folder / file).read_bytes()[-len(floats) :]).tolist()

    subprocess.run([example, model, "in.wav", "out.wav"], cwd=folder, check=True)
    streamed = last_floats("out.wav")
    for flags in [[], ["--stream", "time", "--block", "100"]]:
        subprocess.run([tenon, "run", model, "in.npy", *flags], cwd=folder, check=True)
        expected = last_floats("output_0.npy")
        assert max(map(abs, expected)) > 0.01
        assert max(abs(a - b) for a, b in zip(streamed, expected, strict=True)) < 1e-5

    upscaler = [f"{model.parents[1]}/super_resolution_10/model.onnx", "--shape=batch_size=1"]
    isa = "--isa=neon" if platform.machine() == "aarch64" else "--isa=avx2"
    image = (floats * 11)[: 4 * 224 * 224]
    (folder / "small").write_bytes(image)
    (folder / "small.npy").write_bytes(npy_of((1, 1, 224, 224), image))
    subprocess.run([tenon, "convert", *upscaler, "upscaler.plan", isa], cwd=folder, check=True)
    subprocess.run([run_plan, "upscaler.plan", "small", "large"], cwd=folder, check=True)
    subprocess.run([tenon, "run", *upscaler, "small.npy", isa], cwd=folder, check=True)
    large = (folder / "large").read_bytes()
    assert len(large) == 9 * len(image) and (folder / "output_0.npy").read_bytes().endswith(large)

    for program, most in [(tenon, 10e6), (example, 2e6), (run_plan, 1e6)]:
        subprocess.run(["strip", "-o", folder / "stripped", program], check=True)
        size = (folder / "stripped").stat().st_size
        print(f"{program.name} has {size:,} bytes")
        assert size <= most
    symbols = subprocess.check_output(["nm", "-C", example], text=True)
    assert "ops::Conv::lower" in symbols
    for unused in [
        "ops::Resize::",
        "ops::Slice::gradient",
        "ConvWeightsCall::host_kernels",
        "PoolCall::host_kernels",
        "_pooling\n",
        "in_place_loops",
        "flex::",
        "MatMulCall::host_kernels",
        "AttentionCall::host_kernels",
    ]:
        assert unused not in symbols, unused

    running = subprocess.check_output(["nm", "-C", run_plan], text=True)
    assert "ops::Conv::lower" in running
    for unused in ["onnx::", "passes::", "fold_with", "PlanBuilder", "::rules()", "::gradient("]:
        assert unused in symbols and unused not in running, unused
