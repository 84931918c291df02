"""Installs the package as its users do, in a fresh environment outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import onnx_models
import pytest

ROOT = Path(__file__).parents[2]


def run(folder: Path, *command: str | Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["TENON_OPERATOR_CACHE"] = str(folder / "cache")
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def check_installation(folder: Path, requirement: str | Path) -> None:
    run(folder, sys.executable, "-m", "venv", "fresh")
    run(folder, "fresh/bin/pip", "install", "-q", requirement)
    installed = re.findall(r"^[\w-]+", run(folder, "fresh/bin/pip", "freeze"), re.MULTILINE)
    assert installed == ["numpy", "tenon"]
    (library,) = folder.glob("fresh/lib/*/site-packages/tenon/libtenon.so")
    outside = re.findall(r"(\w+)\S* => /(?:usr/)?lib", run(folder, "ldd", library))
    assert list(folder.glob("fresh/lib/*/site-packages/tenon-*/licenses/packaging/NOTICES.md"))
    assert set(outside) <= {"libc", "libm", "libstdc", "libgcc_s", "libz"}

    (folder / "model.onnx").write_bytes(onnx_models.AFFINE)
    assert "MatMul" in run(folder, "fresh/bin/tenon", "inspect", "model.onnx")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    checks = "assert scores.tolist() == [[4, 1, -2]]\nassert abs(y[0] - 0.7310586) < 1e-6"
    run(folder, "fresh/bin/python", "-c", example + checks)


def test_the_wheel(tmp_path: Path) -> None:
    run(tmp_path, sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 10_000_000
    check_installation(tmp_path, wheel)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_a_git_url(tmp_path: Path) -> None:
    check_installation(tmp_path, f"git+{ROOT.as_uri()}")
