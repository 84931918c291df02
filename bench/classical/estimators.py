"""Small models of scikit-learn, XGBoost and LightGBM, exported as their converters do by default.

Every model is fitted on seeded data, and comes with rows that it has not seen.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

PACKAGES = [
    "lightgbm",
    "onnx",
    "onnxmltools",
    "onnxruntime",
    "scikit-learn",
    "skl2onnx",
    "xgboost-cpu",
]


@dataclass
class Exported:
    model: Any
    feed: dict[str, Any]


Recipes = Iterator[tuple[str, Callable[[], Exported]]]


def table(rows: int, features: int, classes: int = 0) -> tuple[Any, Any]:
    """Features, and either a class or a number for each row."""
    import numpy

    dice = numpy.random.default_rng(0)
    x = dice.normal(size=(rows, features)).astype(numpy.float32)
    weights = dice.normal(size=features) / numpy.sqrt(features)
    y = x @ weights + numpy.sin(2 * x[:, 0]) * x[:, 1] + 0.3 * dice.normal(size=rows)
    if classes:
        y = numpy.digitize(y, numpy.quantile(y, numpy.arange(1, classes) / classes))
    return x, y


def documents(count: int, words: int = 300, length: int = 30) -> tuple[Any, Any]:
    """Texts of made-up words, whose frequencies fall as those of a language do."""
    import numpy

    dice = numpy.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    lexicon = numpy.array(
        ["".join(dice.choice(letters, dice.integers(1, 9))) for _ in range(words)]
    )
    labels = dice.integers(3, size=count)
    texts = []
    for label in labels:
        ranks = (dice.zipf(1.2, dice.integers(1, 2 * length)) + 7 * label) % words
        texts.append(" ".join(lexicon[ranks]).capitalize().replace("e ", "e, ") + ".")
    return numpy.array(texts), labels


def with_gaps(x: Any) -> Any:
    import numpy

    return numpy.where(numpy.random.default_rng(1).random(x.shape) < 0.1, numpy.nan, x)


def export(estimator: Any, x: Any, y: Any, unseen: int = 60, **options: Any) -> Exported:
    """Fits the estimator on all but the last rows."""
    import onnx
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    with warnings.catch_warnings(action="ignore"):
        fitting = options.pop("fitting", {})
        estimator.fit(x[:-unseen], y[:-unseen], **fitting)
        library = type(estimator).__module__.split(".")[0]
        if library == "sklearn":
            opsets = options.pop("target_opset", None)
            model = skl2onnx.to_onnx(estimator, x[:1], options=options or None, target_opset=opsets)
        else:
            convert = getattr(onnxmltools, f"convert_{library}")
            types = [("X", FloatTensorType([None, x.shape[1]]))]
            model = convert(estimator, initial_types=types, **options)
    for node in model.graph.node:
        # ONNX Runtime would need en_US.UTF-8, which many machines lack.
        if node.op_type == "StringNormalizer":
            node.attribute.append(onnx.helper.make_attribute("locale", "C.UTF-8"))
    return Exported(model, {"X": x[-unseen:]})


def classifiers() -> list[Any]:
    from sklearn import (
        calibration,
        discriminant_analysis,
        ensemble,
        linear_model,
        multiclass,
        naive_bayes,
        neighbors,
        neural_network,
        svm,
        tree,
    )

    logistic, stump = linear_model.LogisticRegression(), tree.DecisionTreeClassifier(max_depth=2)
    parts = [("a", logistic), ("b", stump)]
    return [
        tree.DecisionTreeClassifier(),
        ensemble.RandomForestClassifier(8),
        ensemble.ExtraTreesClassifier(8),
        ensemble.GradientBoostingClassifier(n_estimators=8),
        ensemble.HistGradientBoostingClassifier(max_iter=8),
        ensemble.AdaBoostClassifier(n_estimators=4),
        ensemble.BaggingClassifier(n_estimators=4, max_features=0.7),
        ensemble.VotingClassifier(parts, voting="soft", flatten_transform=False),
        ensemble.StackingClassifier(parts, cv=2),
        logistic,
        linear_model.RidgeClassifier(),
        linear_model.SGDClassifier(),
        linear_model.SGDClassifier(loss="modified_huber"),
        linear_model.Perceptron(),
        discriminant_analysis.LinearDiscriminantAnalysis(),
        discriminant_analysis.QuadraticDiscriminantAnalysis(),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVC(probability=True),
        svm.SVC(kernel="poly", coef0=1, probability=True),
        svm.SVC(kernel="linear"),
        svm.NuSVC(kernel="sigmoid"),
        naive_bayes.GaussianNB(),
        naive_bayes.BernoulliNB(),
        neighbors.KNeighborsClassifier(),
        neighbors.KNeighborsClassifier(weights="distance", p=1),
        neural_network.MLPClassifier((8,), max_iter=10),
        calibration.CalibratedClassifierCV(logistic, cv=2),
        calibration.CalibratedClassifierCV(logistic, cv=2, method="isotonic"),
        multiclass.OneVsRestClassifier(logistic),
        multiclass.OneVsOneClassifier(svm.LinearSVC()),
    ]


def regressors() -> list[Any]:
    from sklearn import (
        cross_decomposition,
        ensemble,
        gaussian_process,
        linear_model,
        neighbors,
        neural_network,
        svm,
        tree,
    )

    return [
        tree.DecisionTreeRegressor(),
        ensemble.RandomForestRegressor(8),
        ensemble.GradientBoostingRegressor(n_estimators=8),
        ensemble.HistGradientBoostingRegressor(max_iter=8),
        ensemble.AdaBoostRegressor(n_estimators=4),
        ensemble.BaggingRegressor(n_estimators=4),
        linear_model.LinearRegression(),
        linear_model.BayesianRidge(),
        linear_model.TweedieRegressor(link="log"),
        cross_decomposition.PLSRegression(),
        gaussian_process.GaussianProcessRegressor(alpha=0.1),
        neighbors.KNeighborsRegressor(),
        neighbors.LocalOutlierFactor(novelty=True),
        neural_network.MLPRegressor(hidden_layer_sizes=(8,), max_iter=10),
        svm.SVR(),
        svm.NuSVR(kernel="poly"),
        svm.LinearSVR(),
        svm.OneClassSVM(),
    ]


def transformers() -> list[Any]:
    from sklearn import cluster, decomposition, feature_selection, mixture, preprocessing

    return [
        preprocessing.StandardScaler(),
        preprocessing.RobustScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.MaxAbsScaler(),
        *[preprocessing.Normalizer(norm) for norm in ("l1", "l2", "max")],
        preprocessing.Binarizer(threshold=0.3),
        preprocessing.PolynomialFeatures(),
        preprocessing.PowerTransformer(),
        preprocessing.KBinsDiscretizer(encode="ordinal"),
        preprocessing.KBinsDiscretizer(encode="onehot-dense"),
        feature_selection.VarianceThreshold(1),
        decomposition.PCA(3),
        decomposition.TruncatedSVD(3),
        decomposition.KernelPCA(3, kernel="rbf"),
        cluster.KMeans(3),
        mixture.GaussianMixture(2),
    ]


def recipe(estimator: Any, note: str, x: Any, y: Any, **options: Any) -> Any:
    from sklearn.base import clone

    estimator = clone(estimator)
    name = " ".join(f"{estimator!r}, {note}".split())
    seeds = {key: 0 for key in estimator.get_params() if key.endswith("random_state")}
    return name, partial(export, estimator.set_params(**seeds), x, y, **options)


def on_numbers() -> Recipes:
    import numpy
    from sklearn import ensemble, impute, linear_model, neighbors, tree

    x, y = table(260, 6)
    for classes in (2, 4):
        labels = 3 * table(260, 6, classes)[1] + 1
        for each in classifiers():
            yield recipe(each, f"{classes} classes", x, labels)
    names = numpy.array(["low", "middle", "größer"])[table(260, 6, 3)[1]]
    for each in classifiers()[1::8]:
        yield recipe(each, "named classes", x, names)
    for each in regressors() + transformers():
        yield recipe(each, "f32", x, y)
    for each in [linear_model.Ridge(), *transformers()[:3]]:
        yield recipe(each, "f64", x.astype(float) + 1e-9, y)
    for each in [*regressors()[:3], linear_model.Ridge(), *transformers()[:3]]:
        yield recipe(each, "i64", (10 * x).astype(int), y)
    for each in (ensemble.ExtraTreesRegressor(4), linear_model.Ridge()):
        yield recipe(each, "3 targets", x, x[:, :3] * y[:, None])
    for each in (impute.SimpleImputer(), impute.KNNImputer(), *regressors()[:4:3]):
        yield recipe(each, "missing values", with_gaps(x), y)
    yield recipe(tree.DecisionTreeRegressor(), "one leaf", x, 0 * y)
    # The converter refuses it with its default opset.
    older = {"": 18, "ai.onnx.ml": 3}
    yield recipe(ensemble.IsolationForest(n_estimators=3), "f32", x, y, target_opset=older)
    yield recipe(neighbors.KNeighborsRegressor(), "CDist", x, y, optim="cdist")


def on_categories() -> Recipes:
    import numpy
    from sklearn import compose, impute, linear_model, pipeline, preprocessing

    x, y = table(260, 3, 2)
    codes = (2 * x).astype(int)
    words = numpy.array(["red", "green", "", "blå"])[codes % 4]
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    ordinal = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    for each in (one_hot, ordinal, preprocessing.TargetEncoder()):
        yield recipe(each, "integers", codes, y)
        yield recipe(each, "strings", words, y)
    yield recipe(
        impute.SimpleImputer(missing_values="", strategy="most_frequent"),
        "strings",
        words.astype(object),
        y,
    )
    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), [0, 2]), (one_hot, [1])
    )
    whole = pipeline.make_pipeline(columns, linear_model.LogisticRegression())
    yield recipe(whole, "mixed", codes.astype(numpy.float32), y)
    selected = compose.make_column_transformer((one_hot, [2, 0]))
    yield recipe(pipeline.make_pipeline(selected, whole[-1]), "strings", words, y)


def on_text() -> Recipes:
    from sklearn import feature_extraction, linear_model, naive_bayes, pipeline
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    x, y = documents(160)
    for steps in (
        [TfidfVectorizer(), linear_model.LogisticRegression()],
        [TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), linear_model.LogisticRegression()],
        [TfidfVectorizer(token_pattern=r"\b\w\w+\b", norm="l1")],
        [TfidfVectorizer(stop_words="english", lowercase=False), linear_model.SGDClassifier()],
        [CountVectorizer(), naive_bayes.MultinomialNB()],
        [CountVectorizer(binary=True, ngram_range=(2, 3))],
        [CountVectorizer(analyzer="char", ngram_range=(1, 2))],
    ):
        yield recipe(pipeline.make_pipeline(*steps), "text", x, y)
    yield recipe(
        feature_extraction.FeatureHasher(16, input_type="string"), "text", x.reshape(-1, 2), y
    )


def boosted() -> Recipes:
    import lightgbm
    import xgboost

    x, y = table(460, 6)
    gaps = with_gaps(x)
    quiet = {"n_estimators": 10, "n_jobs": 1, "verbosity": 0}
    leafwise = quiet | {"verbosity": -1}
    for classes in (2, 4):
        labels = table(460, 6, classes)[1]
        for each in (
            xgboost.XGBClassifier(**quiet),
            xgboost.XGBRFClassifier(**quiet),
            lightgbm.LGBMClassifier(**leafwise),
        ):
            name = f"{type(each).__name__}, {classes} classes"
            yield name, partial(export, each, gaps, labels)
    yield "XGBRegressor", partial(export, xgboost.XGBRegressor(**quiet), gaps, y)
    poisson = xgboost.XGBRegressor(objective="count:poisson", **quiet)
    yield "XGBRegressor, Poisson", partial(export, poisson, x, abs(y))
    yield "LGBMRegressor", partial(export, lightgbm.LGBMRegressor(**leafwise), gaps, y)
    categories = {"categorical_feature": [0, 1]}
    grouped = lightgbm.LGBMRegressor(min_data_per_group=5, cat_smooth=1, **leafwise)
    yield (
        "LGBMRegressor, categories",
        partial(export, grouped, (3 * x + 9).round(), y, fitting=categories),
    )


def recipes() -> Recipes:
    for group in (on_numbers, on_categories, on_text, boosted):
        yield from group()
