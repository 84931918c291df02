"""Builds an operator library from C++, against the headers and the archive in this package."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from ._errors import CompileError
from ._library import PACKAGE
from ._loading import load_operators
from ._operators import Operators

ARCHIVE = PACKAGE / "libtenon.a"
COMPILING = ["-std=c++20", "-O2", "-fPIC", "-ffunction-sections", "-fdata-sections", "-pthread"]
LINKING = ["-shared", "-s", "-Wl,--gc-sections", "-Wl,--no-undefined", "-ldl"]
# The cache keeps this many libraries, and any more that were used within a day.
KEPT_LIBRARIES = 16
DAY = 24 * 60 * 60

# A struct, and its text up to the next one that starts a line.
STRUCT = re.compile(r"^[ \t]*struct\s+(\w+)(.*?)(?=^[ \t]*struct\s|\Z)", re.MULTILINE | re.DOTALL)
ERROR = re.compile(r"^(.*?):(\d+):\d+: (?:fatal )?error: (.*)$", re.MULTILINE)
# g++'s form, and clang's.
ASSERTION = re.compile(r"static assertion failed(?: due to requirement '.*')?: (.*)")


def completed(text: str, name: str) -> str:
    """Gives bare descriptors their headers and their `TENON_EXPORT`."""
    if "TENON_EXPORT" in text:
        return text
    descriptors = [found for found, body in STRUCT.findall(text) if re.search(r"\bsig\b", body)]
    if not descriptors:
        raise CompileError("the source has no struct with a `sig`, and no TENON_EXPORT")
    # xtensor is slow to compile, and only kernels need it.
    kernels = "#include <tenon/op/kernel.hpp>\n" if re.search(r"\bcompute\s*\(", text) else ""
    return (
        f"#include <tenon/export.hpp>\n{kernels}using namespace tenon;\n"
        f'#line 1 "source"\n{text}\n#line 1 "export"\n'
        f"TENON_EXPORT({name}, tenon::operators<{', '.join('::' + each for each in descriptors)}>);\n"
    )


def first_mistake(output: str) -> str:
    """Tenon's own checks end in one plain sentence, which is all that most mistakes need."""
    error = ERROR.search(output)
    if error is None:
        return output.strip()
    file, line, message = error.groups()
    if assertion := ASSERTION.match(message):
        return assertion[1]
    if "boost/hana" in message:
        return "operators need the headers of Boost 1.81 or later, which the compiler cannot find"
    return f"{Path(file).name}:{line}: {message}"


def run_compiler(command: Sequence[str | Path], text: bytes) -> bytes:
    # The messages are searched, so they must not be translated.
    environment = os.environ | {"LC_ALL": "C"}
    result = subprocess.run(command, input=text, capture_output=True, env=environment, check=False)
    if result.returncode != 0:
        output = result.stderr.decode(errors="replace")
        raise CompileError(first_mistake(output), output)
    return result.stdout


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("TENON_OPERATOR_CACHE") or home / "tenon" / "operators")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def stamp(file: str) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns


def forget_old_libraries(cache: Path) -> None:
    # Another process may be doing the same.
    with contextlib.suppress(FileNotFoundError):
        libraries = sorted((each.stat().st_mtime, each) for each in cache.glob("tenon-*.so"))
        for last_use, library in libraries[:-KEPT_LIBRARIES]:
            if last_use < time.time() - DAY:
                library.unlink()


def compile_operators(
    source: str | os.PathLike[str], *, name: str = "custom", flags: Sequence[str] = ()
) -> Operators:
    """Builds and opens an operator library, from C++ text or from the `Path` of a file.

    Text without a `TENON_EXPORT` gets Tenon's headers, and exports each of its descriptors under
    `name`. `flags` go to the compiler, which is $CXX or else c++.
    """
    if isinstance(source, str):
        text = completed(source, name)
    else:
        text = f'#include "{Path(source).resolve()}"\n'
        if "TENON_EXPORT" not in Path(source).read_text():
            raise CompileError(f"{source} has no TENON_EXPORT")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    programs = [found for word in compiler if (found := shutil.which(word))]
    if not programs:
        raise CompileError(f"operators need a C++20 compiler, and there is no {compiler[0]}")

    # The preprocessed text holds every header, so the cache notices a change to any of them.
    command = [*compiler, *COMPILING, f"-I{PACKAGE / 'include'}"]
    whole = run_compiler([*command, *flags, "-E", "-xc++", "-"], text.encode())
    tools = repr((command, list(flags), [stamp(each) for each in [*programs, str(ARCHIVE)]]))
    cache = cache_folder()
    library = cache / f"tenon-{hashlib.sha256(whole + tools.encode()).hexdigest()[:32]}.so"
    try:
        os.utime(library)
    except FileNotFoundError:
        # Only a whole library gets the name, so other processes may be building it too.
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            draft = Path(folder) / library.name
            inputs: list[str | Path] = ["-xc++-cpp-output", "-", "-xnone", ARCHIVE]
            for regex in PACKAGE.glob("libre2.so.*"):
                inputs += [regex, "-Xlinker", f"-rpath={PACKAGE}"]
            exports = ["-Xlinker", f"--version-script={PACKAGE / 'exports.map'}"]
            run_compiler([*command, *inputs, *LINKING, *exports, *flags, "-o", draft], whole)
            draft.replace(library)
        forget_old_libraries(cache)
    return load_operators(library)
