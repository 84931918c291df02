"""Tenon and its peers, behind one interface."""

import ctypes
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from workloads import Workload

WARM_UP = 2


class Engine(Protocol):
    def median_ms(self, runs: int) -> float: ...


def median_ms(run: Callable[[], Any], runs: int) -> float:
    times = []
    for _ in range(WARM_UP + runs):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[WARM_UP:])


def save_feed(workload: Workload, folder: Path) -> list[str]:
    """Returns NAME=FILE for each input."""
    import numpy

    for i, array in enumerate(workload.feed.values()):
        numpy.save(folder / f"input_{i}.npy", array)
    return [f"{name}={folder}/input_{i}.npy" for i, name in enumerate(workload.feed)]


def footprint(*arguments: str | Path) -> dict[str, float]:
    script = Path(__file__).with_name("footprint.py")
    found: dict[str, float] = json.loads(
        subprocess.check_output([sys.executable, script, *arguments])
    )
    return found


class Tenon:
    def __init__(self, program: Path, workload: Workload, folder: Path, flags: list[str]) -> None:
        self.program = program
        self.folder = folder
        self.arguments = [str(workload.file), *save_feed(workload, folder), *flags]

    def run(self) -> list[Any]:
        import numpy

        line = [str(self.program), "run", *self.arguments, f"--out={self.folder}"]
        count = len(subprocess.check_output(line).splitlines())
        return [numpy.load(self.folder / f"output_{i}.npy") for i in range(count)]

    def bench_line(self, runs: int) -> list[str]:
        return [str(self.program), "bench", *self.arguments, f"--runs={runs}", "--json"]

    def median_ms(self, runs: int) -> float:
        return float(json.loads(subprocess.check_output(self.bench_line(runs)))["median_ms"])

    def footprint(self) -> dict[str, float]:
        return footprint("tenon", *self.bench_line(1))


class OnnxRuntime:
    """With all its optimisations, which is its default."""

    def __init__(self, workload: Workload, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(
            workload.file, options, ["CPUExecutionProvider"]
        )
        self.workload = workload
        self.threads = threads

    def run(self) -> Any:
        return self.session.run(None, self.workload.feed)

    def median_ms(self, runs: int) -> float:
        return median_ms(self.run, runs)

    def footprint(self, folder: Path) -> dict[str, float]:
        inputs = save_feed(self.workload, folder)
        return footprint("onnxruntime", self.workload.file, str(self.threads), *inputs)


class OnnxRuntimeInC:
    """The same library through its C interface, on inputs and outputs that are made once."""

    # Positions in the table OrtApi, which is only ever appended to.
    CREATE_ENV, CREATE_SESSION, RUN, CREATE_OPTIONS = 3, 7, 9, 10
    SET_THREADS, WRAP_TENSOR, CPU_MEMORY = 24, 49, 69

    def __init__(self, peer: OnnxRuntime, call_loop: Path) -> None:
        import onnx
        import onnxruntime

        word = ctypes.c_void_p
        library = next(Path(onnxruntime.__path__[0], "capi").glob("libonnxruntime.so*"))
        get_base = ctypes.CDLL(str(library)).OrtGetApiBase
        get_base.restype = ctypes.POINTER(word)
        self.api = ctypes.CFUNCTYPE(ctypes.POINTER(word), ctypes.c_uint32)(get_base()[0])(17)
        self.loop = ctypes.CDLL(str(call_loop)).time_calls
        self.loop.restype = word

        environment = self.make(self.CREATE_ENV, 3, b"bench")
        options = self.make(self.CREATE_OPTIONS)
        self.call(self.SET_THREADS, options, peer.threads)
        session = self.make(self.CREATE_SESSION, environment, bytes(peer.workload.file), options)
        memory = self.make(self.CPU_MEMORY, 0, 0)

        def wrap(array: Any) -> Any:
            shape = (ctypes.c_int64 * array.ndim)(*array.shape)
            code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            data = (array.ctypes.data, array.nbytes)
            return self.make(self.WRAP_TENSOR, memory, *data, shape, array.ndim, code)

        def names(texts: list[str]) -> Any:
            return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))

        feed = peer.workload.feed
        outputs = [each.name for each in peer.session.get_outputs()]
        inputs = (word * len(feed))(*map(wrap, feed.values()))
        results = (word * len(outputs))()
        self.arguments: list[Any] = [session, None, names(list(feed)), inputs, len(feed)]
        self.arguments += [names(outputs), len(outputs), results]

    def call(self, position: int, *arguments: Any) -> None:
        word = ctypes.c_void_p
        if ctypes.CFUNCTYPE(word, *[word] * len(arguments))(self.api[position])(*arguments):
            raise RuntimeError(f"function {position} of ONNX Runtime failed")

    def make(self, position: int, *arguments: Any) -> Any:
        made = ctypes.c_void_p()
        self.call(position, *arguments, ctypes.byref(made))
        return made

    def median_ms(self, runs: int) -> float:
        word = ctypes.c_void_p
        words = (word * 8)(*(ctypes.cast(each, word) for each in self.arguments))
        seconds = (ctypes.c_double * (WARM_UP + runs))()
        if self.loop(word(self.api[self.RUN]), words, seconds, ctypes.c_size_t(len(seconds))):
            raise RuntimeError("a run of ONNX Runtime failed")
        return 1e3 * float(statistics.median(seconds[WARM_UP:]))


class OpenVino:
    """Held to float32, and set for latency."""

    def __init__(self, workload: Workload, threads: int) -> None:
        import openvino

        core = openvino.Core()
        model = core.read_model(workload.file)
        model.reshape({name: list(array.shape) for name, array in workload.feed.items()})
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        self.request = core.compile_model(model, "CPU", settings).create_infer_request()
        self.feed = workload.feed

    def median_ms(self, runs: int) -> float:
        return median_ms(
            lambda: self.request.infer(self.feed, share_inputs=True, share_outputs=True), runs
        )
