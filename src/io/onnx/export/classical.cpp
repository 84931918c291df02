/// Writes the operators of classical models, most of them as those of `ai.onnx.ml`.

#include <cmath>
#include <numeric>

#include <tenon/ops/classical/text.hpp>

#include "core/limits.hpp"
#include "io/onnx/export/counterparts.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using IntegerList = std::vector<std::int64_t>;

Tensor vector_as(DType dtype, const std::vector<double>& values) {
  return Tensor::of({std::ssize(values)}, values).cast(dtype);
}

/// A leaf of ONNX's TreeEnsemble has one weight. So the trees are written once for each column of
/// weights, and a leaf that has none there gives it to a spare target.
class TreeLists {
 public:
  explicit TreeLists(const TreeEnsemble& op) : op_(op), weights_(op.weights.to_vector<double>()) {
    roots_.resize(op.roots.size() * op.weights.shape()[1]);
    for (std::int64_t column = 0; column < op.weights.shape()[1]; ++column) add_trees(column);
    if (roots_.empty()) throw Unsupported("ONNX has no ensemble without trees");
  }

  bool has_spare_target() const { return std::ranges::count(targets_, op_.targets) > 0; }

  Attributes attributes() const {
    const DType dtype = op_.weights.dtype();
    Attributes all{{"n_targets", op_.targets + (has_spare_target() ? 1 : 0)},
                   {"aggregate_function", 1 + static_cast<std::int64_t>(op_.aggregate)},
                   {"tree_roots", roots_},
                   {"nodes_featureids", features_},
                   {"nodes_modes", vector_as(DType::u8, tests_)},
                   {"nodes_splits", vector_as(dtype, thresholds_)},
                   {"nodes_missing_value_tracks_true", if_missing_},
                   {"nodes_truenodeids", true_.ids},
                   {"nodes_trueleafs", true_.are_leaves},
                   {"nodes_falsenodeids", false_.ids},
                   {"nodes_falseleafs", false_.are_leaves},
                   {"leaf_targetids", targets_},
                   {"leaf_weights", vector_as(dtype, leaf_weights_)}};
    if (!members_.empty()) all["membership_values"] = vector_as(dtype, members_);
    return all;
  }

 private:
  struct Children {
    IntegerList ids;
    IntegerList are_leaves;
  };

  void add_trees(std::int64_t column) {
    first_split_ = std::ssize(features_);
    first_leaf_ = std::ssize(targets_);
    const auto* splits = reinterpret_cast<const TreeEnsemble::Split*>(op_.splits.data());
    for (const double threshold : op_.thresholds.to_vector<double>())
      add_split(*splits++, threshold);
    // The copies of a tree are neighbours, which keeps the order of each sum.
    for (std::int64_t at = column; const std::int32_t root : op_.roots.values<std::int32_t>()) {
      roots_[at] = root >= 0 ? first_split_ + root : std::ssize(features_);
      at += op_.weights.shape()[1];
      // A tree that is only a leaf needs a split above it.
      if (root < 0) add_split({0, 0, 0, root, root}, 0);
    }
    if (op_.members.size() > 0) {
      std::ranges::copy(op_.members.to_vector<double>(), std::back_inserter(members_));
      if (!std::isnan(members_.back())) members_.push_back(NAN);
    }
    std::int64_t at = column;
    for (const std::int32_t first : op_.first_targets.values<std::int32_t>()) {
      const bool is_absent =
          op_.aggregate != TreeEnsemble::Aggregate::sum && std::isnan(weights_[at]);
      targets_.push_back(is_absent ? op_.targets : first + column);
      leaf_weights_.push_back(weights_[at]);
      at += op_.weights.shape()[1];
    }
  }

  void add_split(TreeEnsemble::Split split, double threshold) {
    // In ONNX, NaN always passes a test of inequality.
    if (split.test == static_cast<int>(TreeEnsemble::Test::unequal)) {
      split = {split.feature, static_cast<int>(TreeEnsemble::Test::equal),
               split.if_missing == 0 ? 1 : 0, split.false_child, split.true_child};
    }
    features_.push_back(split.feature);
    tests_.push_back(split.test);
    thresholds_.push_back(threshold);
    if_missing_.push_back(split.if_missing != 0 ? 1 : 0);
    for (const auto& [list, child] :
         {std::pair(&true_, split.true_child), std::pair(&false_, split.false_child)}) {
      list->ids.push_back(child >= 0 ? first_split_ + child : first_leaf_ + ~child);
      list->are_leaves.push_back(child < 0 ? 1 : 0);
    }
  }

  const TreeEnsemble& op_;
  std::vector<double> weights_;
  std::int64_t first_split_ = 0;
  std::int64_t first_leaf_ = 0;
  IntegerList roots_;
  IntegerList features_;
  std::vector<double> tests_;
  std::vector<double> thresholds_;
  std::vector<double> members_;
  IntegerList if_missing_;
  Children true_;
  Children false_;
  IntegerList targets_;
  std::vector<double> leaf_weights_;
};

Names tree_ensemble(const NodeExport& n) {
  const auto& op = n.op<TreeEnsemble>();
  const TreeLists lists(op);
  const std::string y = n.out.add("ai.onnx.ml.TreeEnsemble", n.inputs, lists.attributes());
  if (!lists.has_spare_target()) return {y};
  return {n.out.add("Slice", {y, n.out.list({0}), n.out.list({op.targets}), n.out.list({1})})};
}

/// It is written without its error for unknown elements, which LabelEncoder lacks.
Names find_keys(const NodeExport& n) {
  const auto& op = n.op<FindKeys>();
  if (op.key_characters) throw Unsupported("strings cannot be exported");
  // Of equal keys, engines differ on which counts. So each is given the position of the last.
  return {n.out.add("ai.onnx.ml.LabelEncoder", n.inputs,
                    {{"keys_tensor", op.keys.reshaped({op.keys.size()})},
                     {"values_tensor", op.own_positions()},
                     {"default_tensor", Tensor::of<std::int64_t>({1}, {op.keys.size()})}})};
}

/// ONNX has it only at the end of a classifier. That gets a unit vector as the support vector of
/// each pair, so that its decision values are the logits.
Names coupling(const NodeExport& n) {
  const std::int64_t classes = n.op<PairwiseCoupling>().classes;
  const std::int64_t pairs = classes * (classes - 1) / 2;
  check_table({}, DType::f32, {pairs, pairs});
  IntegerList labels(classes);
  std::iota(labels.begin(), labels.end(), 0);
  std::vector<float> vectors(pairs * pairs);
  std::vector<float> coefficients((classes - 1) * pairs);
  for (std::int64_t first = 0, pair = 0; first < classes; ++first) {
    for (std::int64_t second = first + 1; second < classes; ++second, ++pair) {
      vectors[pair * pairs + pair] = coefficients[(second - 1) * pairs + pair] = 1;
    }
  }
  const Names outputs =
      n.out.add_several("ai.onnx.ml.SVMClassifier", n.inputs, 2,
                        {{"classlabels_ints", labels},
                         {"kernel_params", std::vector<float>(3)},
                         {"vectors_per_class", IntegerList(labels.rbegin(), labels.rend())},
                         {"support_vectors", vectors},
                         {"coefficients", coefficients},
                         {"rho", std::vector<float>(pairs)},
                         {"prob_a", std::vector<float>(pairs, -1)},
                         {"prob_b", std::vector<float>(pairs)}});
  return {n.out.cast(outputs[1], n.dtype())};
}

Names count_ngrams(const NodeExport& n) {
  const auto& op = n.op<CountNgrams>();
  return {n.out.add("TfIdfVectorizer", n.inputs,
                    {{"mode", std::string("TF")},
                     {"min_gram_length", op.shortest},
                     {"max_gram_length", op.longest},
                     {"max_skip_count", op.most_skips},
                     {"pool_int64s", op.pool.to_vector<std::int64_t>()},
                     {"ngram_counts", op.starts.to_vector<std::int64_t>()},
                     {"ngram_indexes", op.columns.to_vector<std::int64_t>()}})};
}

Names hash_of_numbers(const NodeExport& n) {
  if (n.ports.has_input(1)) throw Unsupported("strings cannot be exported");
  return {n.out.add("com.microsoft.MurmurHash3", n.inputs,
                    {{"seed", n.op<MurmurHash3>().seed},
                     {"positive", flag(n.ports.output_type(0).dtype == DType::u32)}})};
}

}  // namespace

std::span<const Counterpart> classical_counterparts() {
  static constexpr Counterpart all[] = {{&type_tag<TreeEnsemble>, tree_ensemble},
                                        {&type_tag<FindKeys>, find_keys},
                                        {&type_tag<PairwiseCoupling>, coupling},
                                        {&type_tag<CountNgrams>, count_ngrams},
                                        {&type_tag<MurmurHash3>, hash_of_numbers}};
  return all;
}

}  // namespace tenon::detail::onnx
