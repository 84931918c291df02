"""usage: docs_test.py TENON_PROGRAM"""

import re
import subprocess
import sys
from pathlib import Path

docs = Path(__file__).parents[2] / "docs"

reference = subprocess.check_output([sys.argv[1], "ops", "--markdown"])
if (docs / "reference.md").read_bytes() != reference:
    sys.exit("docs/reference.md is out of date. Write it anew with: ./run reference")

# A block of code under <!-- from examples/NAME --> is an excerpt of that file.
excerpts = [
    (page, name, code)
    for page in [*docs.rglob("*.md"), *docs.parent.glob("*.md")]
    for name, code in re.findall(
        r"<!-- from (\S+) -->\n```\w+\n(.*?)```", page.read_text(), re.DOTALL
    )
]
assert excerpts, "no excerpts were found"
for page, name, code in excerpts:
    if " ".join(code.split()) not in " ".join((page.parent / name).read_text().split()):
        sys.exit(f"{page.name} quotes code that {name} does not have:\n{code}")
