"""The program on a terminal: completion in real shells, and progress.

usage: terminal_test.py PROGRAM MODEL
"""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM, MODEL = (Path(each).resolve() for each in sys.argv[1:3])
SHELLS = {
    "bash": (["--norc"], "source <(tenon completion bash)"),
    "zsh": (["-f"], "autoload compinit; compinit -uD; source <(tenon completion zsh)"),
}
COMPLETIONS = {
    "tenon insp": "tenon inspect",
    "tenon bench m --prof": "tenon bench m --profile",
    "tenon run m --isa por": "tenon run m --isa portable",
    "tenon run --tf32 ope": "tenon run --tf32 opened.onnx",
    "tenon completion z": "tenon completion zsh",
}


class Terminal(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "opened.onnx").touch()
        path = f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "HOME": str(self.folder), "TERM": "dumb"}

    def start(self, *command: str | Path) -> int:
        screen, device = pty.openpty()
        process = subprocess.Popen(
            command,
            stdin=device,
            stdout=device,
            stderr=device,
            cwd=self.folder,
            env=self.environment,
            start_new_session=True,
        )
        os.close(device)
        for cleanup in (process.wait, process.kill, lambda: os.close(screen)):
            self.addCleanup(cleanup)
        return screen

    def read_until(self, screen: int, pattern: str) -> re.Match[str]:
        text = ""
        while not (found := re.search(pattern, text, re.DOTALL)):
            self.assertTrue(select.select([screen], [], [], 60)[0], f"no {pattern} in {text!r}")
            text += os.read(screen, 4096).decode(errors="replace")
        return found

    def check_shell(self, shell: str) -> None:
        if not shutil.which(shell):
            self.skipTest(f"there is no {shell}")
        options, setup = SHELLS[shell]
        screen = self.start(shell, *options)
        os.write(screen, f'{setup}; set -o emacs; show() {{ echo "<""<$*>>"; }}; show\n'.encode())
        self.read_until(screen, "<<>>")
        for typed, completed in COMPLETIONS.items():
            # Ctrl-A goes back to the start of the line.
            os.write(screen, f"{typed}\t\x01show \n".encode())
            self.assertEqual(self.read_until(screen, "<<(.*?)>>")[1], completed)

    def test_bash_completes(self) -> None:
        self.check_shell("bash")

    def test_zsh_completes(self) -> None:
        self.check_shell("zsh")

    @unittest.skipUnless(shutil.which("fish"), "there is no fish")
    def test_fish_completes(self) -> None:
        for typed, completed in COMPLETIONS.items():
            command = ["fish", "-Nc", "tenon completion fish | source; complete -C $argv", typed]
            offered = subprocess.check_output(
                command, cwd=self.folder, env=self.environment, text=True
            )
            self.assertIn(completed.split()[-1], offered.split())

    def test_progress_shows_on_a_terminal_alone(self) -> None:
        command: list[str | Path] = [PROGRAM, "bench", MODEL, "--runs", "10", "--shape", "x=1,4"]
        self.read_until(self.start(*command), r"loading.* 50% timing.*\r +\rmedian")
        self.assertEqual(subprocess.run(command, capture_output=True, check=True).stderr, b"")


if __name__ == "__main__":
    result = unittest.main(argv=sys.argv[:1], verbosity=2, exit=False).result
    # Meson takes 77 for a skip.
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)
