#include <deque>
#include <random>

#include <tenon/ops/builtins.hpp>

#include "plan/arena.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using P = Pattern;

const Conv same_conv{.pads = {1, 1, 1, 1}};

Value<float> batch_norm(Value<float> x) {
  Graph& g = x.graph();
  const Ints channels{x.shape()[1].size()};
  const auto variance = g.add(Exp{}, weights(g, channels));
  return g.add(BatchNorm{}, x, weights(g, channels), weights(g, channels), weights(g, channels),
               variance);
}

/// That `pass` leaves this outline, and the same function.
template <class Stages>
void check_pass(const Graph& g, const Stages& pass, const std::string& expected) {
  const Graph changed = pass(g);
  CHECK(outline(changed) == expected);
  check_equivalent(g, changed);
}

TEST_CASE("a pipeline runs its stages in order, nests, and takes lambdas") {
  std::string log;
  const auto note = [&](char mark) {
    return [&log, mark](Graph g) {
      log += mark;
      return g;
    };
  };
  Graph g;
  g.output("y", -g.input<float>("x", {1}));
  const auto inner = note('b') | fuse | note('c');
  const Program program = (infer | note('a') | inner | plan_memory | lower(cpu()))(g);
  CHECK(log == "abc");
  check_close(Context(program).run({floats({1}, {2})}), {floats({1}, {-2})}, 0);
}

TEST_CASE("passes run by name, and a missing or outdated analysis names its pass") {
  Graph g;
  const auto x = g.input<float>("x", {2});
  g.output("y", g.add(Exp{}, x) + g.add(Exp{}, x));
  CHECK(outline(run_passes(g, {"infer", "merge_duplicates", "fuse"})) == "Exp+Add");
  CHECK_ERROR(run_passes(g, {"prune", "fuse"}), "pass fuse needs infer to run before it");
  CHECK_ERROR(run_passes(g, {"infer", "melt"}), "there is no pass \"melt\"; there are infer, ");
  Graph planned = plan_memory(g);
  planned.output("z", planned.value({0}));
  CHECK_ERROR(lower(cpu())(planned), "needs the plan_memory pass");
}

TEST_CASE("each product keeps its own residual connection, though all are summed") {
  Graph g;
  const auto branch = [&](const char* name) {
    const AnyValue x = g.input<float>(name, {3, 8});
    return x + g.add(MatMul{}, x, weights(g, {8, 8}));
  };
  const AnyValue first = branch("a");
  g.output("y", first + branch("b"));
  const Graph fused = fuse(infer(g));
  CHECK(outline(fused) == "MatMul+Add MatMul+Add+Add");
  check_equivalent(g, fused);
}

TEST_CASE("prune drops what nothing needs, but keeps the inputs") {
  Graph g;
  const auto x = g.input<float>("x", {2});
  g.add(Sin{}, g.input<float>("unused", {2}) + x);
  g.output("y", g.add(Cos{}, x));
  check_pass(g, prune, "Cos");
}

TEST_CASE("merge_duplicates knows commutativity, attributes and equal constants") {
  Graph g;
  const auto a = g.input<float>("a", {3});
  const auto b = g.input<float>("b", {3});
  for (const auto& y : {a + b, b + a, a - b, b - a, a * 2, a * 2, a / 0.0, a / -0.0})
    g.output("", y);
  for (const float alpha : {1.0F, 2.0F, 1.0F}) g.output("", g.add(Elu{alpha}, a));
  check_pass(g, merge_duplicates, "Add Sub Sub Mul Div Div Elu Elu");
}

TEST_CASE("merge_duplicates tells apart constants that start alike, or have equal bytes") {
  Graph g;
  for (int copy = 0; copy < 2; ++copy) {
    for (const float last : {0.0F, 1.0F, 2.0F}) {
      for (const Ints& shape : {Ints{1000}, Ints{10, 100}}) {
        const Tensor sparse(DType::f32, shape);
        sparse.values<float>().back() = last;
        g.output("", g.constant(sparse));
      }
    }
  }
  const Graph merged = merge_duplicates(g);
  CHECK(merged.size() == 6);
  check_equivalent(g, merged);
}

TEST_CASE("fold computes constants and shapes, and so resolves deferred attributes") {
  Graph g;
  const auto x = g.input<float>("x", {2, 3, 4});
  const auto shape =
      g.add(Concat{}, g.add(ShapeOf{.end = 1}, x), g.constant(Tensor::of<std::int64_t>({1}, {-1})));
  const AnyValue flat = g.value({g.add_node(Op(Reshape{}).deferring("shape"), {x, shape})});
  CHECK(flat.node().op.deferred_count() == 1);
  g.output("y", flat * g.add(Sqrt{}, g.constant(Tensor::scalar(4.0F))));
  const Graph folded = fold(g);
  CHECK(outline(folded) == "Reshape Mul");
  check_close(run(folded, {Tensor::full(DType::f32, {2, 3, 4}, 1)}),
              {Tensor::full(DType::f32, {2, 12}, 2)}, 0);
}

TEST_CASE("fold does not turn a small constant into a huge one") {
  Graph g;
  g.output("y", g.add(Expand{{1 << 20, 1 << 10}}, g.constant(Tensor::scalar(1.0F))));
  CHECK(outline(fold(g)) == "Expand");
}

TEST_CASE("batch normalisation folds into a convolution, unless others read that") {
  Graph g;
  const auto x = g.input<float>("x", {2, 4, 5, 5});
  const auto w = weights(g, {6, 2, 3, 3});
  const auto shared = g.add(Conv{.groups = 2}, x, w, weights(g, {6}));
  g.output("twice", batch_norm(batch_norm(g.add(Conv{.groups = 2}, x, w))));
  g.output("kept", batch_norm(shared));
  g.output("shared", shared);
  g.output("by position", g.add(Conv{.groups = 2}, x, w) * weights(g, {3}));
  check_pass(g, infer | fold | simplify | fold, "Conv Conv Mul Add Conv Mul");
}

TEST_CASE("the rewrite driver matches trees, either way round, with repeated names") {
  const Rule rule{
      .name = "x times sigmoid of x",
      .pattern = P::of<Mul>("x", P::of<Sigmoid>("x")),
      .replace = [](const Match& m) { return m["x"] / (m.graph().add(Exp{}, -m["x"]) + 1); }};
  Graph g;
  const auto a = g.input<float>("a", {3});
  const auto b = g.input<float>("b", {3});
  g.output("swapped", g.add(Sigmoid{}, a) * a);
  g.output("another value", a * g.add(Sigmoid{}, b));
  const auto gate = g.add(Sigmoid{}, b);
  g.output("read outside", b * gate);
  g.output("gate", gate);
  check_pass(g, rewrite({rule}), "Neg Exp Add Div Sigmoid Mul Sigmoid Mul");
}

TEST_CASE("the rewrite driver refuses a rule that changes a type or never ends") {
  Graph g;
  g.output("y", g.add(Abs{}, g.input<float>("x", {3})));
  const auto with_replacement = [&](const auto& op) {
    const auto replace = [=](const Match& m) { return m.graph().add(op, m["x"]); };
    return rewrite({{.name = "faulty", .pattern = P::of<Abs>("x"), .replace = replace}})(g);
  };
  CHECK_ERROR(with_replacement(ReduceSum{}), "rule faulty at Abs \"abs\"");
  CHECK_ERROR(with_replacement(Abs{}), "rule faulty never stops matching");
}

TEST_CASE("a rule whose replacement needs an unknown size waits for it") {
  const auto by_size = [](const Match& m) {
    return m.graph().add(Reshape{m["x"].shape().sizes()}, m["x"]);
  };
  const auto pass =
      rewrite({{.name = "sized", .pattern = P::of<Identity>("x"), .replace = by_size}});
  for (const Dim& size : {Dim("n"), Dim(3)}) {
    Graph g;
    g.output("y", g.add(Identity{}, g.input<float>("x", {size})));
    const Graph rewritten = pass(g);
    CHECK(rewritten[rewritten.outputs()[0].entry.node].op.is<Reshape>() == size.known());
  }
}

TEST_CASE("simplify takes rules from descriptors and from the registry") {
  constexpr auto double_negation = []() -> std::vector<Rule> {
    return {{.name = "double negation",
             .pattern = P::of<Neg>(P::of<Neg>("x")),
             .replace = [](const Match& m) { return m["x"]; }}};
  };
  Graph g(with<Neg>(Rules{double_negation}));
  auto x = g.input<float>("x", {1, 6});
  x = g.add<float>(Cast{}, g.add(Identity{}, -(-x)));
  g.output("y", g.add(Transpose{}, g.add(Reshape{{1, 6}}, g.add(Reshape{{2, 3}}, x))));
  check_pass(g, simplify, "Reshape");
}

TEST_CASE("a convolutional network is transposed only at its ends") {
  Graph g;
  auto x = g.add(same_conv, g.input<float>("x", {2, 3, 8, 8}), weights(g, {6, 3, 3, 3}));
  x = g.add(PRelu{}, x, weights(g, {6, 1, 1}));
  x = x * g.add(Sigmoid{}, g.add(GlobalAveragePool{}, x));
  x = g.add(Concat{1}, x, g.add(Resize{.scales = {1, 1, 2, 2}}, g.add(MaxPool{{2, 2}, {2, 2}}, x)));
  x = g.add(Pad{{1, 1}, {3}}, g.add(Split{1}, x)[1]);
  g.output("y", g.add(same_conv, x, weights(g, {4, 6, 3, 3})));
  check_pass(
      g, infer | fold | optimise_layout | fold,
      "Transpose Conv PRelu ReduceMean Sigmoid Mul MaxPool Gather Gather Concat Split Pad Conv "
      "Transpose");
  const Graph once = optimise(g);
  CHECK(outline(optimise(once)) == outline(once));
}

TEST_CASE("ResNet-50 needs one transpose, and an arena close to what is live") {
  Graph g;
  const auto layer = [&](const Value<float>& x, std::int64_t filters, std::int64_t size,
                         std::int64_t stride) {
    const auto w =
        g.constant<float>(Tensor(DType::f32, {filters, x.shape()[1].size(), size, size}));
    return batch_norm(
        g.add(Conv{.strides = {stride, stride}, .pads = Ints::filled(4, size / 2)}, x, w));
  };
  auto x = g.add(Relu{}, layer(g.input<float>("x", {1, 3, 224, 224}), 64, 7, 2));
  x = g.add(MaxPool{.kernel = {3, 3}, .strides = {2, 2}, .pads = {1, 1, 1, 1}}, x);
  for (const auto& [width, blocks] : {std::pair{64L, 3}, {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int stride = block == 0 && width > 64 ? 2 : 1;
      const auto inner =
          g.add(Relu{}, layer(g.add(Relu{}, layer(x, width, 1, 1)), width, 3, stride));
      const auto residual = layer(inner, 4 * width, 1, 1);
      x = g.add(Relu{}, residual + (block == 0 ? layer(x, 4 * width, 1, stride) : x));
    }
  }
  g.output("y", g.add(Flatten{}, g.add(GlobalAveragePool{}, x)));

  const Graph planned = plan_memory(optimise(g));
  CHECK(outline(planned).rfind("Transpose") == 0);
  CHECK(outline(planned).find("Mul") == std::string::npos);
  const auto& plan = planned.analysis<MemoryPlan>();
  CHECK(plan.live_bytes >= 2L * 56 * 56 * 256 * 4);
  CHECK(10 * plan.arena_bytes <= 11 * plan.live_bytes);
}

TEST_CASE("a view that adds or drops an axis of size 1 needs no transpose") {
  Graph g;
  AnyValue x = g.input<float>("x", {1, 4, 9});
  for (int layer = 0; layer < 3; ++layer) {
    const AnyValue image = g.add(Conv{}, g.add(Unsqueeze{{2}}, x), weights(g, {4, 4, 1, 3}));
    x = g.add(Tanh{}, g.add(Squeeze{{2}}, image));
  }
  g.output("y", x);
  const Graph optimised = optimise(g);
  check_equivalent(g, optimised);
  const auto is_transpose = [&](NodeId id) { return optimised[id].op.is<Transpose>(); };
  CHECK(std::ranges::count_if(optimised.order(), is_transpose) == 2);
}

TEST_CASE("folding a transpose of axes of size 1 shares the constant's memory") {
  Graph g;
  const Tensor w = Tensor::random(DType::f32, {2, 3, 1, 1}, 0);
  g.output("same order", g.add(Transpose{{0, 2, 3, 1}}, g.constant(w)));
  g.output("other order", g.add(Transpose{{2, 1, 0, 3}}, g.constant(w)));
  const Graph folded = fold(g);
  check_equivalent(g, folded);
  const auto data_of = [&](int i) {
    return folded[folded.outputs()[i].entry.node].op.as<Constant>()->value.data();
  };
  CHECK(data_of(0) == w.data());
  CHECK(data_of(1) != w.data());
}

TEST_CASE("a pass that has nothing to do in a subgraph leaves the same one") {
  Graph branch;
  branch.output("y", branch.add(Tanh{}, branch.input<float>("x", {3})));
  const auto shared = std::make_shared<const Graph>(std::move(branch));
  Graph g;
  const AnyValue flag = g.input<bool>("flag", {});
  const NodeId id = g.add_node(If{shared, shared}, {flag, g.input<float>("x", {3})});
  g.output("y", g.value({id}));
  CHECK(simplify(merge_duplicates(prune(g)))[id].op.as<If>()->then_branch == shared);
}

TEST_CASE("transposes cancel, are shared, and are not multiplied") {
  Graph g;
  const auto a = g.input<float>("a", {2, 3, 4});
  const auto b = g.input<float>("b", {4, 2, 3});
  const auto turned = g.add(Transpose{{2, 0, 1}}, a);
  g.output("cancels", g.add(Transpose{{1, 2, 0}}, g.add(Relu{}, turned)));
  g.output("sum", turned + b);
  g.output("product", turned * b);
  check_pass(g, optimise_layout, "Relu Transpose Add Mul");
}

TEST_CASE("formulas fuse with each other and into one contraction") {
  Graph g;
  const auto x = g.input<float>("x", {5, 7});
  const auto product = [&] { return g.add(MatMul{}, x, weights(g, {7, 7})); };
  const auto first = product();
  const auto y = first + product() + weights(g, {7});
  g.output("y", y * g.add(Sigmoid{}, y));
  check_pass(g, fuse, "MatMul MatMul+Add+Add+Sigmoid+Mul");
}

TEST_CASE("fusion stops at outputs, outside readers, broadcasts and contractions' inputs") {
  Graph g;
  const auto x = g.input<float>("x", {4, 4});
  const auto small = g.add(Exp{}, g.input<float>("row", {4}));
  const auto seen = g.add(Sin{}, x + small);
  g.output("seen", seen);
  const auto fed = g.add(Cos{}, seen);
  g.output("y", g.add(MatMul{}, fed, x) + fed > 0);
  check_pass(g, fuse, "Exp Add+Sin Cos MatMul+Add+Greater");
}

TEST_CASE("elementwise operators and views work in place, and outputs need no arena") {
  Graph g;
  auto x = g.add(Transpose{}, g.input<float>("x", {16, 32}));
  x = g.add(Relu{}, g.add(Flatten{0}, g.add(Exp{}, x)));
  g.output("y", g.add(Tanh{}, g.add(Slice{{1}, {9}, {1}}, x)));
  CHECK(plan_memory(g).analysis<MemoryPlan>().arena_bytes == 16 * 32 * 4);
  check_equivalent(g, g);
}

TEST_CASE("a tensor is not overwritten while a view of it is live") {
  Graph g;
  const auto x = g.add(Exp{}, g.input<float>("x", {2, 2}));
  const auto view = g.add(Reshape{{4}}, x);
  g.output("y", g.add(Reshape{{4}}, -x) * view);
  check_close(run(g, {Tensor(DType::f32, {2, 2})}, {.optimise = false}),
              {Tensor::full(DType::f32, {4}, -1)}, 0);
}

TEST_CASE("a chain of Concats shares the buffer of the last, at any depth") {
  constexpr std::int64_t rows = 300;
  Graph g;
  const auto x = g.input<float>("x", {1, 16});
  AnyValue y = x * 0;
  std::deque<float> factors{0};
  for (std::int64_t i = 1; i < rows; ++i) {
    const bool prepends = i % 3 == 0;
    y = prepends ? g.add(Concat{}, x * i, y) : g.add(Concat{}, y, x * i);
    factors.insert(prepends ? factors.begin() : factors.end(), static_cast<float>(i));
  }
  g.output("y", g.add(ReduceMax{{1}, false}, y));
  CHECK(plan_memory(g).analysis<MemoryPlan>().arena_bytes == rows * 64);
  check_close(run(g, {Tensor::full(DType::f32, {1, 16}, 1)}),
              {floats({rows}, {factors.begin(), factors.end()})}, 0);
}

TEST_CASE("an output that is filled first shares no memory with what is then copied over it") {
  Graph g;
  const AnyValue x = g.add(Neg{}, g.input<float>("x", {1}));
  const AnyValue fill = g.add(Abs{}, g.input<float>("fill", {}));
  g.output("y", g.add(Pad{.pads = {0, 0}}, x, fill) * fill);
  CHECK(run_reference(g, {floats({1}, {3}), floats({}, {5})})[0] == floats({1}, {-15}));
}

TEST_CASE("blocks that are live together never overlap in the arena") {
  std::mt19937 random(1);
  for (const int count : {40, 300, 5000}) {
    std::vector<detail::Lifetime> blocks(count);
    for (int i = 0; i < count; ++i) {
      blocks[i] = {static_cast<std::int64_t>(random() % 5000), i,
                   i + static_cast<int>(random() % 12)};
    }
    const auto [offsets, bytes] = detail::lay_out_arena(blocks);
    int faults = 0;
    for (int a = 0; a < count; ++a) {
      faults += offsets[a] % detail::alignment != 0 || offsets[a] + blocks[a].bytes > bytes;
      for (int b = a + 1; b < count && b <= blocks[a].last; ++b) {
        faults += std::max(offsets[a], offsets[b]) <
                  std::min(offsets[a] + blocks[a].bytes, offsets[b] + blocks[b].bytes);
      }
    }
    CHECK(faults == 0);
    CHECK(bytes >= detail::peak_live_bytes(blocks));
    CHECK(bytes <= 2 * detail::peak_live_bytes(blocks));
  }
}

}  // namespace
}  // namespace tenon::test
