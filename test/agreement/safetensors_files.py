"""Passes files of the Python package safetensors through Tenon, and reads them back with it.

On their way the arrays are converted to `.params`, which shares no code with that format.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from environment import ROOT, enter_environment

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "timm/resnet18.a1_in1k"]
TYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
complex64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2"""


def convert(source: Path, out: Path) -> None:
    subprocess.run([ROOT / "build/tenon", "convert", source, out], check=True)


def check(file: Path, folder: Path) -> None:
    from safetensors import deserialize, safe_open

    copy = folder / "copy.safetensors"
    convert(file, folder / "between.params")
    convert(folder / "between.params", copy)
    arrays = dict(deserialize(file.read_bytes()))
    assert dict(deserialize(copy.read_bytes())) == arrays, file
    convert(file, copy)
    assert safe_open(copy, "pt").metadata() == safe_open(file, "pt").metadata(), file
    print(f"{file}: {len(arrays)} arrays agree")


def write_all_types(file: Path) -> None:
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    tensors = {"scalar": torch.tensor(1.5), "empty": torch.zeros(0, 3), 'é "%\n': torch.ones(1)}
    for name in TYPES.split():
        bits = torch.randint(2 if name == "bool" else 256, (3, 16), dtype=torch.uint8)
        tensors[name] = bits.view(getattr(torch, name))
    save_file(tensors, file, {"format": "pt", "é": '"\n'})


def main() -> int:
    enter_environment()
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_all_types(folder / "types.safetensors")
        check(folder / "types.safetensors", folder)
        for model in MODELS:
            check(Path(hf_hub_download(model, "model.safetensors")), folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
