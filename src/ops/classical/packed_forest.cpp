#include "ops/classical/packed_forest.hpp"

#include <boost/unordered/unordered_flat_map.hpp>

namespace tenon::detail {
namespace {

using ops::TreeEnsemble;

void check_tree_table(std::string_view name, const Tensor& table, DType dtype, const Shape& shape) {
  require(static_cast<bool>(table), "it has no ", name);
  const TensorType wanted{dtype, shape};
  require(wanted.admits(table.type()), "its ", name, " are ", table.type(), ", not ", wanted);
}

void check_tree_tables(const TreeEnsemble& op) {
  const DType dtype = op.weights.dtype() == DType::f64 ? DType::f64 : DType::f32;
  check_tree_table("weights", op.weights, dtype, {Dim(), Dim()});
  check_tree_table("first_targets", op.first_targets, DType::i32, {op.weights.shape()[0]});
  check_tree_table("roots", op.roots, DType::i32, {Dim()});
  check_tree_table("splits", op.splits, DType::i32, {Dim(), 5});
  check_tree_table("thresholds", op.thresholds, dtype, {op.splits.shape()[0]});
  if (op.members) check_tree_table("members", op.members, dtype, {Dim()});
  const std::int64_t width = op.weights.shape()[1];
  for (const std::int32_t first : op.first_targets.values<std::int32_t>()) {
    require(first >= 0 && first + width <= op.targets, "a leaf has a weight for target ",
            first < 0 ? first : first + width - 1, ", but there are ", op.targets, " targets");
  }
}

/// Fills a `PackedForest`, with wide nodes. Children are placed before their parents.
template <class T>
class ForestPacker {
 public:
  ForestPacker(const TreeEnsemble& op, PackedForest& forest)
      : forest_(forest),
        splits_(reinterpret_cast<const TreeEnsemble::Split*>(op.splits.data()),
                op.thresholds.size()),
        thresholds_(op.thresholds.values<T>()),
        weights_(op.weights.values<T>()),
        leaves_(op.first_targets.size()),
        states_(splits_.size()),
        subtrees_(splits_.size()) {
    find_sets(op.members ? op.members.values<T>() : std::span<T>());
    nodes_.reserve(2 * (splits_.size() + op.roots.size()));
    for (const std::int32_t root : op.roots.values<std::int32_t>()) {
      within([&] { return concat("tree ", forest_.roots.size()); }, [&] { add_tree(root); });
    }
  }

  const std::vector<WideNode>& nodes() const { return nodes_; }

 private:
  enum class State : std::uint8_t { unseen, open, done };

  /// The top node of a subtree, which is placed once for each parent.
  struct Subtree {
    std::uint64_t threshold = 0;
    std::uint32_t column = 0;
    std::int32_t children = 0;
    std::int32_t depth = 0;
  };

  void find_sets(std::span<const T> members) {
    for (std::int32_t split = 0; split < std::ssize(splits_); ++split) {
      if (splits_[split].test != static_cast<int>(TreeEnsemble::Test::member)) continue;
      require(!members.empty(), "split ", split, " tests membership, but has no set");
      const auto end = std::ranges::find_if(members, [](T each) { return std::isnan(each); });
      sets_[split] = {members.begin(), end};
      members = {end == members.end() ? end : end + 1, members.end()};
    }
  }

  /// A depth-first search with a stack of its own, since a tree may be as deep as it is large.
  void add_tree(std::int32_t root) {
    visit_later(root);
    while (!stack_.empty()) {
      const std::int32_t split = stack_.back();
      if (states_[split] == State::unseen) {
        states_[split] = State::open;
        visit_later(splits_[split].true_child);
        visit_later(splits_[split].false_child);
        continue;
      }
      if (states_[split] == State::open) subtrees_[split] = packed(split);
      states_[split] = State::done;
      stack_.pop_back();
    }
    const Subtree top = subtree(root);
    // Placing it twice keeps every pair within one cache line.
    forest_.roots.push_back(add_pair(top, top));
    forest_.depth = std::max<std::int64_t>(forest_.depth, top.depth);
  }

  void visit_later(std::int32_t child) {
    if (child < 0) {
      return require(~child < leaves_, "it leads to leaf ", ~child, ", but there are ", leaves_);
    }
    require(child < std::ssize(splits_), "it leads to split ", child, ", but there are ",
            splits_.size());
    require(states_[child] != State::open, "it has a cycle, through split ", child);
    if (states_[child] == State::unseen) stack_.push_back(child);
  }

  Subtree subtree(std::int32_t child) const {
    if (child >= 0) return subtrees_[child];
    if (forest_.holds_weights) return {std::bit_cast<BitsOf<T>>(weights_[~child])};
    return {static_cast<std::uint64_t>(~child)};
  }

  /// Sets `cuts_` to the keys after which the result of the test changes, and returns its result
  /// for the least numbers.
  bool find_cuts(std::int32_t split) {
    using enum TreeEnsemble::Test;
    const std::int32_t code = splits_[split].test;
    require(code >= 0 && code <= static_cast<int>(member), "split ", split,
            " has the unknown test ", code);
    const auto test = static_cast<TreeEnsemble::Test>(code);
    cuts_.clear();
    if (test == member) {
      for (const T each : sets_[split]) cuts_.push_back(ordered_key(each));
      std::ranges::sort(cuts_);
      cuts_.erase(std::ranges::unique(cuts_).begin(), cuts_.end());
      for (std::size_t i = cuts_.size(); i-- > 0;) cuts_.push_back(cuts_[i] - 1);
      std::ranges::sort(cuts_);
      return false;
    }
    if (std::isnan(thresholds_[split])) return test == unequal;
    const std::uint64_t key = ordered_key(thresholds_[split]);
    if (test != at_most && test != greater) cuts_.push_back(key - 1);
    if (test != less && test != at_least) cuts_.push_back(key);
    return test == at_most || test == less || test == unequal;
  }

  Subtree packed(std::int32_t index) {
    const TreeEnsemble::Split& split = splits_[index];
    require(split.feature >= 0, "split ", index, " reads feature ", split.feature);
    bool first = find_cuts(index);
    const bool if_missing = split.if_missing != 0;
    // If neither end of the numbers has the result for NaN, its key gets a cut of its own.
    if (if_missing != first && cuts_.size() % 2 == 0) {
      cuts_.insert(cuts_.begin(), 0);
      first = if_missing;
    }
    const Subtree yes = subtree(split.true_child);
    const Subtree no = subtree(split.false_child);
    return search(column_for({split.feature, if_missing == first ? 0 : -1}), 0, cuts_.size(),
                  first ? std::array{yes, no} : std::array{no, yes});
  }

  /// A binary search among some of `cuts_`. The ranges between them lead to `ends` by turns.
  Subtree search(std::uint32_t column, std::size_t begin, std::size_t end,
                 const std::array<Subtree, 2>& ends) {
    if (begin == end) return ends.at(begin % 2);
    const std::size_t middle = (begin + end) / 2;
    const Subtree below = search(column, begin, middle, ends);
    const Subtree above = search(column, middle + 1, end, ends);
    return {cuts_[middle], column, add_pair(below, above), 1 + std::max(below.depth, above.depth)};
  }

  std::uint32_t column_for(const PackedForest::Column& column) {
    const auto [entry, is_new] = columns_.try_emplace(
        2 * std::int64_t{column.feature} - column.missing_key, forest_.columns.size() + 1);
    if (is_new) forest_.columns.push_back(column);
    forest_.least_features = std::max(forest_.least_features, std::int64_t{column.feature} + 1);
    return entry->second;
  }

  std::int32_t add_pair(const Subtree& first, const Subtree& second) {
    for (const Subtree& each : {first, second}) {
      const auto at = narrow<std::int32_t>(std::ssize(nodes_));
      nodes_.push_back({each.threshold, each.column, each.depth == 0 ? 0 : each.children - at});
    }
    return static_cast<std::int32_t>(nodes_.size() - 2);
  }

  PackedForest& forest_;
  std::span<const TreeEnsemble::Split> splits_;
  std::span<const T> thresholds_;
  std::span<const T> weights_;
  std::int64_t leaves_;
  boost::unordered_flat_map<std::int32_t, std::span<const T>> sets_;
  boost::unordered_flat_map<std::int64_t, std::uint32_t> columns_;
  std::vector<State> states_;
  std::vector<Subtree> subtrees_;
  std::vector<std::int32_t> stack_;
  std::vector<std::uint64_t> cuts_;
  std::vector<WideNode> nodes_;
};

/// A tensor gets huge pages, which a walk through many trees needs.
template <class Node>
Tensor nodes_as(const std::vector<WideNode>& wide) {
  Tensor bytes = Tensor::uninitialised(DType::u8, {std::ssize(wide), sizeof(Node)});
  std::ranges::transform(wide, reinterpret_cast<Node*>(bytes.data()), [](const WideNode& node) {
    return Node{static_cast<decltype(Node::threshold)>(node.threshold),
                static_cast<decltype(Node::column)>(node.column),
                static_cast<decltype(Node::jump)>(node.jump)};
  });
  return bytes;
}

}  // namespace

PackedForest::PackedForest(const TreeEnsemble& op) {
  check_tree_tables(op);
  holds_weights = op.targets == 1 && op.weights.shape()[1] == 1;
  if (op.weights.dtype() == DType::f64) {
    nodes = nodes_as<WideNode>(ForestPacker<double>(op, *this).nodes());
    return;
  }
  const ForestPacker<float> packer(op, *this);
  is_narrow = std::ranges::all_of(packer.nodes(), [](const WideNode& node) {
    return std::in_range<std::uint16_t>(node.column) && std::in_range<std::int16_t>(node.jump);
  });
  nodes = is_narrow ? nodes_as<NarrowNode>(packer.nodes()) : nodes_as<WideNode>(packer.nodes());
}

}  // namespace tenon::detail
