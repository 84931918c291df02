import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest
import tenon

SHRINK = """
struct Shrink {
  static constexpr auto sig = signature(
      {.name = "Shrink", .types = {"T: {f32, f64}"}, .inputs = {"x: T"}, .outputs = {"y: T"}});

  template <class T>
  T operator()(T x) const { return x / T(2); }
};
"""


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("TENON_OPERATOR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_text_is_compiled_once_even_by_rivals(cache: Path) -> None:
    with ThreadPoolExecutor(2) as pool:
        for operators in pool.map(tenon.compile_operators, [SHRINK] * 2):
            assert operators.shrink(numpy.array([3.0])).tolist() == [1.5]
    (library,) = cache.iterdir()
    inode = library.stat().st_ino
    assert Path(tenon.compile_operators(SHRINK)) == library
    assert library.stat().st_ino == inode


@pytest.mark.skipif(not shutil.which("clang++-19"), reason="there is no clang++-19")
def test_clang_builds_operators_and_names_mistakes(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CXX", "clang++-19")
    assert tenon.compile_operators(SHRINK).shrink(numpy.array([3.0])).tolist() == [1.5]
    with pytest.raises(tenon.CompileError, match="^[^\n]*a type variable is written as in"):
        tenon.compile_operators(SHRINK.replace("f32, f64", "f32 f64"))


@pytest.mark.parametrize(
    ("right", "wrong", "sentence"),
    [
        ("f32, f64", "f32 f64", "a type variable is written as in `T: {f32, f64}`"),
        ("struct Shrink {", '#include "absent.hpp"\nstruct Shrink {', "source:2: "),
        ("auto sig", "auto gis", "the source has no struct with a `sig`"),
    ],
)
def test_a_mistake_is_one_sentence(right: str, wrong: str, sentence: str) -> None:
    with pytest.raises(tenon.CompileError) as caught:
        tenon.compile_operators(SHRINK.replace(right, wrong))
    assert str(caught.value).startswith(sentence) and "\n" not in str(caught.value)


def test_a_new_project_passes_its_tests_and_sees_an_edit(tmp_path: Path) -> None:
    def run(*words: str | Path) -> str:
        return subprocess.check_output([sys.executable, "-m", *words], cwd=tmp_path, text=True)

    run("tenon", "new-op", Path(__file__).parents[1] / "scaffold/specs/axpy.yml", "--python")
    assert "1 passed, 2 skipped" in run("pytest", "level_one")

    header = tmp_path / "level_one/axpy.hpp"
    before, _, rest = header.read_text().partition("// BEGIN body")
    body = "return a * x(index[0]) + y(index[0]);"
    header.write_text(before + body + rest.partition("// END body")[2])
    assert "3 passed" in run("pytest", "level_one")
