"""Draws single nodes of ai.onnx.ml and of the text operators, in forms that no converter writes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy
from onnx import TensorProto, helper, numpy_helper

Dice: TypeAlias = numpy.random.Generator
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
TESTS = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
WORDS = numpy.array(["a", "bc", "", "größe", "#", "a b"], object)


@dataclass
class Node:
    op: str
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = "ai.onnx.ml"
    ml_opset: int = 3

    def model(self) -> Any:
        names = [f"x{i}" for i in range(len(self.inputs))]
        outputs = ["y0", "y1"] if "Classifier" in self.op else ["y0"]
        attributes = {key: value for key, value in self.attributes.items() if value is not None}
        graph = helper.make_graph(
            [helper.make_node(self.op, names, outputs, domain=self.domain, **attributes)],
            self.op,
            [
                helper.make_value_info(*each)
                for each in zip(names, map(type_of, self.inputs), strict=True)
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
        )
        versions = {"": 21, "ai.onnx.ml": self.ml_opset, "com.microsoft": 1}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def type_of(x: Any) -> Any:
    if not isinstance(x, dict):
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    codes = {str: TensorProto.STRING, int: TensorProto.INT64, float: TensorProto.FLOAT}
    key, value = (codes[type(each)] for each in next(iter(x.items())))
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))


def pick(dice: Dice, *choices: Any) -> Any:
    return choices[dice.integers(len(choices))]


def eighths(dice: Dice, size: int, low: int = -16) -> list[float]:
    """Their sums are exact, so that no rounding can change a label."""
    return [float(each) / 8 for each in dice.integers(low, 17, size)]


def rows(dice: Dice, dtype: str, features: int = 4, has_gaps: bool = False) -> Any:
    x = dice.integers(-2, 3, (pick(dice, 1, 7, 150), features)).astype(dtype)
    if has_gaps and x.dtype.kind == "f":
        x[dice.random(x.shape) < 0.2] = pick(dice, numpy.nan, numpy.nan, numpy.inf, -0.0)
    return x


def labels(dice: Dice, count: int, integers: str) -> dict[str, Any]:
    names = {"classlabels_strings": [f"class {i}" for i in range(count)]}
    return dict(pick(dice, names, {integers: [7 * i + 2 for i in range(count)]}))


def listed_trees(dice: Dice, prefix: str, targets: list[int], low: int) -> dict[str, Any]:
    nodes: list[tuple[Any, ...]] = []
    weights: list[tuple[Any, ...]] = []

    def grow(tree: int, own: int, ids: Iterator[int], depth: int) -> None:
        if depth == 0 or dice.random() < 0.2:
            nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
            weights.extend((tree, own, each, eighths(dice, 1, low)[0]) for each in targets)
            return
        children = next(ids), next(ids)
        test = "BRANCH_" + pick(dice, *TESTS), dice.integers(4), float(dice.integers(-2, 3))
        nodes.append((tree, own, *test, *children, dice.integers(2)))
        for child in children:
            grow(tree, child, ids, depth - 1)

    for tree in range(pick(dice, 1, 3, 12)):
        grow(tree, 0, iter(range(1, 99)), 5)
    names = ["treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"]
    names = [f"nodes_{each}" for each in [*names, "missing_value_tracks_true"]]
    names += [f"{prefix}_{each}" for each in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


def tree_regressor(dice: Dice) -> Node:
    targets = pick(dice, 1, 3)
    weighted = pick(dice, range(targets), range(0, targets, 2))
    attributes = listed_trees(dice, "target", list(weighted), -16) | {
        "n_targets": targets,
        "aggregate_function": pick(dice, "SUM", "AVERAGE", "MIN", "MAX"),
        "post_transform": pick(dice, *TRANSFORMS[:3]),
        "base_values": eighths(dice, targets) if len(weighted) == targets else None,
    }
    return Node("TreeEnsembleRegressor", [rows(dice, pick(dice, "f", "d"), 4, True)], attributes)


def tree_classifier(dice: Dice) -> Node:
    classes = pick(dice, 2, 3)
    weighted = [0] if classes == 2 else [0, 1, 2]
    attributes = listed_trees(dice, "class", weighted, pick(dice, 0, -16)) | {
        "post_transform": pick(dice, *TRANSFORMS[:3]),
        "base_values": pick(dice, None, eighths(dice, len(weighted))),
        **labels(dice, classes, "classlabels_int64s"),
    }
    x = rows(dice, pick(dice, "f", "d", "i4", "i8"), 4, True)
    return Node("TreeEnsembleClassifier", [x], attributes)


def tree_ensemble(dice: Dice) -> Node:
    """Complete trees of three splits each."""
    dtype, trees = pick(dice, "f", "d"), pick(dice, 1, 25)
    modes = dice.integers(7, size=3 * trees).astype("u1")
    sets = [[*dice.permutation(5)[: dice.integers(1, 4)] - 2, numpy.nan] for m in modes if m == 6]

    def tensor(values: Any) -> Any:
        return numpy_helper.from_array(numpy.array(values, dtype))

    attributes = {
        "n_targets": 2,
        "aggregate_function": dice.integers(4),
        "tree_roots": list(range(0, 3 * trees, 3)),
        "nodes_modes": numpy_helper.from_array(modes),
        "nodes_featureids": dice.integers(4, size=3 * trees),
        "nodes_splits": tensor(dice.integers(-2, 3, 3 * trees)),
        "nodes_missing_value_tracks_true": dice.integers(2, size=3 * trees),
        "nodes_truenodeids": [i for t in range(trees) for i in (3 * t + 1, 4 * t, 4 * t + 2)],
        "nodes_falsenodeids": [i for t in range(trees) for i in (3 * t + 2, 4 * t + 1, 4 * t + 3)],
        "nodes_trueleafs": [0, 1, 1] * trees,
        "nodes_falseleafs": [0, 1, 1] * trees,
        "leaf_targetids": dice.integers(2, size=4 * trees),
        "leaf_weights": tensor(eighths(dice, 4 * trees)),
        "membership_values": tensor(numpy.concatenate(sets)) if sets else None,
    }
    return Node("TreeEnsemble", [rows(dice, dtype, 4, True)], attributes, ml_opset=5)


def linear_model(dice: Dice) -> Node:
    count = pick(dice, 1, 2, 3)
    attributes = {
        "coefficients": eighths(dice, 4 * count),
        "intercepts": eighths(dice, count),
        "post_transform": pick(dice, *TRANSFORMS[:4]),
    }
    if dice.random() < 0.5:
        attributes |= labels(dice, max(count, 2), "classlabels_ints")
        x = rows(dice, pick(dice, "f", "d", "i8"))
        return Node("LinearClassifier", [pick(dice, x, x[0])], attributes)
    if dice.random() < 0.3:
        attributes = {"coefficients": [0.02] * 4 * count, "intercepts": [0.7] * count}
        attributes["post_transform"] = "PROBIT"
    return Node("LinearRegressor", [rows(dice, "f")], attributes | {"targets": count})


def support_vectors(dice: Dice) -> Node:
    classes = pick(dice, 2, 3, 5)
    pairs, sizes = classes * (classes - 1) // 2, dice.integers(1, 4, classes)
    kernel, spread = pick(
        dice, ("LINEAR", 1), ("POLY", 1), ("RBF", 1), ("SIGMOID", 1), ("RBF", 300)
    )
    vectors = (spread * dice.normal(size=(sizes.sum(), 4))).astype("f")
    x = vectors[dice.integers(len(vectors), size=9)] + dice.normal(size=(9, 4)).astype("f")
    attributes = {
        "kernel_type": kernel,
        "kernel_params": [0.25, 0.5, 3.0],
        "support_vectors": vectors.ravel().tolist(),
    }
    if dice.random() < 0.3:
        attributes |= {"n_supports": len(vectors), "one_class": dice.integers(2), "rho": [0.3]}
        attributes["coefficients"] = dice.normal(size=len(vectors)).tolist()
        return Node("SVMRegressor", [x], attributes)
    attributes |= labels(dice, classes, "classlabels_ints") | {
        "vectors_per_class": sizes,
        "coefficients": dice.normal(size=(classes - 1) * len(vectors)).tolist(),
        "rho": dice.normal(size=pairs).tolist(),
        "post_transform": pick(dice, *TRANSFORMS[:3]),
    }
    if dice.random() < 0.5:
        attributes |= {"prob_a": eighths(dice, pairs), "prob_b": eighths(dice, pairs)}
    return Node("SVMClassifier", [x], attributes)


def preprocessor(dice: Dice) -> Node:
    x, count = rows(dice, pick(dice, "f", "d", "i8")), pick(dice, 1, 4)
    gaps, words = rows(dice, "f", 4, True), dice.choice(WORDS, (3, 4))
    columns = dice.integers(4, size=pick(dice, (1,), (3,), (2, 2)))
    replaced = {"replaced_value_float": pick(dice, numpy.nan, 1.0)}
    node: Node = pick(
        dice,
        Node("Scaler", [x], {"scale": eighths(dice, count), "offset": eighths(dice, count)}),
        Node("Normalizer", [pick(dice, x, x[0])], {"norm": pick(dice, "MAX", "L1", "L2")}),
        Node("Imputer", [gaps], replaced | {"imputed_value_floats": eighths(dice, count)}),
        Node("Imputer", [x.astype("i8")], {"imputed_value_int64s": [9] * count}),
        Node("Binarizer", [x.astype("f")], {"threshold": 1.0}),
        Node("ArrayFeatureExtractor", [pick(dice, x, x[0], x[None], words), columns]),
        Node("FeatureVectorizer", [x, x[:, :2].copy()], {"inputdimensions": [count, 3]}),
        Node(
            "CDist",
            [x[:, :3].astype("d"), dice.normal(size=(5, 3))],
            {"metric": pick(dice, "euclidean", "sqeuclidean")},
            "com.microsoft",
        ),
    )
    return node


def encoder(dice: Dice) -> Node:
    lists = {"strings": list(WORDS[:3]), "int64s": [2, -1, 0], "floats": [1.0, numpy.nan, 0.0]}
    inputs = {"strings": dice.choice(WORDS, (2, 3)), "int64s": rows(dice, "i8")}
    category = pick(dice, *inputs)
    inputs["floats"] = rows(dice, "f", 4, True)
    keys, values = pick(dice, *lists), pick(dice, *lists)
    table = {f"keys_{keys}": lists[keys], f"values_{values}": lists[values]}
    both = {"cats_strings": lists["strings"], "cats_int64s": lists["int64s"]}
    sparse = {"map_form": pick(dice, "DENSE", "SPARSE"), "max_map": 6}
    node: Node = pick(
        dice,
        Node("LabelEncoder", [inputs[keys]], table, ml_opset=4),
        Node(
            "LabelEncoder",
            [inputs[category]],
            {"classes_strings": ["bc", "a"], "default_int64": 9, "default_string": "?"},
            ml_opset=1,
        ),
        Node(
            "CategoryMapper", [inputs[category]], both | {"default_int64": 5, "default_string": "?"}
        ),
        Node("OneHotEncoder", [inputs[category]], {f"cats_{category}": lists[category]}),
        Node("ZipMap", [rows(dice, "f")], labels(dice, 4, "classlabels_int64s")),
        Node(
            "DictVectorizer",
            [{"bc": 0.5, "x": 2.0, "a": 3.0}],
            {"string_vocabulary": lists["strings"]},
        ),
        Node("DictVectorizer", [{0: 0.5, 2: 2.0}], {"int64_vocabulary": lists["int64s"]}),
        Node(
            "CastMap",
            [{4: 2.0, 1: -3.5}],
            sparse | {"cast_to": pick(dice, "TO_FLOAT", "TO_INT64")},
        ),
    )
    return node


def ngrams(dice: Dice) -> Node:
    pool = [*dice.permutation(4)[:3], 0, 1, 1, 1, 2, 0, 3, 1, 0, 1, 2, 1, 1, 0]
    tokens = dice.integers(4, size=pick(dice, (30,), (3, 20), (2, 1)))
    shortest = dice.integers(1, 4)
    attributes = {
        "mode": pick(dice, "TF", "IDF", "TFIDF"),
        "min_gram_length": shortest,
        "max_gram_length": dice.integers(shortest, 4),
        "max_skip_count": dice.integers(3),
        "ngram_counts": [0, 3, 11],
        "ngram_indexes": dice.permutation(9),
        "weights": pick(dice, None, eighths(dice, 9)),
    }
    if dice.random() < 0.5:
        return Node("TfIdfVectorizer", [tokens], attributes | {"pool_int64s": pool}, "")
    return Node(
        "TfIdfVectorizer", [WORDS[tokens]], attributes | {"pool_strings": list(WORDS[pool])}, ""
    )


def text(dice: Dice) -> Node:
    texts = ["".join(dice.choice(list("ab1 ;\né語"), dice.integers(12))) for _ in range(4)]
    x = numpy.array(texts, object).reshape(pick(dice, (4,), (2, 2)))
    if dice.random() < 0.3:
        keys = pick(dice, x, rows(dice, pick(dice, "i4", "i8", "f", "d")))
        hashing = {"seed": dice.integers(99), "positive": dice.integers(2)}
        return Node("MurmurHash3", [keys], hashing, "com.microsoft")
    cutting = pick(
        dice,
        {"tokenexp": pick(dice, "[a-b1]+", r"\b\w\w+\b", "a|ab", "a.", "[^ ]+", "x")},
        {"separators": pick(dice, [" "], [";", "\n", "a1*"], [r"\s+", "é"])},
    )
    options = {"mark": dice.integers(2), "mincharnum": dice.integers(1, 3), "pad_value": "#"}
    if dice.random() < 0.1:
        cutting = pick(dice, {"separators": [""]}, {"tokenexp": "."}) | {"mincharnum": 1}
    return Node("Tokenizer", [x], options | cutting, "com.microsoft")


DRAWS: list[Callable[[Dice], Node]] = [
    tree_regressor,
    tree_classifier,
    tree_ensemble,
    linear_model,
    support_vectors,
    preprocessor,
    encoder,
    ngrams,
    text,
]
