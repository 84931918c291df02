"""Builds what `tenon new-op` writes against an installed Tenon, outside the checkout.

It needs TENON_BUILD, a build folder. The specs of tfopgen are looked for in TENON_TEST_DATA.
"""

import ctypes
import os
import re
import shlex
import shutil
import sys
import unittest
from pathlib import Path

from installed import Installed

SPECS = Path(__file__).parent / "specs"
EXAMPLES = Path(__file__).parents[2] / "docs/examples"

PHASE_RULE = """
    const tenon::Shape& uvw = types.input(0);
    types.refine_output(0, {types.input(2)[0], uvw[0], uvw[1], types.input(1)[0]});
"""
PHASE_BODY = """
    const auto [s, t, b, f] = index;
    const auto l = lm(s, 0), m = lm(s, 1);
    const auto n = math::sqrt(1 - l * l - m * m);
    const auto path = uvw(t, b, 0) * l + uvw(t, b, 1) * m + uvw(t, b, 2) * (n - 1);
    return math::exp(math::complex(0, -6.283185307179586 / 299792458 * frequency(f) * path));
"""
PHASE_GOLDEN = """
#include <tenon/runtime/model.hpp>
TEST_CASE("golden") {
  using namespace tenon;
  const std::vector inputs{Tensor::of<double>({1, 1, 3}, {100, -50, 10}),
                           Tensor::of<double>({1}, {1.3e9}),
                           Tensor::of<double>({1, 2}, {0.01, -0.02})};
  Graph g;
  const AnyValue uvw = g.input("uvw", inputs[0].type());
  const AnyValue frequency = g.input("frequency", inputs[1].type());
  const AnyValue lm = g.input("lm", inputs[2].type());
  g.output("k", g.add<c128>(astronomy::fourier::ComplexPhase{}, uvw, frequency, lm));
  CHECK(std::abs(Model(g).run(inputs)[0].values<c128>()[0] - c128(-0.5261138414, 0.8504141496)) < 1e-9);
}
"""


def write_part(file: Path, part: str, code: str) -> None:
    marked = rf" *// BEGIN {part}:.*?// END {part}\n"
    text, count = re.subn(marked, lambda _: code + "\n", file.read_text(), flags=re.DOTALL)
    assert count == 1, f"{file} marks its {part} {count} times"
    file.write_text(text)


class Generated(Installed):
    def generate(self, spec: Path, *flags: str) -> Path:
        project = self.work / Path(self.do(self.tenon, "new-op", spec, *flags).split()[0]).parent
        self.do("meson", "setup", "build", project, "-Dwerror=true", "-Doptimization=0")
        return project

    def run_tests(self, op: str, status: int = 0) -> str:
        self.do("ninja", "-j2", "-C", "build")
        return self.do(self.work / f"build/{op}_test", status=status)

    def check_unwritten(self, op: str, part: str) -> None:
        printed = self.run_tests(op, status=1)
        self.assertRegex(printed, rf"the {part} of \w+ has not been written")
        self.assertRegex(printed, r"test cases:.* 1 failed")


class Quick(Generated):
    def test_from_a_spec_to_a_tested_and_timed_operator(self) -> None:
        header = self.generate(SPECS / "window_mean.yml") / "window_mean2_d.hpp"
        self.check_unwritten("window_mean2_d", "shape rule")
        write_part(
            header,
            "shape rule",
            "types.refine_output(0, {tenon::Dim(), types.input(0)[1].size() - width + 1});",
        )
        write_part(
            header,
            "body",
            """const auto term = [&](auto i) { return x(index[0], index[1] + i); };
            return math::sum(width, term) * scale / width;""",
        )
        self.assertIn("second_gradient (", self.run_tests("window_mean2_d"))
        self.assertIn("GFLOP/s", self.do(self.work / "build/window_mean2_d_bench"))


class Tfopgen(Generated):
    def tfopgen_spec(self, name: str) -> Path:
        spec = Path(os.environ.get("TENON_TEST_DATA", "/nonexistent")) / "tfopgen" / name
        if not spec.exists():
            self.skipTest(f"TENON_TEST_DATA has no tfopgen/{name}")
        return spec

    def test_simple(self) -> None:
        self.generate(self.tfopgen_spec("simple.yml"))
        self.check_unwritten("custom", "body")

    def test_complex_phase(self) -> None:
        project = self.generate(self.tfopgen_spec("complex_phase.yml"))
        self.check_unwritten("complex_phase", "shape rule")
        write_part(project / "complex_phase.hpp", "shape rule", PHASE_RULE)
        write_part(project / "complex_phase.hpp", "body", PHASE_BODY)
        with (project / "complex_phase_test.cpp").open("a") as tests:
            tests.write(PHASE_GOLDEN)
        self.assertRegex(self.run_tests("complex_phase"), r"test cases:.* 3 passed")


class Full(Generated):
    def test_every_kind_of_port_and_attribute(self) -> None:
        self.generate(SPECS / "every_kind.yml", "--kernel")
        self.check_unwritten("every_kind", "body")

    def test_a_scatter(self) -> None:
        project = self.generate(SPECS / "axpy.yml", "--scatter")
        self.check_unwritten("axpy", "body")
        write_part(
            project / "axpy.hpp",
            "body",
            "math::for_each(x.extent(0), [&](auto i) { z(i) += a * x(i) + y(i); });",
        )
        self.assertIn("second_gradient (", self.run_tests("axpy"))

    def test_a_kernel_with_and_without_nvcc(self) -> None:
        project = self.generate(SPECS / "axpy.yml", "--kernel")
        write_part(project / "axpy_kernels.hpp", "body", "xt::noalias(z) = op.a * x + y;")
        cuda = project / "axpy_cuda.cu"
        write_part(cuda, "CUDA body", "z[i] = op.a * x[i] + y[i];")
        cuda.write_text(re.sub(r".*has not been written.*\n", "", cuda.read_text()))
        printed = self.run_tests("axpy")
        if not (self.work / "build/axpy_cuda.o").exists():
            print("There is no nvcc, so the .cu file was not compiled")
        elif "Not on a GPU" in printed:
            print("There is no GPU, so the .cu file was compiled but not run")
        if "TENON_KEEP" in os.environ:
            shutil.copy(self.work / "build/axpy_test", os.environ["TENON_KEEP"])
        self.do("meson", "configure", "build", "-Dcuda=disabled")
        self.run_tests("axpy")

    def test_an_operator_library(self) -> None:
        self.generate(SPECS / "axpy.yml", "--python")
        self.do("ninja", "-C", "build", "liblevel_one.so")
        library = ctypes.CDLL(str(self.work / "build/liblevel_one.so"))
        library.tenon_describe_operators.restype = ctypes.c_void_p
        text = ctypes.c_char_p()
        self.assertIsNone(library.tenon_describe_operators(ctypes.byref(text)))
        self.assertIn(b"Axpy", text.value or b"")

    def test_a_program_of_ones_own(self) -> None:
        flags = shlex.split(self.do("pkg-config", "--cflags", "--libs", "tenon-cli"))
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        self.do(*compiler, "-std=c++20", EXAMPLES / "own_program.cpp", *flags, "-o", "own")
        self.assertIn("MyElu(x: T)", self.do(self.work / "own", "ops"))


if __name__ == "__main__":
    result = unittest.main(verbosity=2, exit=False).result
    # Meson takes 77 for a skip.
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)
