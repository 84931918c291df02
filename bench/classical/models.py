#!/usr/bin/env python3
"""Times forests of 500 trees and a text classifier in Tenon, against ONNX Runtime.

Run it with any Python 3.11, after `ninja -C build tenon bench/libcall_loop.so`. The engines take
turns. ONNX Runtime is called through its C interface, except for text, which goes through Python.
A cold start is a fresh process that loads the model and runs it once.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from engines import Engine, OnnxRuntime, OnnxRuntimeInC, Tenon
from environment import CACHE, ROOT, enter_environment
from open_sizes import print_heading, print_row
from workloads import Workload

from classical import estimators

# The largest batch of each.
BATCHES = {
    "xgboost": 10_000,
    "lightgbm": 10_000,
    "random_forest": 10_000,
    "forest_regressor": 10_000,
    "text": 1000,
}


def fitted(name: str) -> estimators.Exported:
    import lightgbm
    import xgboost
    from sklearn import ensemble, feature_extraction, linear_model, pipeline

    unseen = BATCHES[name]
    if name == "text":
        vectoriser = feature_extraction.text.TfidfVectorizer()
        whole = pipeline.make_pipeline(vectoriser, linear_model.LogisticRegression())
        texts, topics = estimators.documents(2000 + unseen, words=20_000, length=100)
        return estimators.export(whole, texts, topics, unseen, zipmap=False)
    x, y = estimators.table(4000 + unseen, 30, 2)
    if name == "xgboost":
        boosted = xgboost.XGBClassifier(n_estimators=500, learning_rate=0.05, max_bin=64, n_jobs=1)
        return estimators.export(boosted, x, y, unseen)
    if name == "lightgbm":
        leafwise = lightgbm.LGBMRegressor(n_estimators=500, max_bin=63, n_jobs=1, verbosity=-1)
        return estimators.export(leafwise, x, y, unseen)
    if name == "forest_regressor":
        regressor = ensemble.RandomForestRegressor(
            500, max_features=5, min_samples_leaf=5, random_state=0
        )
        return estimators.export(regressor, x, estimators.table(len(x), 30)[1], unseen)
    forest = ensemble.RandomForestClassifier(500, random_state=0)
    return estimators.export(forest, x, y, unseen, zipmap=False)


def workload(name: str, batch: int) -> Workload:
    import numpy

    file = CACHE / "models/classical" / f"{name}.onnx"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        exported = fitted(name)
        numpy.save(file.with_suffix(".npy"), exported.feed["X"])
        file.write_bytes(exported.model.SerializeToString())
    return Workload(file, {"X": numpy.load(file.with_suffix(".npy"))[:batch]})


def compared(pairs: list[tuple[float, float]]) -> list[str]:
    theirs, ours = (statistics.median(each) for each in zip(*pairs, strict=True))
    return [f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.2f}"]


def measure(name: str, batch: int, threads: int, arguments: argparse.Namespace) -> None:
    import numpy

    work = workload(name, batch)
    peer = OnnxRuntime(work, threads)
    theirs: Engine = peer
    if name != "text":
        theirs = OnnxRuntimeInC(peer, arguments.build / "bench/libcall_loop.so")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ours = Tenon(arguments.build / "tenon", work, folder, [f"--threads={threads}"])
        numpy.testing.assert_allclose(ours.run()[-1], peer.run()[-1], rtol=1e-4, atol=1e-5)
        runs, turns = 3000 if batch == 1 else 1, range(arguments.turns)
        warm = compared([(theirs.median_ms(runs), ours.median_ms(runs)) for _ in turns])
        cold = ["", "", ""]
        if batch == 1:
            cold = compared([(peer.footprint(folder)["ms"], ours.footprint()["ms"]) for _ in turns])
    print_row(name, str(batch), str(threads), *warm, *cold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BATCHES), help=", ".join(BATCHES))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    enter_environment(packages=estimators.PACKAGES, upgrade=False)
    times = ["ONNX Runtime, ms", "Tenon, ms", "Ratio"]
    print_heading("Model", "Batch", "Threads", *times, *(f"Cold: {each}" for each in times))
    for name in arguments.names:
        for batch in (1, BATCHES[name]):
            for threads in arguments.threads:
                measure(name, batch, threads, arguments)


if __name__ == "__main__":
    main()
