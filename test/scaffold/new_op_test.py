"""`tenon new-op` on specs as people type them. It needs TENON_PROGRAM."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

START = "project: p\nlibrary: lib\nname: FFTShift\n"
PORTS = 'inputs: [["x: float", [n]]]\noutputs: [["y: float", [n]]]\n'


class NewOp(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.out = self.folder / "out"

    def new_op(self, spec: str | bytes, *flags: str) -> subprocess.CompletedProcess[str]:
        file = self.folder / "spec.yml"
        file.write_bytes(spec if isinstance(spec, bytes) else spec.encode())
        command = [os.environ["TENON_PROGRAM"], "new-op", str(file), "--out", str(self.out), *flags]
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )

    def header(self, spec: str | bytes, *flags: str) -> str:
        done = self.new_op(spec, "--force", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return (self.out / "lib/fft_shift.hpp").read_text()

    def test_spellings_that_mean_the_same(self) -> None:
        plain = START + PORTS + 'other_attrs:\n  - "steps: int >= 2"\ndoc: >\n  Ω\n  ω\n'
        expected = self.header(plain)
        self.assertIn("namespace p::lib", expected)
        self.assertIn('tenon::field("steps", &FFTShift::steps, {.min = 2})', expected)
        self.assertIn('.doc = "Ω ω"', expected)
        for variant in [
            plain.replace("other_attrs", "op_other_attrs"),
            plain.replace("int >=", "int32>="),
            plain.replace('"steps: int >= 2"', "steps: int >= 2"),
            plain.replace("\n", "\r\n"),
            "\ufeff---\n" + plain.rstrip(),
        ]:
            with self.subTest(variant):
                self.assertEqual(self.header(variant), expected)
        self.assertEqual(self.header(plain.encode("utf-16")), expected)

    def test_the_ports_choose_the_form(self) -> None:
        self.assertIn("auto element(", self.header(START + PORTS))
        self.assertNotIn("BEGIN shape rule", self.header(START + PORTS))
        for absent in ['"x: float"', '["x: float"]', '["x: float", null]']:
            spec = f'{START}inputs: [{absent}]\noutputs: ["y: float"]\n'
            self.assertIn("auto operator()(", self.header(spec))
        self.assertIn("void scatter(", self.header(START + PORTS, "--scatter"))
        for second, is_indexed in [("[n, 3]", True), ("[3]", False)]:
            several = START + PORTS.replace(
                '"y: float", [n]]', f'"y: float", [n]], ["z: float", {second}]'
            )
            self.assertEqual("std::tuple{0, 0}" in self.header(several), is_indexed)
        open_size = self.header(START + PORTS.replace("[n]", "[null]"))
        self.assertIn('"x: f32[x_0]"', open_size)
        self.assertIn("BEGIN shape rule", open_size)

    def test_mistakes_get_their_line_and_cause(self) -> None:
        attribute = START + "other_attrs:\n  - "
        port = START + "inputs:\n  - "
        mistakes: list[tuple[str | bytes, str]] = [
            (attribute + '"steps: int32 >= 2",\n', "line 5: there is a stray comma"),
            (attribute + "steps: int >= 2,\n", 'line 5: "steps: int >= 2,": unexpected ","'),
            (attribute + "T: {float, double} = DT_FLOAT\n", "must be in double quotes"),
            (attribute + '"steps: int >= 2 = 1"', "is 1, which is below the minimum of 2"),
            (attribute + '"T: {float} = DT_INT32"', "DT_INT32 is not among the types of T"),
            (attribute + '"T: {string}"', "string is not a dtype that Tenon has"),
            (attribute + '"f: func"', 'line 5: "f: func": an attribute cannot be of kind func'),
            (attribute + '"class: int"', '"class" is not a valid C++ identifier'),
            (port + '["x: FT", [3]]', 'line 5: "x: FT": FT is neither one of the type_attrs'),
            (port + '["x: float", [2.5]]', "line 5: a dimension is a size, null or a name"),
            (port + '["x: float", ["n]\\"};"]]', "not a valid C++ identifier"),
            (port + '"x: float"\n  - "x: bool"', "line 6: x is declared twice"),
            (START + "input: []\n", 'line 4: there is no key "input"'),
            (START + "name: Other\n", "line 4: name is given twice"),
            (START.replace("lib\n", "../lib\n"), 'line 2: "../lib" is not a valid C++ identifier'),
            (START.replace("FFTShift", "/tmp/x"), "line 3"),
            (START.replace(": p", ": signal"), 'line 1: "signal" cannot be a namespace'),
            (START.encode() + b"doc: caf\xe9", "line 4: the text is not valid UTF-8"),
            ("project: p\nlibrary: lib\n", "the key name is missing"),
            ("", "line 1: expected keys"),
        ]
        for spec, message in mistakes:
            with self.subTest(spec):
                done = self.new_op(spec)
                self.assertEqual(done.returncode, 1)
                self.assertIn(message, done.stderr)
                self.assertFalse(self.out.exists())

    def test_python_refuses_an_operator_that_writes_its_input(self) -> None:
        spec = (Path(__file__).parent / "specs/every_kind.yml").read_text()
        self.assertIn("this one has a Ref", self.new_op(spec, "--python").stderr)
        self.assertFalse(self.out.exists())

    def test_nothing_is_overwritten_without_force(self) -> None:
        mine = self.out / "lib/meson.build"
        mine.parent.mkdir(parents=True)
        mine.write_text("mine")
        self.assertIn("--force", self.new_op(START).stderr)
        self.assertEqual(list(mine.parent.iterdir()), [mine])
        self.assertEqual(mine.read_text(), "mine")
        self.assertEqual(self.new_op(START, "--force").returncode, 0)
        self.assertIn("project(", mine.read_text())

    def test_links_do_not_lead_out_of_the_folder(self) -> None:
        outside = self.folder / "outside"
        outside.mkdir()
        self.out.mkdir()
        (self.out / "lib").symlink_to(outside)
        self.assertEqual(self.new_op(START, "--force").returncode, 1)
        (self.out / "lib").unlink()
        (self.out / "lib").mkdir()
        (self.out / "lib/meson.build").symlink_to(outside / "target")
        self.assertEqual(self.new_op(START).returncode, 1)
        self.assertEqual(self.new_op(START, "--force").returncode, 0)
        self.assertEqual(list(outside.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
