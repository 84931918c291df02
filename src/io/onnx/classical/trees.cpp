/// ONNX's three tree ensembles. `TreeEnsemble` lists splits and leaves apart, as Tenon's operator
/// does. The two older ones list them together, and refer to each by its tree and its id.

#include <boost/unordered/unordered_flat_map.hpp>

#include "core/limits.hpp"
#include "io/onnx/classical/common.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;
using Aggregate = TreeEnsemble::Aggregate;

using IntegerView = std::span<const std::int64_t>;

/// A forest's lists can be long, so they are not copied.
template <class T>
std::span<const T> list_in_place(NodeImport& node, std::string_view name) {
  const AttributeProto* attribute = node.attribute(name);
  if (attribute == nullptr) return {};
  const auto* list = attribute->plain ? std::get_if<std::vector<T>>(&*attribute->plain) : nullptr;
  if (list == nullptr) fail("its ", name, " is not a list of the right type");
  return *list;
}

/// A list that must be as long as its siblings.
IntegerView parallel_list(NodeImport& node, std::string_view name, std::int64_t size) {
  const IntegerView list = list_in_place<std::int64_t>(node, name);
  require(std::ssize(list) == size, "it has ", list.size(), " ", name, ", not ", size);
  return list;
}

/// What both encodings say alike of each node.
class SplitTests {
 public:
  SplitTests(NodeImport& node, std::int64_t size)
      : features_(parallel_list(node, "nodes_featureids", size)),
        tracks_true_(list_in_place<std::int64_t>(node, "nodes_missing_value_tracks_true")) {
    node.ignore("nodes_hitrates");
    require(tracks_true_.empty() || std::ssize(tracks_true_) == size, "it has ",
            tracks_true_.size(), " nodes_missing_value_tracks_true, not ", size);
  }

  TreeEnsemble::Split split(std::int64_t i, std::int64_t test, std::int32_t true_child,
                            std::int32_t false_child) const {
    // NaN is unequal to everything, whatever the node says of missing values.
    const bool if_missing = test == static_cast<int>(TreeEnsemble::Test::unequal) ||
                            (!tracks_true_.empty() && tracks_true_[i] != 0);
    return {narrow<std::int32_t>(features_[i]), narrow<std::int32_t>(test), if_missing ? 1 : 0,
            true_child, false_child};
  }

 private:
  IntegerView features_;
  IntegerView tracks_true_;
};

TreeEnsemble::Split* allot_splits(TreeEnsemble& op, std::int64_t count) {
  op.splits = Tensor::uninitialised(DType::i32, {count, 5});
  return reinterpret_cast<TreeEnsemble::Split*>(op.splits.data());
}

Tensor as_i32(IntegerView list) {
  const Tensor tensor = Tensor::uninitialised(DType::i32, {std::ssize(list)});
  std::ranges::transform(list, tensor.values<std::int32_t>().begin(),
                         [](std::int64_t each) { return narrow<std::int32_t>(each); });
  return tensor;
}

AnyValue add_trees(NodeImport& node, const TreeEnsemble& op, bool averages) {
  const AnyValue y = node.apply(op, {rows_of(node, op.weights.dtype())});
  return averages ? y / op.roots.size() : y;
}

Values tree_ensemble(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const DType dtype = compute_type(node.input(0).dtype());
  const auto table = [&](std::string_view name) {
    const Tensor found = tensor_attribute(node, name);
    return found ? found.cast(dtype) : Tensor(dtype, {0});
  };
  const auto code = [&](std::string_view name, std::int64_t fallback, std::int64_t last) {
    const std::int64_t value = node.get(name, fallback);
    require(value >= 0 && value <= last, "its ", name, " is ", value, ", not from 0 to ", last);
    return value;
  };
  const std::int64_t aggregate = code("aggregate_function", 1, 3);
  const auto transform = static_cast<PostTransform>(code("post_transform", 0, 4));
  const Tensor weights = table("leaf_weights");
  TreeEnsemble op{.targets = node.get<std::int64_t>("n_targets", 1),
                  .aggregate = static_cast<Aggregate>(std::max<std::int64_t>(aggregate - 1, 0)),
                  .roots = as_i32(node.get("tree_roots", Integers())),
                  .thresholds = table("nodes_splits"),
                  .members = table("membership_values"),
                  .weights = weights.reshaped({weights.size(), 1}),
                  .first_targets = as_i32(parallel_list(node, "leaf_targetids", weights.size()))};
  const std::int64_t count = op.thresholds.size();
  const auto children = [&](std::string_view branch) {
    const Tensor given = as_i32(parallel_list(node, concat("nodes_", branch, "nodeids"), count));
    std::vector<std::int32_t> ids = given.to_vector<std::int32_t>();
    const IntegerView are_leaves = parallel_list(node, concat("nodes_", branch, "leafs"), count);
    for (std::int64_t i = 0; i < count; ++i) {
      require(ids[i] >= 0, "split ", i, " leads to ", ids[i]);
      if (are_leaves[i] != 0) ids[i] = ~ids[i];
    }
    return ids;
  };
  for (const std::int32_t root : op.roots.values<std::int32_t>()) {
    require(root >= 0, "a tree has the root ", root);
  }
  const SplitTests tests(node, count);
  const Integers modes = node.get("nodes_modes", Integers());
  require(std::ssize(modes) == count, "it has ", modes.size(), " nodes_modes, not ", count);
  const std::vector<std::int32_t> if_true = children("true");
  const std::vector<std::int32_t> if_false = children("false");
  TreeEnsemble::Split* const splits = allot_splits(op, count);
  for (std::int64_t i = 0; i < count; ++i) {
    splits[i] = tests.split(i, modes[i], if_true[i], if_false[i]);
  }
  const AnyValue y = transformed(add_trees(node, op, aggregate == 0), op.targets, transform);
  return {cast(y, node.input(0).dtype())};
}

/// Finds a node in the lists of the older operators.
class NodePositions {
 public:
  explicit NodePositions(NodeImport& node)
      : trees_(list_in_place<std::int64_t>(node, "nodes_treeids")),
        ids_(parallel_list(node, "nodes_nodeids", size())) {
    for (std::int64_t i = 0; i < size(); ++i) {
      if (starts_.try_emplace(trees_[i], i).second) roots_.push_back(i);
      const std::int64_t usual = usual_position(trees_[i], ids_[i]);
      const bool is_new =
          usual == i || (usual < 0 && unusual_.try_emplace({trees_[i], ids_[i]}, i).second);
      require(is_new, "tree ", trees_[i], " has two nodes with the id ", ids_[i]);
    }
  }

  std::int64_t size() const { return std::ssize(trees_); }
  std::int64_t tree_of(std::int64_t position) const { return trees_[position]; }
  /// The first node of each tree.
  const Integers& roots() const { return roots_; }

  std::int64_t find(std::int64_t tree, std::int64_t id) const {
    if (const std::int64_t usual = usual_position(tree, id); usual >= 0) return usual;
    const auto found = unusual_.find({tree, id});
    require(found != unusual_.end(), "it refers to node ", id, " of tree ", tree,
            ", which does not exist");
    return found->second;
  }

 private:
  /// Most files list each tree's nodes in the order of their ids, and then need no table of nodes.
  std::int64_t usual_position(std::int64_t tree, std::int64_t id) const {
    const auto start = starts_.find(tree);
    if (start == starts_.end() || id < 0 || id >= size() - start->second) return -1;
    const std::int64_t position = start->second + id;
    return trees_[position] == tree && ids_[position] == id ? position : -1;
  }

  IntegerView trees_;
  IntegerView ids_;
  Integers roots_;
  boost::unordered_flat_map<std::int64_t, std::int64_t> starts_;
  boost::unordered_flat_map<std::pair<std::int64_t, std::int64_t>, std::int64_t> unusual_;
};

/// The older operators take f64 in a second attribute.
Tensor floats_or_tensor(NodeImport& node, std::string_view name) {
  const Tensor floats = tensor_attribute(node, name);
  const Tensor tensor = tensor_attribute(node, concat(name, "_as_tensor"));
  require(floats.size() == 0 || tensor.size() == 0, "it has its ", name, " in two forms");
  if (tensor.size() > 0) return tensor;
  return floats ? floats : Tensor(DType::f32, {0});
}

/// LightGBM tests a set of categories by a chain of equalities that share their true child. This
/// turns the first of each chain into one test of membership, and returns the sets.
Reals join_equalities(std::span<TreeEnsemble::Split> splits, const Reals& thresholds) {
  using enum TreeEnsemble::Test;
  Reals members;
  std::vector<bool> is_joined(splits.size());
  const auto is_equality = [&](std::int64_t i) {
    return splits[i].test == static_cast<int>(equal) && !std::isnan(thresholds[i]) && !is_joined[i];
  };
  for (std::int64_t i = 0; i < std::ssize(splits); ++i) {
    TreeEnsemble::Split& first = splits[i];
    const auto goes_on = [&] {
      const std::int32_t next = first.false_child;
      return next > i && is_equality(next) && splits[next].feature == first.feature &&
             splits[next].true_child == first.true_child;
    };
    if (!is_equality(i) || !goes_on()) continue;
    while (goes_on()) {
      const std::int32_t next = first.false_child;
      members.push_back(thresholds[next]);
      is_joined[next] = true;
      first.if_missing = std::max(first.if_missing, splits[next].if_missing);
      first.false_child = splits[next].false_child;
    }
    members.insert(members.end(), {thresholds[i], NAN});
    first.test = static_cast<int>(member);
  }
  return members;
}

/// A TreeEnsembleRegressor or a TreeEnsembleClassifier, apart from what follows its trees.
class ListedTrees {
 public:
  /// The attributes for the leaves start with `prefix`.
  ListedTrees(NodeImport& node, std::string_view prefix)
      : node_(node),
        positions_(node),
        weights_(floats_or_tensor(node, concat(prefix, "_weights")).to_vector<double>()),
        targets_(parallel_list(node, concat(prefix, "_ids"), std::ssize(weights_))),
        base_(floats_or_tensor(node, "base_values")) {
    node.ignore("nodes_hitrates_as_tensor");
    read_splits();
    const IntegerView trees = parallel_list(node, concat(prefix, "_treeids"), std::ssize(weights_));
    const IntegerView ids = parallel_list(node, concat(prefix, "_nodeids"), std::ssize(weights_));
    owners_.reserve(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      owners_.push_back(~children_[positions_.find(trees[i], ids[i])]);
    }
  }

  bool has_only_target(std::int64_t target) const {
    return std::ranges::count(targets_, target) == std::ssize(targets_);
  }
  bool has_negative_weights() const {
    return std::ranges::any_of(weights_, [](double weight) { return weight < 0; });
  }
  std::int64_t base_count() const { return base_.size(); }

  AnyValue scores(std::int64_t targets, Aggregate aggregate = {}, bool averages = false) {
    op_.targets = targets;
    op_.aggregate = aggregate;
    fill_leaves();
    const AnyValue y = add_trees(node_, op_, averages);
    if (base_count() == 0) return y;
    require(base_count() == targets, "it has ", base_count(), " base_values, not ", targets);
    return y + node_.graph().constant(base_.cast(y.dtype()));
  }

 private:
  void read_splits() {
    constexpr std::array<std::string_view, 6> names{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                    "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    const std::int64_t size = positions_.size();
    const std::vector<std::string_view> modes = node_.texts("nodes_modes");
    const Tensor values = floats_or_tensor(node_, "nodes_values");
    require(std::ssize(modes) == size, "it has ", modes.size(), " nodes_modes, not ", size);
    require(values.size() == size, "it has ", values.size(), " nodes_values, not ", size);
    const bool is_wide = values.dtype() == DType::f64 || node_.input(0).dtype() == DType::f64;

    std::int64_t count = 0;
    children_.reserve(size);
    for (const std::string_view mode : modes) {
      children_.push_back(narrow<std::int32_t>(mode == "LEAF" ? ~leaves_++ : count++));
    }
    const SplitTests tests(node_, size);
    const IntegerView if_true = parallel_list(node_, "nodes_truenodeids", size);
    const IntegerView if_false = parallel_list(node_, "nodes_falsenodeids", size);
    Reals thresholds = values.to_vector<double>();
    TreeEnsemble::Split* const splits = allot_splits(op_, count);
    for (std::int64_t i = 0; i < size; ++i) {
      if (children_[i] < 0) continue;
      const auto child = [&](std::int64_t id) {
        return children_[positions_.find(positions_.tree_of(i), id)];
      };
      const std::int64_t test = std::ranges::find(names, modes[i]) - names.begin();
      if (test == std::ssize(names)) fail("a node has the unknown mode ", in_quotes(modes[i]));
      splits[children_[i]] = tests.split(i, test, child(if_true[i]), child(if_false[i]));
      thresholds[children_[i]] = thresholds[i];
    }
    op_.thresholds = Tensor::borrow(std::span(thresholds).first(count), {count})
                         .cast(is_wide ? DType::f64 : DType::f32);
    const Reals members = join_equalities({splits, splits + count}, thresholds);
    op_.members = Tensor::of({std::ssize(members)}, members).cast(op_.thresholds.dtype());
    Integers roots = positions_.roots();
    for (std::int64_t& root : roots) root = children_[root];
    op_.roots = as_i32(roots);
  }

  /// Gives each leaf the shortest run of targets that serves them all. A sum needs no zeros, so a
  /// leaf with one class, as a fully grown tree has, needs one weight.
  void fill_leaves() {
    const bool is_sum = op_.aggregate == Aggregate::sum;
    // ONNX Runtime ignores the weights that some converters gave to splits.
    const auto counts = [&](std::size_t i) {
      return owners_[i] >= 0 && (!is_sum || weights_[i] != 0);
    };
    Integers firsts(leaves_, op_.targets);
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      require(targets_[i] >= 0 && targets_[i] < op_.targets, "a leaf has a weight for target ",
              targets_[i], ", but there are ", op_.targets, " targets");
      if (counts(i)) firsts[owners_[i]] = std::min(firsts[owners_[i]], targets_[i]);
    }
    std::int64_t width = 1;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (counts(i)) width = std::max(width, targets_[i] - firsts[owners_[i]] + 1);
    }
    for (std::int64_t& first : firsts) first = std::min(first, op_.targets - width);

    check_table(node_.graph().registry().limits(), DType::f64, {leaves_, width});
    const Tensor runs = Tensor::full(DType::f64, {leaves_, width}, is_sum ? 0 : NAN);
    const std::span<double> all = runs.values<double>();
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (!counts(i)) continue;
      double& weight = all[owners_[i] * width + targets_[i] - firsts[owners_[i]]];
      if (is_sum) weight += weights_[i];
      if (op_.aggregate == Aggregate::min) weight = std::fmin(weight, weights_[i]);
      if (op_.aggregate == Aggregate::max) weight = std::fmax(weight, weights_[i]);
    }
    op_.weights = runs.cast(op_.thresholds.dtype());
    op_.first_targets = as_i32(firsts);
  }

  NodeImport& node_;
  NodePositions positions_;
  /// For each node, its number as a child in `op_`.
  std::vector<std::int32_t> children_;
  std::int64_t leaves_ = 0;
  Reals weights_;
  IntegerView targets_;
  /// The leaf of each weight. It is negative for a split.
  std::vector<std::int32_t> owners_;
  Tensor base_;
  TreeEnsemble op_;
};

Values tree_regressor(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const auto targets = node.get<std::int64_t>("n_targets", 1);
  require(targets > 0, "its n_targets is ", targets);
  const int aggregate = choice_of(node, "aggregate_function", "SUM|MIN|MAX|AVERAGE");
  const AnyValue y = ListedTrees(node, "target")
                         .scores(targets, static_cast<Aggregate>(aggregate % 3), aggregate == 3);
  return {transformed(cast(y, DType::f32), targets, post_transform_of(node))};
}

/// Of two classes, converters give weights to only one. ONNX does not say what that means, so this
/// follows ONNX Runtime: the sum is the second class's, and is a probability if no weight is
/// negative.
Values tree_classifier(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const ClassLabels labels(node, "classlabels_int64s");
  const PostTransform transform = post_transform_of(node);
  ListedTrees trees(node, "class");
  const bool is_binary =
      labels.count() == 2 && (trees.has_only_target(0) || trees.has_only_target(1));
  const bool is_probability = !trees.has_negative_weights();
  const auto decided = [&](const AnyValue& score) {
    return labels.of_decision(score > (is_probability ? 0.5 : 0));
  };
  if (is_binary && trees.has_only_target(0) && trees.base_count() < 2) {
    const AnyValue score = trees.scores(1);
    return node.give(
        {decided(score), two_class_scores(cast(score, DType::f32), transform, is_probability)});
  }
  const AnyValue scores = trees.scores(labels.count());
  const std::int64_t weighted = trees.has_only_target(0) ? 0 : 1;
  return node.give({is_binary
                        ? decided(node.apply(Slice{{weighted}, {weighted + 1}, {1}}, {scores}))
                        : labels.of_best(scores),
                    transformed(cast(scores, DType::f32), labels.count(), transform)});
}

}  // namespace

std::vector<Mapping> tree_ensembles() {
  return {{"ai.onnx.ml.TreeEnsemble", tree_ensemble},
          {"ai.onnx.ml.TreeEnsembleRegressor", tree_regressor},
          {"ai.onnx.ml.TreeEnsembleClassifier", tree_classifier}};
}

}  // namespace tenon::detail::onnx
