import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy
import onnx_models
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

X = numpy.arange(24, dtype="float32").reshape(6, 4)


def affine(x: Any) -> Any:
    return numpy.asarray(x, "float64") @ onnx_models.WEIGHTS + onnx_models.BIAS


@pytest.fixture(scope="module")
def model() -> tenon.Model:
    return tenon.load(onnx_models.AFFINE)


def test_a_model_runs_by_position_and_by_name(tmp_path: Path) -> None:
    (tmp_path / "pair.onnx").write_bytes(onnx_models.PAIR)
    pair = tenon.load(tmp_path / "pair.onnx")
    assert pair.inputs == (("a", "float32", ("n",)), ("b", "int64", ("n",)))
    a, b = X[1], numpy.array([2, 0, 0, -1])
    for product, where in (
        pair(a, b),
        pair(a, b=b),
        pair(b=b, a=a),
        pair.run({"b": b, "a": a}).values(),
    ):
        assert_array_equal(product, a * b)
        assert_array_equal(where, [[0, 3]])


def test_a_saved_plan_loads_as_a_model(model: tenon.Model, tmp_path: Path) -> None:
    source, plan = tmp_path / "affine.onnx", tmp_path / "affine.plan"
    source.write_bytes(onnx_models.AFFINE)
    subprocess.run([sys.executable, "-m", "tenon", "convert", source, plan], check=True)
    assert_array_equal(tenon.load(plan, threads=1)(X)[0], model(X)[0])
    plan.write_bytes(plan.read_bytes()[:-1])
    with pytest.raises(tenon.Error, match="truncated"):
        tenon.load(plan)


@pytest.mark.parametrize("load", ["load", "InferenceSession"])
def test_loading_never_holds_the_weights_twice(load: str, tmp_path: Path) -> None:
    layers, side = 32, 1024
    ports = [onnx_models.port(f"x{i}", onnx_models.F32, "n", side) for i in (0, layers)]
    nodes = [onnx_models.node("MatMul", f"x{i},w{i}", f"x{i + 1}") for i in range(layers)]
    field, shape = onnx_models.field, onnx_models.field(1, side, side)
    weights = [
        shape + field(2, onnx_models.F32) + field(8, f"w{i}") + field(9, bytes([i]) * 4 * side**2)
        for i in range(layers)
    ]
    file = tmp_path / "deep.onnx"
    file.write_bytes(onnx_models.model(onnx_models.graph(ports[:1], nodes, ports[1:], weights)))
    script = f"""
import re, sys, tenon
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
tenon.{load}(sys.argv[1])
print(1024 * (peak() - before))
"""
    # Meson has malloc fill each block, which would make unused and freed pages resident.
    plain = os.environ | {"MALLOC_PERTURB_": "0"}
    growth = int(subprocess.check_output([sys.executable, "-c", script, file], env=plain))
    assert growth < 1.5 * file.stat().st_size


def unusual_arrays() -> dict[str, Any]:
    read_only = X.copy()
    read_only.flags.writeable = False
    records = numpy.zeros(X.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = X
    return {
        "strided": X[::2],
        "reversed": X[::-1, ::-1],
        "columns first": numpy.asfortranarray(X),
        "broadcast": numpy.broadcast_to(X[1], (3, 4)),
        "read-only": read_only,
        "empty": X[:0],
        "byte-swapped": X.astype(">f4"),
        "byte-swapped and strided": X.astype(">f4")[::2],
        "misaligned": numpy.frombuffer(b"." + X.tobytes(), "float32", offset=1).reshape(6, 4),
        "a field": records["value"],
        "a list": X.tolist(),
        "a memoryview": memoryview(X),
    }


@pytest.mark.parametrize("kind", unusual_arrays())
def test_every_layout_gives_the_right_result(model: tenon.Model, kind: str) -> None:
    x = unusual_arrays()[kind]
    (y,) = model(x)
    assert y.dtype == "float32" and y.flags.writeable
    assert_array_equal(y, affine(x))


def test_a_dense_array_is_not_copied(model: tenon.Model) -> None:
    def bytes_that_numpy_allocates(x: Any) -> int:
        tracemalloc.start()
        model(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    x = numpy.ones((10000, 4), "float32")
    x.flags.writeable = False
    assert bytes_that_numpy_allocates(x) < x.nbytes / 10 < bytes_that_numpy_allocates(x[::-1])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X.astype("float64")}, r'input "x" must be f32\[batch,4\], got f64\[6,4\]'),
        ({"x": X.T}, r'input "x" must be .* got f32\[4,6\]'),
        ({"x": X, "z": X}, 'no input named "z"'),
        ({}, 'input "x" is missing'),
        ({"x": "text"}, 'input "x": Tenon has no type for str'),
        ({"x": None}, 'input "x": Tenon has no type for object'),
        ({"x": [[1], [2, 3]]}, 'input "x": '),
        ({"x": numpy.zeros((1,) * 20, "float32")}, 'input "x": .* axes'),
    ],
)
def test_a_wrong_input_is_named(model: tenon.Model, inputs: Any, message: str) -> None:
    with pytest.raises(tenon.Error, match=message):
        model.run(inputs)


def test_other_mistakes_say_their_cause(model: tenon.Model) -> None:
    with pytest.raises(tenon.Error, match='"x" is given twice'):
        model(X, x=X)
    with pytest.raises(tenon.Error, match="expected 1 input"):
        model(X, X[::2])
    with pytest.raises(tenon.Error, match='input "b": its values do not fit int64'):
        tenon.load(onnx_models.PAIR)([1], [1.5])
    with pytest.raises(tenon.Unsupported, match="Frobnicate"):
        tenon.load(onnx_models.UNKNOWN)
    with pytest.raises(tenon.Error, match="absent.onnx"):
        tenon.load("absent.onnx")
    with pytest.raises(tenon.Error, match='no option "thread"'):
        tenon.load(onnx_models.AFFINE, thread=1)
    with pytest.raises(tenon.Error, match="its bound is 2"):
        tenon.load(onnx_models.AFFINE, bounds={"batch": 2})(X)
    with pytest.raises(tenon.Error, match="nodes"):
        tenon.load(onnx_models.AFFINE, limits={"nodes": 2})


def test_outputs_outlive_later_runs_and_the_model() -> None:
    model = tenon.load(onnx_models.AFFINE)
    results = [model(X + i)[0][1:] for i in range(5)]
    del model
    gc.collect()
    for i, y in enumerate(results):
        assert_array_equal(y, affine(X + i)[1:])


def test_a_new_shape_compiles_nothing() -> None:
    model = tenon.load(onnx_models.AFFINE)
    for rows in range(2, 7):
        model(X[:rows])
    assert model.plan_count == 1


def test_threads_share_a_model(model: tenon.Model) -> None:
    inputs = [X[: 1 + i % 6] + i for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(inputs, pool.map(model, inputs), strict=True):
            assert_array_equal(y, affine(x))


def test_a_forked_worker_uses_its_parents_model() -> None:
    model = tenon.load(onnx_models.AFFINE, threads=2)
    x = numpy.tile(X, (20000, 1))
    done = threading.Event()

    def check() -> None:
        assert_array_equal(model(x)[0][-6:], affine(X))

    def keep_running() -> None:
        while not done.is_set():
            check()

    check()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_running)
        workers = [
            multiprocessing.get_context("fork").Process(target=check, daemon=True) for _ in range(4)
        ]
        for worker in workers:
            worker.start()
        done.set()
        busy.result()
    for worker in workers:
        worker.join(120)
        assert worker.exitcode == 0


def test_ctrl_c_stops_a_long_run() -> None:
    """Another thread sends it, which it could not if the run held the interpreter's lock."""
    model = tenon.load(onnx_models.ENDLESS)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        model(9_000_000, numpy.ones(1 << 20, "float32"))
    signal.signal(signal.SIGINT, previous)
    assert_allclose(model(2, X[0])[0], numpy.cos(numpy.cos(X[0])), rtol=1e-6)


def test_a_graph_has_derivatives_and_batches() -> None:
    graph = tenon.load_graph(onnx_models.AFFINE)
    weights = numpy.array(onnx_models.WEIGHTS)
    results = tenon.Model(graph.gradient(of="y", with_respect_to="x")).run({"x": X})
    assert_array_equal(results["y"], affine(X))
    assert_array_equal(results["x_gradient"], numpy.ones((6, 3)) @ weights.T)
    assert_array_equal(tenon.Model(graph.vjp())(X, y_head=X[:, :3])[0], X[:, :3] @ weights.T)
    assert_array_equal(tenon.Model(graph.jvp())(X, x_tangent=-X)[0], -X @ weights)
    stack = X.reshape(2, 3, 4)
    assert_array_equal(tenon.Model(graph.vmap())(stack)[0], affine(stack))
    with pytest.raises(tenon.Error, match='no input named "w"'):
        graph.vjp(with_respect_to="w")


def test_a_graph_draws_itself() -> None:
    graph = tenon.load_graph(onnx_models.AFFINE)
    drawing = ElementTree.fromstring(graph._repr_svg_())
    titles = [each for each in drawing.findall(".//{*}text") if each.get("font-weight")]
    titles.sort(key=lambda each: int(each.attrib["y"]))
    assert [each.text for each in titles] == ["x", "MatMul", "Add", "y"]
    assert len(drawing.findall("{*}path")) == 3
    assert "MatMul" in str(graph) and graph.to_dot().startswith("digraph")


def test_a_stream_equals_the_whole_signal() -> None:
    graph = tenon.load_graph(onnx_models.CAUSAL)
    stream = tenon.Stream(graph, "time")
    whole = X.reshape(1, 1, -1)
    for _ in range(2):
        blocks = [stream(block)[0] for block in numpy.split(whole, [1, 8, 10], axis=2)]
        assert_array_equal(numpy.concatenate(blocks, axis=2), tenon.Model(graph)(whole)[0])
        stream.reset()


def test_generation_follows_the_logits() -> None:
    def logits(ids: list[int]) -> Any:
        return numpy.array(onnx_models.EMBEDDINGS)[ids + ids[-1:]].sum(0) @ onnx_models.HEAD

    expected = [1, 2]
    for _ in range(6):
        expected.append(int(logits(expected).argmax()))
    graph = tenon.load_graph(onnx_models.DECODER)
    generator = tenon.Generator(graph, capacity=7)
    assert list(generator.generate(numpy.array([1, 2]), 6)) == expected[2:]
    assert_allclose(generator.logits, logits(expected[:-1]))
    with pytest.raises(tenon.Error, match="capacity|cache"):
        generator.prompt([1])
    generator.rewind(1)
    assert list(generator.generate([2], 6, stop=[expected[2]])) == expected[2:3]
    assert generator.length == 2

    def drawn(seed: int) -> list[int]:
        return list(tenon.Generator(graph, temperature=50, seed=seed).generate([1], 20))

    assert drawn(1) == drawn(1) != drawn(2)


def test_a_script_for_onnx_runtime_runs_unchanged() -> None:
    import tenon as onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(onnx_models.PAIR, options, ["CPUExecutionProvider"])
    assert [(each.name, each.type, each.shape) for each in session.get_inputs()] == [
        ("a", "tensor(float)", ["n"]),
        ("b", "tensor(int64)", ["n"]),
    ]
    assert [each.name for each in session.get_outputs()] == ["product", "where"]
    assert session.get_modelmeta().custom_metadata_map == {"labels": "a,b,c"}
    feed = {"a": X[1], "b": [0, 2, 0, 0]}
    assert [each.tolist() for each in session.run(None, feed)] == [[0, 10, 0, 0], [[1]]]
    assert [each.tolist() for each in session.run(["where"], feed)] == [[[1]]]
    with pytest.raises(tenon.Error, match='no output named "when"'):
        session.run(["when"], feed)


def test_a_session_takes_and_gives_strings_lists_none_and_dicts() -> None:
    session = tenon.InferenceSession(onnx_models.DATA)
    assert [(each.name, each.type, each.shape) for each in session.get_inputs()] == [
        ("words", "tensor(string)", ["rows", 2]),
        ("list", "seq(tensor(float))", []),
        ("maybe", "optional(tensor(int64))", [2]),
        ("counts", "map(string,tensor(float))", []),
        ("scores", "seq(map(int64,tensor(float)))", []),
        ("x", "tensor(float)", ["n"]),
    ]
    texts = [["é", ""], ["a\0b", "日本"]]
    scores = [{3: 0.5, 1: 0.25}, {3: 1.0, 1: 2.0}]
    feed = {"list": [X, X[0, 0]], "counts": {"b": 1.5, "a": 2}, "scores": scores, "x": X[1]}
    for given in numpy.array(texts), numpy.array(texts, object), texts:
        words, items, maybe, counts, rows = session.run(None, feed | {"words": given})
        assert words.dtype == object
        assert words.T.tolist() == texts
        assert [each.tolist() for each in items] == [X.tolist(), 0, X[1].tolist()]
        assert (maybe, counts, rows) == (None, {"b": 1.5, "a": 2}, scores)

    feed |= {"words": numpy.empty((0, 2), object), "list": [], "counts": {}, "scores": []}
    words, items, maybe, counts, rows = session.run(None, feed | {"maybe": [4, 5]})
    assert (words.shape, len(items), maybe.tolist(), counts, rows) == ((2, 0), 1, [4, 5], {}, [])
    for name, value, cause in [
        ("words", [[1, 2]], "it must hold only strings"),
        ("words", ["a"], r"it must be string\[rows,2\], not string\[1\]"),
        ("list", X, "it must be a list, not ndarray"),
        ("list", [X.astype("int32")], "it must hold f32, not i32"),
        ("x", None, "expected a tensor, got nothing"),
    ]:
        with pytest.raises(tenon.Error, match=f'input "{name}": {cause}'):
            session.run(None, feed | {name: value})
    with pytest.raises(tenon.Error, match='no input named "word"'):
        session.run(None, feed | {"word": texts})


def test_the_package_has_the_command() -> None:
    command = [sys.executable, "-m", "tenon", "ops"]
    assert "Conv(" in subprocess.check_output([*command, "Conv"], text=True)
    assert subprocess.call([*command, "--no-such"]) == 2
