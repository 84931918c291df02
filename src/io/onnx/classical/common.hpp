#pragma once

/// What the operators of `ai.onnx.ml` share: tables in attributes, labels, and transforms of
/// scores.

#include <tenon/io/onnx.hpp>

#include "io/onnx/values/trees.hpp"

namespace tenon::detail::onnx {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;

std::vector<Mapping> tree_ensembles();
std::vector<Mapping> linear_models();
std::vector<Mapping> preprocessing();
std::vector<Mapping> encoders();

/// A vector. It is null if the attribute is absent.
Tensor tensor_attribute(NodeImport& node, std::string_view name);
/// A vector of numbers or of strings, from the one of these attributes that has any.
Datum list_attribute(NodeImport& node, std::initializer_list<std::string_view> names);
/// A constant of the node's graph. One size may be -1, for what is left.
AnyValue table_of(NodeImport& node, std::string_view name, DType dtype, const Ints& shape);

inline bool are_strings(const Datum& array) { return array.kind() == Datum::Kind::strings; }
ValueTree constant_array(Graph& graph, const Datum& array);
/// The elements of a vector at these positions.
ValueTree picked(const ValueTree& array, const AnyValue& positions);

/// The operator that finds elements like those of `x` among the keys.
ops::FindKeys key_finder(const Datum& keys, const ValueTree& x);

/// The position of the attribute's text among `choices`, which are as in `"SUM|MIN|MAX"`.
int choice_of(NodeImport& node, std::string_view name, std::string_view choices);

/// The first input as a matrix. A vector is one row.
AnyValue rows_of(NodeImport& node, DType dtype);

/// In the order of TreeEnsemble's codes.
enum class PostTransform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

PostTransform post_transform_of(NodeImport& node);
/// Applies it to each row of `columns` scores. As in ONNX Runtime, only probit changes a lone
/// score.
AnyValue transformed(const AnyValue& scores, std::int64_t columns, PostTransform transform);
/// The scores of both classes, from that of the second. The first is its complement to 1 if it
/// `is_probability`, and otherwise its negative.
AnyValue two_class_scores(const AnyValue& score, PostTransform transform, bool is_probability);

/// The labels of a classifier's classes.
class ClassLabels {
 public:
  /// `integers` names the attribute that holds them, unless they are strings.
  ClassLabels(NodeImport& node, std::string_view integers)
      : labels_(list_attribute(node, {"classlabels_strings", integers})) {}

  std::int64_t count() const { return labels_.shape()[0]; }
  /// The label of the first greatest score in each row.
  ValueTree of_best(const AnyValue& scores) const;
  /// For each row of one column: the second label where it is true, and otherwise the first.
  ValueTree of_decision(const AnyValue& is_second) const;

 private:
  Datum labels_;
};

}  // namespace tenon::detail::onnx
