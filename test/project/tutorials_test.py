"""Follows the tutorials as a reader would: it types each command, and compares what that prints.

A `console` block holds commands, after `$ `, each with its output. There `...` stands for any text.
Numbers must be equal, unless a comment such as <!-- within 0.01 --> comes before the block.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

from installed import Installed

TUTORIALS = Path(__file__).parents[2] / "docs/tutorials"
BLOCK = re.compile(r"(?:<!-- within (\S+) -->\n)?```console\n(.*?)```", re.DOTALL)
NUMBER = r"(-?\b\d+(?:\.\d+)?(?:e-?\d+)?)"


def matches(shown: str, printed: str, tolerance: float) -> bool:
    parts = re.split(NUMBER, " ".join(shown.split()))
    texts, numbers = parts[::2], parts[1::2]
    pattern = NUMBER.join(".*".join(map(re.escape, re.split(r" ?\.\.\. ?", t))) for t in texts)
    found = re.fullmatch(pattern, " ".join(printed.split()))
    return found is not None and all(
        abs(float(a) - float(b)) <= tolerance for a, b in zip(numbers, found.groups(), strict=True)
    )


def follow(page: str, folder: Path, environment: dict[str, str]) -> None:
    shutil.copytree(TUTORIALS / "code", folder)
    blocks = BLOCK.findall((TUTORIALS / page).read_text())
    assert blocks, f"{page} has no commands"
    for tolerance, block in blocks:
        for step in re.split(r"^\$ ", textwrap.dedent(block), flags=re.MULTILINE)[1:]:
            command, shown = step.split("\n", 1)
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=folder,
                # In English, and with output and warnings in the order that a terminal shows.
                env=environment | {"LC_ALL": "C.UTF-8", "PYTHONUNBUFFERED": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            report = f"$ {command}\nprints:\n{done.stdout}\nbut {page} shows:\n{shown}"
            assert matches(shown, done.stdout, float(tolerance or 0)), report
            # A command may fail only where the page shows its complaint.
            complains = re.search(r"error:|breaks|^denoise:", shown, re.MULTILINE) is not None
            assert (done.returncode != 0) == complains, f"status {done.returncode} from {report}"


def with_programs_from(folder: Path, environment: dict[str, str]) -> dict[str, str]:
    return environment | {"PATH": f"{folder}{os.pathsep}{environment['PATH']}"}


class Operator(Installed):
    def test_as_written(self) -> None:
        follow("operator.md", self.work / "peaks", self.environment)


class Application(Installed):
    def test_as_written(self) -> None:
        # CMake too looks for packages beside the programs in PATH.
        environment = with_programs_from(self.tenon.parent, self.environment)
        follow("application.md", self.work / "peaks", environment)
        follow("../architecture.md", self.work / "again", environment)


class PyTorch(unittest.TestCase):
    def test_as_written(self) -> None:
        work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        environment = with_programs_from(Path(sys.executable).parent, dict(os.environ))
        follow("pytorch.md", work / "peaks", environment | {"TENON_OPERATOR_CACHE": str(work)})


if __name__ == "__main__":
    unittest.main()
