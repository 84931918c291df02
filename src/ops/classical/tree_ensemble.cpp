/// The kernel of TreeEnsemble. One walk down a tree is a chain of loads, each waiting for the last,
/// so several walks advance in step: one row through many trees, or many rows through one tree.
///
/// Each row's weights are combined in the order of the trees. So its result depends neither on the
/// threads nor on the batch that it is in.

#include <tenon/op/workspace.hpp>

#include "ops/classical/packed_forest.hpp"

namespace tenon {
namespace detail {
namespace {

/// The number of walks that advance in step. Their positions just fit in the registers of x86-64.
constexpr std::int64_t walk_lanes = 10;

/// What another core has written is slow to arrive, so this asks for all of it at once.
template <class T>
void prefetch(const T* first, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += alignment / std::int64_t{sizeof(T)})
    __builtin_prefetch(first + i);
}

/// How the work on some rows is divided.
struct ForestBlocking {
  /// With fewer rows, threads share out the trees.
  static constexpr std::int64_t many_rows = 64;
  static constexpr std::int64_t most_walks = 100 * walk_lanes;

  ForestBlocking(const PackedForest& forest, std::int64_t rows)
      : trees(std::ssize(forest.roots)),
        columns(std::ssize(forest.columns) + 1),
        is_by_trees(rows < many_rows),
        key_rows(rows) {
    const std::int64_t divisor = std::max<std::int64_t>(trees, 1);
    const auto tree_nodes = static_cast<std::uint64_t>(forest.nodes.shape()[0] / divisor);
    first_steps = std::min(static_cast<std::int64_t>(std::bit_width(tree_nodes)), forest.depth);
    if (is_by_trees) return;
    // The keys stay in the first cache, unless it takes more rows to repay fetching each tree.
    const std::int64_t key_bytes = std::max<std::int64_t>(24576, 4 * forest.nodes.size() / divisor);
    const std::int64_t fitting = key_bytes / (columns * forest.nodes.shape()[1] / 2);
    key_rows = round_up(std::clamp(fitting, 4 * walk_lanes, most_walks), walk_lanes);
  }

  std::int64_t padded_trees() const { return round_up(trees, walk_lanes); }

  std::int64_t trees;
  std::int64_t columns;
  bool is_by_trees;
  /// The most rows whose keys are held at once.
  std::int64_t key_rows;
  /// About the depth of a balanced tree. Most walks end within so many steps.
  std::int64_t first_steps = 0;
};

template <class T, class Node>
class ForestKernel {
 public:
  ForestKernel(const ops::TreeEnsemble& op, const RawTensor& x, const RawTensor& y)
      : op_(op),
        forest_(op.packed.get(op)),
        nodes_(reinterpret_cast<const Node*>(forest_.nodes.data())),
        rows_((*x.shape)[0]),
        features_((*x.shape)[1]),
        blocking_(forest_, rows_),
        x_(static_cast<const T*>(x.data)),
        y_(static_cast<T*>(y.data)) {}

  void run(Workspace& workspace) const {
    const bool is_sum = op_.aggregate == ops::TreeEnsemble::Aggregate::sum;
    const std::span y(y_, rows_ * op_.targets);
    std::ranges::fill(y, is_sum ? 0 : std::numeric_limits<T>::quiet_NaN());
    if (blocking_.is_by_trees) {
      run_by_trees(workspace);
    } else {
      run_by_rows(workspace);
    }
    if (!is_sum) std::ranges::replace_if(y, [](T each) { return std::isnan(each); }, 0);
  }

 private:
  using Key = decltype(Node::threshold);
  using Position = std::uint32_t;

  void run_by_trees(Workspace& workspace) const {
    // Fewer steps than this do not repay a second thread.
    constexpr std::int64_t task_steps = 2500;
    const std::int64_t trees = blocking_.padded_trees();
    Key* const keys = workspace.take<Key>(rows_ * blocking_.columns).data();
    Position* const ends = workspace.take<Position>(rows_ * trees).data();
    for (std::int64_t row = 0; row < rows_; ++row) make_keys(row, keys + row * blocking_.columns);

    const std::int64_t tasks = std::clamp<std::int64_t>(
        rows_ * trees * blocking_.first_steps / task_steps, 1, workspace.thread_count());
    const std::int64_t share = round_up(ceil_div(trees, tasks), walk_lanes);
    workspace.parallel_for(tasks, [&](std::int64_t task, ScratchSpace own) {
      const auto unfinished = own.take<Position>(ForestBlocking::most_walks + walk_lanes);
      // Walks stay in the thread's own memory, since the caller's core has the lines of `ends`.
      const auto positions = own.take<Position>(ForestBlocking::most_walks);
      if (tasks > 1) prefetch(keys, rows_ * blocking_.columns);
      const std::int64_t last = std::min(blocking_.trees, (task + 1) * share);
      for (std::int64_t first = task * share; first < last; first += ForestBlocking::most_walks) {
        const std::int64_t count = std::min(ForestBlocking::most_walks, last - first);
        for (std::int64_t row = 0; row < rows_; ++row) {
          const std::span at = positions.first(round_up(count, walk_lanes));
          std::fill(std::copy_n(&forest_.roots[first], count, at.begin()), at.end(),
                    forest_.roots[first]);
          const Key* const own_keys = keys + row * blocking_.columns;
          walk(at, unfinished.data(), [own_keys](std::size_t /*walk*/) { return own_keys; });
          std::copy_n(at.begin(), count, ends + row * trees + first);
        }
      }
    });
    if (tasks > 1) prefetch(ends, rows_ * trees);
    for (std::int64_t row = 0; row < rows_; ++row) {
      combine<0>({ends + row * trees, forest_.roots.size()}, y_ + row * op_.targets);
    }
  }

  void run_by_rows(Workspace& workspace) const {
    const std::int64_t blocks =
        round_up(ceil_div(rows_, blocking_.key_rows), std::int64_t{workspace.thread_count()});
    const std::int64_t block = round_up(ceil_div(rows_, blocks), walk_lanes);
    workspace.parallel_for(ceil_div(rows_, block), [&](std::int64_t task, ScratchSpace own) {
      const std::int64_t first = task * block;
      const std::int64_t count = std::min(block, rows_ - first);
      Key* const keys = own.take<Key>(block * blocking_.columns).data();
      const auto at = own.take<Position>(round_up(count, walk_lanes));
      const auto unfinished = own.take<Position>(block + walk_lanes);
      for (std::int64_t i = 0; i < std::ssize(at); ++i) {
        make_keys(first + std::min(i, count - 1), keys + i * blocking_.columns);
      }
      for (const Position root : forest_.roots) {
        std::ranges::fill(at, root);
        walk(at, unfinished.data(),
             [keys, columns = blocking_.columns](std::size_t row) { return keys + row * columns; });
        combine<1>(at.first(count), y_ + first * op_.targets);
      }
    });
  }

  void make_keys(std::int64_t row, Key* keys) const {
    const T* const x = x_ + row * features_;
    *keys = 0;
    for (const auto [feature, missing_key] : forest_.columns) {
      const Key key = ordered_key(x[feature]);
      *++keys = std::isnan(x[feature]) ? static_cast<Key>(missing_key) : key;
    }
  }

  /// Moves each position down to a leaf. Their number is a multiple of the lanes. After the first
  /// steps it goes on with the unfinished walks alone, so one deep leaf holds no others up.
  template <class KeysOf>
  void walk(std::span<Position> at, Position* unfinished, const KeysOf& keys_of) const {
    constexpr std::int64_t later_steps = 3;
    advance(at.data(), at.size(), blocking_.first_steps, std::identity{}, keys_of);
    if (blocking_.first_steps == forest_.depth) return;
    const auto listed = [unfinished](std::size_t i) { return unfinished[i]; };
    const auto keep_unfinished = [&](std::size_t count, const auto& walk_of) {
      std::size_t kept = 0;
      for (std::size_t i = 0; i < count; ++i) {
        const std::size_t each = walk_of(i);
        unfinished[kept] = static_cast<Position>(each);
        kept += nodes_[at[each]].column != 0 ? 1 : 0;
      }
      return kept;
    };
    for (std::size_t count = keep_unfinished(at.size(), std::identity{}); count > 0;
         count = keep_unfinished(count, listed)) {
      std::fill_n(unfinished + count, walk_lanes, unfinished[count - 1]);
      advance(at.data(), count, later_steps, listed, keys_of);
    }
  }

  /// Takes `steps` steps in the walks `walk_of(0)` to `walk_of(count - 1)`.
  template <class WalkOf, class KeysOf>
  [[gnu::noinline]] void advance(Position* at, std::size_t count, std::int64_t steps,
                                 WalkOf walk_of, KeysOf keys_of) const {
    const Node* const nodes = nodes_;
    const auto step = [nodes](std::int64_t position, const Key* keys) {
      const Node& node = nodes[position];
      return position + node.jump + (keys[node.column] > node.threshold ? 1 : 0);
    };
    [&]<std::size_t... Lane>(std::index_sequence<Lane...>) {
      for (std::size_t first = 0; first < count; first += walk_lanes) {
        const std::array keys{keys_of(walk_of(first + Lane))...};
        std::array<std::int64_t, walk_lanes> positions{at[walk_of(first + Lane)]...};
        for (std::int64_t left = steps; left > 0; --left) {
          ((positions[Lane] = step(positions[Lane], keys[Lane])), ...);
        }
        ((at[walk_of(first + Lane)] = static_cast<Position>(positions[Lane])), ...);
      }
    }(std::make_index_sequence<walk_lanes>{});
  }

  /// Adds the weights of each leaf to a row of y, and then moves on by `RowStep` rows.
  template <int RowStep>
  void combine(std::span<const Position> leaves, T* y) const {
    switch (op_.aggregate) {
      using enum ops::TreeEnsemble::Aggregate;
      case sum: return combine<RowStep>(leaves, y, std::plus{});
      case min: return combine<RowStep>(leaves, y, [](T a, T b) { return std::fmin(a, b); });
      case max: return combine<RowStep>(leaves, y, [](T a, T b) { return std::fmax(a, b); });
    }
  }

  template <int RowStep, class Merge>
  void combine(std::span<const Position> leaves, T* __restrict y, const Merge& merge) const {
    if (forest_.holds_weights) {
      for (const Position leaf : leaves) {
        *y = merge(*y, std::bit_cast<T>(static_cast<BitsOf<T>>(nodes_[leaf].threshold)));
        y += RowStep;
      }
      return;
    }
    const auto* first_targets = reinterpret_cast<const std::int32_t*>(op_.first_targets.data());
    const auto* weights = reinterpret_cast<const T*>(op_.weights.data());
    const std::int64_t width = op_.weights.shape()[1];
    for (const Position leaf : leaves) {
      const Key number = nodes_[leaf].threshold;
      T* const run = y + first_targets[number];
      for (std::int64_t i = 0; i < width; ++i) run[i] = merge(run[i], weights[number * width + i]);
      y += RowStep * op_.targets;
    }
  }

  const ops::TreeEnsemble& op_;
  const PackedForest& forest_;
  const Node* nodes_;
  std::int64_t rows_;
  std::int64_t features_;
  ForestBlocking blocking_;
  const T* x_;
  T* y_;
};

}  // namespace
}  // namespace detail

namespace ops {

void TreeEnsemble::infer(Inference& types) const {
  const std::int64_t needed = packed.get(*this).least_features;
  types.refine_input_type(0, {weights.dtype(), {Dim(), Dim()}});
  types.refine_output(0, {Dim(), targets});
  const Size features = types.input(0)[1].extent();
  require(features >= needed, "its trees read feature ", needed - 1, ", but x has only ", features);
}

AxisMap TreeEnsemble::axis_map(const Ports& /*ports*/) const {
  using enum AxisRole;
  return {{mapped, opaque, opaque}, {Ints{0, 1}}, {Ints{0, 2}}};
}

ScratchSizes TreeEnsemble::scratch(const Ports& ports) const {
  using detail::ForestBlocking;
  const ForestBlocking blocking(packed.get(*this), ports.input(0)[0].size());
  const std::int64_t keys = 8 * blocking.key_rows * blocking.columns;
  const std::int64_t walks = 4 * (ForestBlocking::most_walks + detail::walk_lanes);
  if (!blocking.is_by_trees) return {.per_thread = keys + 2 * walks};
  return {.shared = keys + 4 * blocking.key_rows * blocking.padded_trees(),
          .per_thread = 2 * walks};
}

void TreeEnsemble::compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                               std::span<const detail::RawTensor> outputs, Workspace& workspace) {
  using detail::ForestKernel;
  const auto& op = detail::self<TreeEnsemble>(self);
  if (inputs[0].dtype == DType::f64) {
    ForestKernel<double, detail::WideNode>(op, inputs[0], outputs[0]).run(workspace);
  } else if (op.packed.get(op).is_narrow) {
    ForestKernel<float, detail::NarrowNode>(op, inputs[0], outputs[0]).run(workspace);
  } else {
    ForestKernel<float, detail::WideNode>(op, inputs[0], outputs[0]).run(workspace);
  }
}

}  // namespace ops
}  // namespace tenon
