"""Each layer of docs/architecture.md includes only those below it, and no public header a private.

No folder has more files than a reader can take in.
"""

import os
import re
import sys
from pathlib import Path

# The text of generated projects has includes too, with @ in their names.
INCLUDE = re.compile(r'^#include (?:<tenon/(.*)>|"([^@\n]*)")', re.MULTILINE)
MOST_FILES = 30
# Public headers that are in no layer's folder.
BESIDE_TENON_HPP = ["c_api.h", "cli.hpp", "export.hpp", "version.hpp"]

root = Path(__file__).parents[2]
table = (root / "docs/architecture.md").read_text().split("## Layers")[1].split("\n\n")[2]
layers = re.findall(r"^\| `(\w+)`", table, re.MULTILINE)
# Within the kernels, from the top down.
layers[layers.index("kernels") : -1] = [
    "ahead",
    "cuda",
    "print",
    "cpu",
    "loops",
    "portable",
    "engine",
]
assert len(layers) > 15, layers

folders = [root / "include/tenon", root / "src", root / "kernels"]


def layer_of(folder: Path, file: Path) -> int:
    parts = file.relative_to(folder).parts
    return layers.index(parts[0]) if len(parts) > 1 else -1


faults = []
for folder in folders:
    for file in folder.rglob("*.[ch][pu]*"):
        for public, private in INCLUDE.findall(file.read_text()):
            name = public or private
            homes = [f for f in (folders[:1] if public else folders[1:]) if (f / name).exists()]
            assert homes, f"{file} does not name {name} from the root of its tree"
            home = homes[0]
            is_upward = layer_of(home, home / name) < layer_of(folder, file)
            if (is_upward and public not in BESIDE_TENON_HPP) or (private and folder == folders[0]):
                faults.append(f"{file.relative_to(root)} includes {name}")

for top in ["bench", "docs", "include", "kernels", "src", "test", "tools"]:
    for path, _, files in os.walk(root / top):
        if len(files) > MOST_FILES and Path(path).name != "__pycache__":
            faults.append(f"{path} has {len(files)} files; split it by purpose")
sys.exit("\n".join(faults) or None)
