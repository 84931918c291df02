"""usage: build_digest.py ROOT OUTPUT DEPFILE

Writes a C++ source with a digest of the library's sources. A saved plan records it, since any change
to them may change what a plan means, even within a release.
"""

import hashlib
import sys
from pathlib import Path

root, output, depfile = map(Path, sys.argv[1:])
sources = sorted(
    file
    for folder in ["include", "kernels", "src"]
    for file in (root / folder).rglob("*")
    if file.suffix in [".cpp", ".hpp"] or file.name == "meson.build"
)
digest = hashlib.sha256()
for file in sources:
    digest.update(hashlib.sha256(file.read_bytes()).digest())
output.write_text(
    "namespace tenon::detail::saved {\n"
    f'extern const char build_digest[] = "{digest.hexdigest()[:12]}";\n'
    "}\n"
)
escaped = (str(file).replace(" ", "\\ ") for file in [output, *sources])
depfile.write_text(f"{next(escaped)}: {' '.join(escaped)}\n")
