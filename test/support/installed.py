"""A test that works in an empty folder, against a Tenon that is installed from TENON_BUILD."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path


class Installed(unittest.TestCase):
    def setUp(self) -> None:
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = dict(os.environ)
        root = self.work / "root"
        self.do(
            "meson", "install", "-C", os.environ["TENON_BUILD"], "--no-rebuild", "--destdir", root
        )
        for pc in root.rglob("*.pc"):
            pc.write_text(pc.read_text().replace("prefix=", f"prefix={root}", 1))
        paths = [str(next(root.rglob("tenon.pc")).parent), os.environ.get("PKG_CONFIG_PATH", "")]
        self.environment["PKG_CONFIG_PATH"] = os.pathsep.join(paths)
        self.tenon = next(root.rglob("bin/tenon"))

    def do(self, *command: str | Path, status: int = 0) -> str:
        done = subprocess.run(
            command,
            cwd=self.work,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout
