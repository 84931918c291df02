"""Where the scripts find Tenon, and the peers that they install from PyPI."""

import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tenon"
PACKAGES = [
    "matplotlib",
    "numpy",
    "onnx",
    "onnxruntime",
    "onnxscript",
    "openvino",
    "timm",
    "torch",
    "torchvision",
    "transformers",
]


def enter_environment(
    name: str = "peers", packages: Sequence[str] = PACKAGES, upgrade: bool = True
) -> None:
    """Starts the script again inside a virtual environment, unless it is there already.

    Without `upgrade`, packages that are already installed need no network.
    """
    environment = CACHE / name
    if Path(sys.prefix) == environment:
        return
    python = environment / "bin" / "python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    print(f"Updating {', '.join(packages)} in {environment}", file=sys.stderr)
    options = ["--upgrade"] if upgrade else []
    subprocess.run([python, "-m", "pip", "install", "-q", *options, *packages], check=True)
    os.execv(python, [str(python), *sys.argv])
