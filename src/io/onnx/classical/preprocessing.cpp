/// The operators of `ai.onnx.ml` that scale and select features.

#include "io/onnx/classical/common.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// These operators compute f64 as it is and everything else in f32, and give f32.
AnyValue as_real(const AnyValue& x) { return x.dtype() == DType::f64 ? x : cast(x, DType::f32); }

Values scaler(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  AnyValue y = as_real(node.input(0));
  if (node.find("offset")) y = y - table_of(node, "offset", y.dtype(), {-1});
  if (node.find("scale")) y = y * table_of(node, "scale", y.dtype(), {-1});
  return {cast(y, DType::f32)};
}

Values normalizer(NodeImport& node) {
  enum : std::uint8_t { max, l1, l2 };
  const Graph::Scope scope = node.scope();
  const AnyValue x = cast(node.input(0), DType::f32);
  const int kind = choice_of(node, "norm", "MAX|L1|L2");
  AnyValue norm = kind == max ? node.apply(ReduceMax{{-1}}, {x})
                              : node.apply(ReduceSum{{-1}}, {kind == l1 ? math::abs(x) : x * x});
  if (kind == l2) norm = math::sqrt(norm);
  return {x / formula([](auto each) { return math::where(each == 0, 1, each); }, norm)};
}

Values imputer(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue x = node.input(0);
  const bool is_real = is_float(x.dtype());
  const double real = node.get("replaced_value_float", 0.0);
  const auto integer = node.get<std::int64_t>("replaced_value_int64", 0);
  const auto impute = [&](Traced each, Traced value) {
    if (!is_real) return math::where(each == integer, value, each);
    return math::where(std::isnan(real) ? is_nan(each) : each == real, value, each);
  };
  const char* values = is_real ? "imputed_value_floats" : "imputed_value_int64s";
  return {formula(impute, x, table_of(node, values, x.dtype(), {-1}))};
}

Values binarizer(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  return {cast(as_real(node.input(0)) > node.get("threshold", 0.0), node.input(0).dtype())};
}

/// ONNX Runtime and ONNX's reference make a vector one row, and the converters rely on it.
Values array_feature_extractor(NodeImport& node) {
  const ValueTree& x = array_input(node, 0);
  AnyValue y = node.apply(Gather{-1}, {elements_of(x), node.apply(Reshape{{-1}}, {node.input(1)})});
  if (!y.shape().has_rank()) {
    y = node.apply(Expand{{1, 1}}, {y});
  } else if (y.shape().rank() == 1) {
    y = node.apply(Unsqueeze{{0}}, {y});
  }
  return node.give({with_elements(x, y)});
}

/// Each input is cut, or padded with zeros, to its stated width.
Values feature_vectorizer(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const Integers widths = node.get("inputdimensions", Integers());
  require(std::ssize(widths) == node.input_count(), "it has ", node.input_count(), " inputs, but ",
          widths.size(), " inputdimensions");
  Values parts;
  for (int i = 0; i < node.input_count(); ++i) {
    require(widths[i] >= 0, "input ", i, " has the width ", widths[i]);
    AnyValue x = cast(node.input(i), DType::f32);
    x = node.apply(Flatten{x.shape().has_rank() && x.shape().rank() > 1 ? 1 : -1}, {x});
    if (!x.shape().has_rank() || x.shape()[1] != Dim(widths[i])) {
      x = node.apply(Slice{{0}, {widths[i]}, {1}}, {node.apply(Pad{{0, widths[i]}, {1}}, {x})});
    }
    parts.push_back(x);
  }
  return {node.apply(Concat{1}, parts)};
}

}  // namespace

std::vector<Mapping> preprocessing() {
  return {{"ai.onnx.ml.Scaler", scaler},
          {"ai.onnx.ml.Normalizer", normalizer},
          {"ai.onnx.ml.Imputer", imputer},
          {"ai.onnx.ml.Binarizer", binarizer},
          {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
          {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer}};
}

}  // namespace tenon::detail::onnx
