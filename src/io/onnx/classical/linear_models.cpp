/// Linear models, support vector machines and distances, as matrix products and formulas.

#include "core/limits.hpp"
#include "io/onnx/classical/common.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// The product of each row of a with each row of b.
AnyValue row_products(const AnyValue& a, const AnyValue& b) {
  return a.graph().add(MatMul{.transpose_b = true}, a, b);
}

AnyValue linear_scores(NodeImport& node, std::int64_t count, std::string_view intercepts) {
  require(count > 0, "it has ", count, " targets");
  const AnyValue y = row_products(rows_of(node, DType::f32),
                                  table_of(node, "coefficients", DType::f32, {count, -1}));
  const std::int64_t given = tensor_attribute(node, intercepts).size();
  require(given <= 1 || given == count, "it has ", given, " ", intercepts, ", not ", count);
  return given == 0 ? y : y + table_of(node, intercepts, DType::f32, {-1});
}

Values linear_regressor(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const auto targets = node.get<std::int64_t>("targets", 1);
  return {
      transformed(linear_scores(node, targets, "intercepts"), targets, post_transform_of(node))};
}

Values linear_classifier(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  node.ignore("multi_class");
  const ClassLabels labels(node, "classlabels_ints");
  const PostTransform transform = post_transform_of(node);
  if (labels.count() == 2 && tensor_attribute(node, "intercepts").size() == 1) {
    const AnyValue score = linear_scores(node, 1, "intercepts");
    return node.give({labels.of_decision(score > 0), two_class_scores(score, transform, true)});
  }
  const AnyValue scores = linear_scores(node, labels.count(), "intercepts");
  return node.give({labels.of_best(scores), transformed(scores, labels.count(), transform)});
}

/// From each row of a to each row of b, as |a|^2 + |b|^2 - 2 a b. Its rounding error grows with
/// their lengths, so both are first moved by the mean of b.
AnyValue squared_distances(const AnyValue& a, const AnyValue& b) {
  Graph& g = a.graph();
  const AnyValue centre = g.add(ReduceMean{{0}}, b);
  const AnyValue from = a - centre;
  const AnyValue to = b - centre;
  return formula([](auto ab, auto aa, auto bb) { return math::max(aa + bb - 2 * ab, 0); },
                 row_products(from, to), g.add(ReduceSum{{1}}, from * from),
                 g.add(ReduceSum{{1}, false}, to * to));
}

Values pairwise_distances(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const bool is_squared = choice_of(node, "metric", "sqeuclidean|euclidean") == 0;
  const AnyValue squares = squared_distances(node.input(0), node.input(1));
  return {is_squared ? squares : math::sqrt(squares)};
}

/// The greatest squared distance of a row from their mean.
double squared_radius(const Reals& rows, std::size_t count) {
  const std::size_t width = rows.size() / count;
  Reals mean(width);
  Reals squares(count);
  for (std::size_t i = 0; i < count * width; ++i)
    mean[i % width] += rows[i] / static_cast<double>(count);
  for (std::size_t i = 0; i < count * width; ++i) {
    squares[i / width] += std::pow(rows[i] - mean[i % width], 2);
  }
  return std::ranges::max(squares);
}

/// The sum over the support vectors s of k(x, s) times a row of `coefficients`, plus rho.
AnyValue decision_values(NodeImport& node, std::int64_t count, const AnyValue& coefficients) {
  enum : std::uint8_t { linear, polynomial, radial, sigmoid };
  Graph& g = node.graph();
  const int kind = choice_of(node, "kernel_type", "LINEAR|POLY|RBF|SIGMOID");
  const Reals parameters = node.get("kernel_params", Reals(3));
  require(parameters.size() == 3, "it has ", parameters.size(), " kernel_params, not 3");
  const double gamma = parameters[0];
  const AnyValue x = rows_of(node, DType::f32);
  const AnyValue vectors = table_of(node, "support_vectors", DType::f32, {count, -1});
  const AnyValue rho = table_of(node, "rho", DType::f32, {coefficients.shape()[1].size()});
  if (kind == linear) {
    const AnyValue weights = g.add(MatMul{.transpose_a = true}, cast(vectors, DType::f64),
                                   cast(coefficients, DType::f64));
    return g.add(MatMul{}, x, cast(weights, DType::f32)) + rho;
  }
  AnyValue kernels;
  if (kind == radial) {
    // Features that were never scaled can spread so widely that f32 would lose near distances.
    const bool is_spread = gamma * squared_radius(node.get("support_vectors", Reals()), count) > 32;
    const DType dtype = is_spread ? DType::f64 : DType::f32;
    const AnyValue squares = squared_distances(cast(x, dtype), cast(vectors, dtype));
    kernels = math::exp(cast(squares, DType::f32) * -gamma);
  } else {
    const AnyValue affine = row_products(x, vectors) * gamma + parameters[1];
    kernels = kind == polynomial ? math::pow(affine, parameters[2]) : math::tanh(affine);
  }
  return g.add(MatMul{}, kernels, coefficients) + rho;
}

/// Without support vectors, the coefficients are those of the features.
AnyValue primal_scores(NodeImport& node, std::int64_t count) {
  for (const char* unused : {"kernel_type", "kernel_params", "support_vectors"})
    node.ignore(unused);
  return linear_scores(node, count, "rho");
}

Values svm_regressor(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const auto count = node.get<std::int64_t>("n_supports", 0);
  const AnyValue y =
      count > 0
          ? decision_values(node, count, table_of(node, "coefficients", DType::f32, {count, 1}))
          : primal_scores(node, 1);
  const PostTransform transform = post_transform_of(node);
  if (!node.get("one_class", false)) return {transformed(y, 1, transform)};
  return {math::where(y > 0, 1.0F, -1.0F)};
}

/// LIBSVM's classifier for each pair of classes, in the order (0, 1), (0, 2) ... (1, 2) ...
struct OneAgainstOne {
  /// The classes have `sizes` support vectors each. Each vector has a coefficient for each other
  /// class.
  OneAgainstOne(NodeImport& node, const Integers& sizes) : classes(std::ssize(sizes)) {
    Integers starts{0};
    for (const std::int64_t size : sizes) {
      require(size >= 0, "a class has ", size, " support vectors");
      starts.push_back(checked_add(starts.back(), size));
    }
    const std::int64_t count = starts.back();
    const Reals given = node.get("coefficients", Reals());
    require(!given.empty() && std::ssize(given) == checked_multiply(classes - 1, count), "it has ",
            given.size(), " coefficients for ", count, " support vectors of ", classes, " classes");
    check_table(node.graph().registry().limits(), DType::f32, {std::max(count, classes), pairs});
    coefficients = Tensor(DType::f32, {count, pairs});
    vote_changes = Tensor(DType::f32, {pairs, classes});
    for (std::int64_t first = 0, pair = 0; first < classes; ++first) {
      for (std::int64_t second = first + 1; second < classes; ++second, ++pair) {
        for (const auto& [own, row] : {std::pair(first, second - 1), std::pair(second, first)}) {
          for (std::int64_t i = starts[own]; i < starts[own + 1]; ++i) {
            coefficients.values<float>()[i * pairs + pair] =
                static_cast<float>(given[row * count + i]);
          }
          vote_changes.values<float>()[pair * classes + own] = own == first ? 1 : -1;
        }
      }
    }
  }

  /// A positive value is a vote for the first class of its pair. With none, class i has i votes.
  AnyValue votes(const AnyValue& values) const {
    Graph& g = values.graph();
    const Tensor unopposed = counting(g.registry().limits(), {classes}).cast(DType::f32);
    return g.add(MatMul{}, cast(values > 0, DType::f32), g.constant(vote_changes)) +
           g.constant(unopposed);
  }

  std::int64_t classes;
  std::int64_t pairs = classes * (classes - 1) / 2;
  Tensor coefficients;
  Tensor vote_changes;
};

Values svm_classifier(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const ClassLabels labels(node, "classlabels_ints");
  const PostTransform transform = post_transform_of(node);
  const Integers sizes = node.get("vectors_per_class", Integers());
  const bool has_probabilities =
      tensor_attribute(node, "prob_a").size() + tensor_attribute(node, "prob_b").size() > 0;
  if (sizes.empty()) {
    const AnyValue scores = primal_scores(node, labels.count());
    return node.give({labels.of_best(scores), transformed(scores, labels.count(), transform)});
  }
  require(std::ssize(sizes) == labels.count(), "it has ", sizes.size(), " vectors_per_class, not ",
          labels.count());
  const OneAgainstOne machines(node, sizes);
  const AnyValue values = decision_values(node, machines.coefficients.shape()[0],
                                          node.graph().constant(machines.coefficients));
  const ValueTree label = machines.pairs == 1 ? labels.of_decision(node.apply(Not{}, {values > 0}))
                                              : labels.of_best(machines.votes(values));
  if (has_probabilities) {
    const AnyValue logits = -(values * table_of(node, "prob_a", DType::f32, {machines.pairs}) +
                              table_of(node, "prob_b", DType::f32, {machines.pairs}));
    const AnyValue probabilities = node.apply(PairwiseCoupling{labels.count()}, {logits});
    return node.give({label, transformed(probabilities, labels.count(), transform)});
  }
  if (machines.pairs > 1) return node.give({label, transformed(values, machines.pairs, transform)});
  return node.give({label, two_class_scores(values, transform, transform != PostTransform::none)});
}

}  // namespace

std::vector<Mapping> linear_models() {
  return {{"ai.onnx.ml.LinearRegressor", linear_regressor},
          {"ai.onnx.ml.LinearClassifier", linear_classifier},
          {"ai.onnx.ml.SVMRegressor", svm_regressor},
          {"ai.onnx.ml.SVMClassifier", svm_classifier},
          {"com.microsoft.CDist", pairwise_distances}};
}

}  // namespace tenon::detail::onnx
