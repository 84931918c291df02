"""Compares random programs on sequences, optionals and strings with ONNX Runtime.

The importer picks among several encodings by what it knows of lengths, positions and shapes. So
these programs mix constants with inputs, nest branches in loops, and declare more or less of their
inputs. Those that ONNX Runtime refuses, as for a position out of range, are skipped.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment

PACKAGES = ["numpy", "onnx", "onnxruntime"]
CODES = {"float": 1, "int64": 7, "string": 8, "float16": 10}
WORDS = ["", "a", "Ab", "the", "THE", " a b ", "a,b,,c", "Ünï", "ΣΟΦΙΑ", "日本 語", "x  y z"]


@dataclass
class Scope:
    """Each tensor is a matrix of two columns."""

    tensors: list[str]
    sequences: list[str]
    positions: list[str]
    flags: list[str]
    depth: int = 0
    lines: list[str] = field(default_factory=list)

    def inner(self) -> "Scope":
        lists = {key: list(value) for key, value in vars(self).items() if isinstance(value, list)}
        return replace(self, **lists | {"lines": [], "depth": self.depth + 1})  # type: ignore[arg-type]


class Program:
    """Writes one in ONNX's text format."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.element = self.random.choice(["float", "float", "string", "string", *CODES])
        self.count = 0

    def name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def add(self, scope: Scope, text: str) -> str:
        name = self.name()
        scope.lines.append(f"{name} = {text}")
        return name

    def recent(self, names: list[str]) -> str:
        return names[-1] if self.random.random() < 0.6 else self.random.choice(names)

    def number(self, scope: Scope, value: int | list[int]) -> str:
        kind = "value_int" if isinstance(value, int) else "value_ints"
        return self.add(scope, f"Constant<{kind}={value}>()")

    def position(self, scope: Scope) -> str:
        if self.random.random() < 0.4:
            return self.random.choice(scope.positions)
        return self.number(scope, self.random.choice([0, 0, -1, -1, 1, -2]))

    def row(self, scope: Scope, position: str) -> str:
        """ONNX Runtime's Gather copies only the first string of each slice, so this picks both."""
        flat = self.add(scope, f"Reshape(first, {self.number(scope, [-1])})")
        start = self.add(scope, f"Add({position}, {position})")
        both = self.add(scope, f"Add({start}, {self.number(scope, [0, 1])})")
        return self.add(scope, f"Gather({flat}, {both})")

    def changed(self, scope: Scope, x: str) -> str:
        other = self.random.choice(scope.tensors)
        row = self.row(scope, self.number(scope, 0))
        joins = "StringConcat" if self.element == "string" else "Max"
        ends = f"{self.number(scope, [0])}, {self.number(scope, [2])}"
        forms = [f"{joins}({x}, {row})"] * 2 + [
            f"Concat<axis=0>({x}, {other})",
            f"Slice({x}, {ends})",
        ]
        return self.add(scope, self.random.choice(forms))

    def require_one_shape(self, scope: Scope, sequence: str) -> None:
        """ONNX Runtime would join an empty tensor of any shape. This makes it refuse the program."""
        first = self.add(scope, f"SequenceAt({sequence}, {self.number(scope, 0)})")
        shape, item, same = self.add(scope, f"Shape({first})"), self.name(), self.name()
        ports = f"({self.element}[] {item}) => ({self.element}[] {same})"
        graph = f"g {ports} {{ {same} = Reshape<allowzero=1>({item}, {shape}) }}"
        self.add(scope, f"SequenceMap<body={graph}>({sequence})")

    def tensor(self, scope: Scope) -> None:
        sequence = self.recent(scope.sequences)
        choice = self.random.random()
        if choice < 0.4:
            made = self.add(scope, f"SequenceAt({sequence}, {self.position(scope)})")
        elif choice < 0.55:
            made = self.add(
                scope, f"ConcatFromSequence<axis={self.random.choice([0, -2])}>({sequence})"
            )
        elif choice < 0.65:
            axis, new = self.random.choice([(0, 1), (1, 1), (-1, 1), (1, 0)])
            joined = self.add(scope, f"ConcatFromSequence<axis={axis}, new_axis={new}>({sequence})")
            self.require_one_shape(scope, sequence)
            made = self.add(scope, f"Reshape({joined}, {self.number(scope, [-1, 2])})")
        else:
            made = self.changed(scope, self.recent(scope.tensors))
        scope.tensors.append(made)

    def split(self, scope: Scope) -> str:
        x = self.recent(scope.tensors)
        choice = self.random.randrange(4)
        if choice == 0:
            cube = self.add(scope, f"Unsqueeze({x}, {self.number(scope, [0])})")
            return f"SplitToSequence<axis={self.random.choice([1, -2])}, keepdims=0>({cube})"
        sizes = [None, "", f", {self.number(scope, 2)}", ", sizes"][choice]
        return f"SplitToSequence<axis={self.random.choice([0, -2])}>({'first' if choice == 3 else x}{sizes})"

    def sequence(self, scope: Scope) -> None:
        last, x = self.recent(scope.sequences), self.recent(scope.tensors)
        forms: list[Callable[[], str]] = [
            *[lambda: f"SequenceInsert({last}, {x})"] * (3 + 3 * scope.depth),
            lambda: f"SequenceInsert({last}, {x}, {self.position(scope)})",
            lambda: f"SequenceErase({last}, {self.position(scope)})",
            lambda: f"SequenceErase({last})",
            lambda: f"SequenceConstruct({x}, {', '.join(self.random.choices(scope.tensors, k=2))})",
            lambda: (
                f"SequenceInsert({self.add(scope, f'SequenceEmpty<dtype={CODES[self.element]}>()')}, {x})"
            ),
            lambda: self.split(scope),
            lambda: f"OptionalGetElement({self.add(scope, f'Optional({last})')})",
        ]
        scope.sequences.append(self.add(scope, self.random.choice(forms)()))

    def body(self, scope: Scope) -> tuple[str, str]:
        """Returns a sequence and a tensor."""
        self.statements(scope, self.random.randrange(4))
        return (
            self.add(scope, f"Identity({scope.sequences[-1]})"),
            self.add(scope, f"Identity({scope.tensors[-1]})"),
        )

    def typed(self, sequence: str, tensor: str) -> str:
        return f"seq({self.element}[]) {sequence}, {self.element}[] {tensor}"

    def finish(self, scope: Scope, text: str, more: str = "") -> None:
        scope.sequences.append(self.name())
        scope.tensors.append(self.name())
        scope.lines.append(f"{scope.sequences[-1]}, {scope.tensors[-1]}{more} = {text}")

    def branch(self, scope: Scope) -> None:
        graphs = []
        for inner in scope.inner(), scope.inner():
            graphs.append(
                f"g () => ({self.typed(*self.body(inner))}) {{ {' '.join(inner.lines)} }}"
            )
        flag = self.random.choice(scope.flags)
        self.finish(scope, f"If<then_branch={graphs[0]}, else_branch={graphs[1]}>({flag})")

    def loop(self, scope: Scope) -> None:
        inner = scope.inner()
        step, goes_on, sequence, tensor = (self.name() for _ in range(4))
        inner.positions.append(step)
        inner.sequences.append(sequence)
        inner.tensors.append(tensor)
        inner.flags.append(self.add(inner, f"Equal({step}, {self.number(inner, 1)})"))
        results = self.typed(*self.body(inner))
        again = self.add(inner, f"Identity({goes_on})")
        row = self.row(inner, step)
        inputs = f"int64 {step}, bool {goes_on}, {self.typed(sequence, tensor)}"
        graph = f"g ({inputs}) => (bool {again}, {results}, {self.element}[2] {row}) {{ {' '.join(inner.lines)} }}"
        trips = self.random.choice(["trips", self.number(scope, self.random.randrange(4))])
        starts = f"{self.recent(scope.sequences)}, {self.recent(scope.tensors)}"
        stack = self.name()
        self.finish(scope, f"Loop<body={graph}>({trips}, yes, {starts})", f", {stack}")
        scope.tensors.insert(0, stack)

    def mapped(self, scope: Scope) -> None:
        inner = scope.inner()
        item = self.name()
        result = self.changed(inner, item)
        graph = f"g ({self.element}[] {item}) => ({self.element}[] {result}) {{ {' '.join(inner.lines)} }}"
        scope.sequences.append(
            self.add(scope, f"SequenceMap<body={graph}>({self.recent(scope.sequences)})")
        )

    def statements(self, scope: Scope, count: int) -> None:
        nested = [self.branch, self.loop, self.loop, self.mapped] if scope.depth < 2 else []
        for _ in range(count):
            self.random.choice([self.tensor] * 3 + [self.sequence] * 4 + nested)(scope)

    def text_outputs(self, scope: Scope) -> str:
        x = scope.tensors[-1]
        split = self.random.choice(
            ["maxsplit=1", 'delimiter=","', 'delimiter=" ", maxsplit=2', "maxsplit=9"]
        )
        action = self.random.choice(["LOWER", "UPPER", "NONE"])
        stops = f'is_case_sensitive={self.random.randrange(2)}, stopwords=["the", "a", "ünï"]'
        flat = self.add(
            scope,
            f"Reshape({self.add(scope, f'Concat<axis=0>(first, {x})')}, {self.number(scope, [-1])})",
        )
        scope.lines += [
            f"pieces, counts = StringSplit<{split}>({x})",
            f'normal = StringNormalizer<locale="C.UTF-8", case_change_action="{action}", {stops}>({flat})',
            f'matches = RegexFullMatch<pattern="[a-z ]*|Ü.+">({x})',
            f"same = Equal({x}, {self.row(scope, self.number(scope, 1))})",
            f"distinct, firsts = Unique({flat})",
        ]
        return (
            ", string[] pieces, int64[] counts, string[] normal, bool[] matches, bool[] same"
            ", string[] distinct, int64[] firsts"
        )

    def text(self) -> str:
        scope = Scope(["second", "first"], ["given"], ["at"], ["flag"])
        scope.lines.append("yes = Constant<value=bool {1}>()")
        self.statements(scope, 2 + self.random.randrange(5))
        length = self.add(scope, f"SequenceLength({scope.sequences[-1]})")
        outputs = f"{self.typed(*self.body(scope))}, int64 {length}"
        if self.element == "string":
            outputs += self.text_outputs(scope)
        first, second = self.random.choice(
            [("[3,2]", "[1,2]"), ("[n,2]", "[m,2]"), ("[?,?]", "[]")]
        )
        given = self.random.choice(["[]", "[k,2]"])
        inputs = (
            f"{self.element}{first} first, {self.element}{second} second, seq({self.element}{given}) given,"
            " int64 at, int64 trips, bool flag, int64[2] sizes"
        )
        lines = "\n".join(scope.lines)
        return (
            f'<ir_version: 10, opset_import: ["": 21]>\ng ({inputs}) => ({outputs}) {{\n{lines}\n}}'
        )

    def feed(self) -> dict[str, Any]:
        import numpy

        def matrix(rows: int) -> Any:
            is_text = self.element == "string"
            values = self.random.choices(WORDS if is_text else range(-9, 9), k=2 * rows)
            dtype = {"float": "float32", "string": "object"}.get(self.element, self.element)
            return numpy.array(values, dtype).reshape(rows, 2)

        rows = self.random.choice([[1, 1, 1], [3, 3], [2, 1, 3], [1, 0, 2], []])
        return {
            "first": matrix(3),
            "second": matrix(1),
            "given": [matrix(each) for each in rows],
            "at": numpy.array(self.random.choice([0, 1, -1])),
            "trips": numpy.array(self.random.randrange(4)),
            "flag": numpy.array(self.random.random() < 0.5),
            "sizes": numpy.array(self.random.choice([[1, 2], [2, 1], [3, 0]])),
        }


def write_case(folder: Path, seed: int) -> bool:
    """Returns whether ONNX Runtime runs it on some inputs."""
    import onnx
    import onnxruntime
    from onnx import numpy_helper

    program = Program(seed)
    text = program.text()
    model = onnx.parser.parse_model(text).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for attempt in range(3):
        feed = program.feed()
        try:
            results = onnxruntime.InferenceSession(model, options).run(None, feed)
        except Exception:  # noqa: BLE001, S112 (its exceptions have no other base in common)
            continue
        data = folder / f"test_data_set_{attempt}"
        data.mkdir(parents=True)
        (folder / "model.onnx").write_bytes(model)
        (folder / "model.txt").write_text(text)
        for role, values in ("input", feed.values()), ("output", results):
            for i, value in enumerate(values):
                convert = (
                    numpy_helper.from_list if isinstance(value, list) else numpy_helper.from_array
                )
                (data / f"{role}_{i}.pb").write_bytes(convert(value).SerializeToString())
    return folder.exists()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the cases")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    options = parser.parse_args()
    enter_environment("onnx", PACKAGES)
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        seeds = range(options.seed, options.seed + options.count)
        written = sum(write_case(folder / str(seed), seed) for seed in seeds)
        command = [options.tenon, "check", folder, "--threads", "1"]
        report = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    print("".join(re.findall("^(?:FAIL|skip) .*\n.*\n", report, re.MULTILINE)), end="")
    agree = len(re.findall("^pass ", report, re.MULTILINE))
    print(f"{agree} agree, {written - agree} differ, {options.count - written} skipped")
    return 0 if 0 < agree == written else 1


if __name__ == "__main__":
    sys.exit(main())
