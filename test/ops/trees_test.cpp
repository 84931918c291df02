/// TreeEnsemble, against a plain walk of its tables.

#include <random>

#include <tenon/io/onnx.hpp>
#include <tenon/runtime/model.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using ops::TreeEnsemble;

struct Forest {
  std::int64_t targets = 1;
  std::int64_t width = 1;
  TreeEnsemble::Aggregate aggregate{};
  std::vector<std::int32_t> roots{};
  std::vector<TreeEnsemble::Split> splits{};
  std::vector<double> thresholds{};
  std::map<std::int32_t, std::vector<double>> sets{};
  std::vector<double> weights{};
  std::vector<std::int32_t> first_targets{};

  std::int32_t add_leaf(double weight, std::int32_t first = 0) {
    for (int i = 0; i < width; ++i) weights.push_back(weight + i);
    first_targets.push_back(first);
    return static_cast<std::int32_t>(-std::ssize(first_targets));
  }
  std::int32_t add_split(const TreeEnsemble::Split& split, double threshold) {
    splits.push_back(split);
    thresholds.push_back(threshold);
    return static_cast<std::int32_t>(splits.size() - 1);
  }

  Graph graph(DType dtype, const Shape& shape = {"n", "features"}) const {
    std::vector<double> members;
    for (const auto& [split, set] : sets) {
      members.insert(members.end(), set.begin(), set.end());
      members.push_back(NAN);
    }
    const Tensor table(DType::i32, {std::ssize(splits), 5});
    std::ranges::copy(std::as_bytes(std::span(splits)), table.data());
    const std::int64_t leaves = std::ssize(first_targets);
    Graph g;
    g.output("y",
             g.add(TreeEnsemble{targets, aggregate, Tensor::of({std::ssize(roots)}, roots), table,
                                doubles(thresholds).cast(dtype), doubles(members).cast(dtype),
                                doubles(weights).cast(dtype).reshaped({leaves, width}),
                                Tensor::of({leaves}, first_targets)},
                   g.input("x", {dtype, shape})));
    return g;
  }

  std::int32_t leaf_of(std::int32_t at, const double* row) const {
    while (at >= 0) {
      const TreeEnsemble::Split& split = splits[at];
      const double x = row[split.feature];
      const double t = thresholds[at];
      const bool is_member = sets.contains(at) && std::ranges::count(sets.at(at), x) > 0;
      const std::array results{x <= t, x<t, x >= t, x> t, x == t, x != t, is_member};
      const bool passes = std::isnan(x) ? split.if_missing != 0 : results.at(split.test);
      at = passes ? split.true_child : split.false_child;
    }
    return ~at;
  }

  /// Each sum is rounded to the type of x, in the order of the trees.
  Tensor expected(const Tensor& x) const {
    const std::vector<double> all = x.to_vector<double>();
    const auto rounded = [&](double v) {
      return x.dtype() == DType::f32 ? static_cast<float>(v) : v;
    };
    std::vector<std::optional<double>> y(x.shape()[0] * targets);
    for (std::int64_t row = 0; row < x.shape()[0]; ++row) {
      for (const std::int32_t root : roots) {
        const std::int32_t leaf = leaf_of(root, &all[row * x.shape()[1]]);
        for (int i = 0; i < width; ++i) {
          const double weight = rounded(weights[leaf * width + i]);
          std::optional<double>& total = y[row * targets + first_targets[leaf] + i];
          const double old = total.value_or(weight);
          const std::array merged{rounded(total.value_or(0) + weight), std::min(old, weight),
                                  std::max(old, weight)};
          total = merged.at(static_cast<int>(aggregate));
        }
      }
    }
    std::vector<double> values(y.size());
    std::ranges::transform(y, values.begin(), [](const auto& each) { return each.value_or(0); });
    return doubles(values).cast(x.dtype()).reshaped({x.shape()[0], targets});
  }
};

class ForestDice {
 public:
  static constexpr std::int32_t features = 5;

  explicit ForestDice(unsigned seed) : engine_(seed) {}

  Forest forest(int trees) {
    Forest made{.targets = 1 + 2 * below(2), .aggregate = TreeEnsemble::Aggregate(below(3))};
    made.width = 1 + below(made.targets);
    for (int i = 0; i < trees; ++i) made.roots.push_back(grow(made, below(trees > 100 ? 4 : 14)));
    return made;
  }
  Tensor rows(DType dtype, std::int64_t count) {
    std::vector<double> values(count * features);
    std::ranges::generate(values, [&] { return awkward(); });
    return doubles(values).cast(dtype).reshaped({count, features});
  }

 private:
  std::int32_t below(std::int64_t bound) { return static_cast<std::int32_t>(engine_() % bound); }

  /// Features often equal thresholds, or are their nearest neighbours in f32.
  double awkward() {
    constexpr std::array<double, 11> values{-HUGE_VAL,   -2, -0x1p-149, -0.0, 0, 0x1p-149, 1,
                                            1 + 0x1p-23, 3,  HUGE_VAL,  NAN};
    return values.at(below(values.size()));
  }

  std::int32_t grow(Forest& made, int depth) {
    if (depth == 0 || below(3) == 0) {
      return made.add_leaf(0.1 * below(99) - 5, below(made.targets - made.width + 1));
    }
    // A subtree that has another parent already.
    if (!made.splits.empty() && below(9) == 0) return below(std::ssize(made.splits));
    const std::int32_t test = below(7);
    const TreeEnsemble::Split split{below(features), test, below(2), grow(made, depth - 1),
                                    grow(made, depth - 1)};
    const std::int32_t added = made.add_split(split, awkward());
    if (test != 6) return added;
    std::vector<double>& set = made.sets[added];
    std::generate_n(std::back_inserter(set), below(6), [&] { return awkward(); });
    std::erase_if(set, [](double each) { return std::isnan(each); });
    return added;
  }

  std::mt19937 engine_;
};

TEST_CASE("TreeEnsemble gives the same bits as a plain walk, for any batch and any threads") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    INFO("seed ", seed);
    ForestDice dice(seed);
    const DType dtype = seed % 3 == 0 ? DType::f64 : DType::f32;
    const Forest forest = dice.forest(std::array{1, 9, 31, 1203}.at(seed % 4));
    const Graph g = forest.graph(dtype);
    const Model alone(g, {.backend = cpu({.threads = 1})});
    const Model shared(g, {.backend = cpu({.threads = 3})});
    for (const std::int64_t rows : {0, 1, 7, 64, forest.roots.size() < 10 ? 2011 : 71}) {
      const Tensor x = dice.rows(dtype, rows);
      const Tensor y = forest.expected(x);
      CHECK(alone.run({x})[0] == y);
      CHECK(shared.run({x})[0] == y);
    }
  }
}

TEST_CASE("TreeEnsemble exports to ONNX and loads again") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    ForestDice dice(seed);
    const Forest forest = dice.forest(12);
    const Folder folder;
    save_onnx(forest.graph(DType::f32), folder / "trees.onnx");
    const Tensor x = dice.rows(DType::f32, 50);
    CHECK(Model(load_onnx(folder / "trees.onnx")).run({x})[0] == forest.expected(x));
  }
}

TEST_CASE("a tree may be as deep as it is large, and a forest too large for narrow nodes") {
  constexpr std::int32_t depth = 200'000;
  Forest forest;
  const std::int32_t first =
      forest.add_split({0, 0, 0, forest.add_leaf(-1), forest.add_leaf(-2)}, 0);
  std::int32_t top = first;
  for (std::int32_t i = 1; i < depth; ++i) {
    top = forest.add_split({0, 3, 0, forest.add_leaf(i), top}, i);
  }
  // The second root is far from its children.
  forest.roots = {top, first};
  const Tensor x = floats({3, 1}, {0, 70'000.5F, 1e9F});
  CHECK(Model(forest.graph(DType::f32)).run({x})[0] == floats({3, 1}, {-2, 69'998, depth - 3}));
}

TEST_CASE("TreeEnsemble refuses tables that are not trees, and rows that are too short") {
  Forest good;
  good.roots = {good.add_split({2, 0, 0, good.add_leaf(1), good.add_leaf(2)}, 0)};
  const auto with = [&](const auto& change) {
    Forest changed = good;
    change(changed);
    return changed.graph(DType::f32);
  };
  CHECK_ERROR(with([](Forest& f) { f.splits[0].false_child = 0; }), "tree 0: it has a cycle");
  CHECK_ERROR(with([](Forest& f) { f.splits[0].true_child = 1; }), "split 1, but there are 1");
  CHECK_ERROR(with([](Forest& f) { f.roots[0] = ~2; }), "leaf 2, but there are 2");
  CHECK_ERROR(with([](Forest& f) { f.splits[0].test = 7; }), "unknown test 7");
  CHECK_ERROR(with([](Forest& f) { f.splits[0].test = 6; }), "has no set");
  CHECK_ERROR(with([](Forest& f) { f.first_targets[1] = 1; }), "target 1");
  CHECK_ERROR(with([](Forest& f) { f.thresholds.clear(); }), "its thresholds");
  const Model model(good.graph(DType::f32));
  CHECK(model.run({Tensor(DType::f32, {2, 3})})[0] == floats({2, 1}, {1, 1}));
  CHECK_ERROR(model.run({Tensor(DType::f32, {2, 2})}), "feature 2");
}

TEST_CASE("PairwiseCoupling recovers the probabilities that the pairs came from") {
  const std::vector<double> p{0.1, 0.4, 0.2, 0.3};
  std::vector<double> logits;
  for (std::size_t i = 0; i < p.size(); ++i) {
    for (std::size_t j = i + 1; j < p.size(); ++j) logits.push_back(std::log(p[i] / p[j]));
  }
  Graph g;
  g.output("p", g.add(ops::PairwiseCoupling{4}, g.input<double>("logits", {1, 6})));
  check_close(run(g, {doubles(logits).reshaped({1, 6})}), {doubles(p).reshaped({1, 4})}, 5e-3);
}

}  // namespace
}  // namespace tenon::test
