/// The kernels that are printed for loop programs: users' bodies, and reductions of rows.

#include "../../../docs/examples/loop_bodies.hpp"
#include "cuda/gpu.hpp"
#include "gpu.hpp"
#include "kit/differences.hpp"
#include "op/loops/random_case.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Graph graph_on(const Op& op, const std::vector<Shape>& shapes, DType dtype = DType::f32) {
  Graph g;
  std::vector<AnyValue> values;
  for (const Shape& shape : shapes)
    values.push_back(g.input(std::to_string(g.size()), {dtype, shape}));
  for (const AnyValue& output : g.values(g.add_node(op, values))) g.output("", output);
  return g;
}

/// Small enough that no scan diverges.
Tensors mild_inputs(const std::vector<Ints>& shapes, DType dtype = DType::f32) {
  Tensors tensors;
  for (const Ints& shape : shapes)
    tensors.push_back(Tensor::random(DType::f32, shape, tensors.size() + 1, 0.2).cast(dtype));
  return tensors;
}

/// Against the CPU in double precision.
void check_on_gpu(const Op& op, const std::vector<Ints>& shapes, bool has_gradient = true,
                  DType dtype = DType::f32, double tolerance = 1e-5) {
  INFO(op.name(), " on ", to_string(Shape(shapes[0])), " of ", to_string(dtype));
  const Tensors inputs = mild_inputs(shapes, dtype);
  Tensors exact;
  for (const Tensor& input : inputs) exact.push_back(input.cast(DType::f64));
  const Graph g = graph_on(op, {shapes.begin(), shapes.end()}, dtype);
  const Graph wide = graph_on(op, {shapes.begin(), shapes.end()}, DType::f64);
  const auto compare = [&](const Graph& own, const Graph& reference) {
    Context context(compile(own, {gpu()}));
    CHECK(context.program().fallbacks().empty());
    Tensors expected = run(reference, exact);
    for (Tensor& each : expected) each = each.cast(dtype);
    check_close(context.run(inputs), expected, tolerance);
  };
  compare(g, wide);
  if (has_gradient) compare(detail::kit::gradients_of(g), detail::kit::gradients_of(wide));
}

std::size_t printed_kernels() {
  return static_cast<const detail::kernels::cuda::Gpu&>(*gpu().engines().device())
      .compiler()
      .size();
}

void check_random_body(const bodies::RandomCase& each) {
  const bool is_open = each.seed % 4 == 1;
  const Graph g = is_open ? each.graph("n", "m") : each.graph(each.body.n, each.body.m);
  check_close(run(g, each.inputs, {gpu()}), each.expected(), 1e-11);
  if (each.body.n * each.body.m > 400) return;
  const Graph first = detail::kit::gradients_of(each.graph(each.body.n, each.body.m));
  check_close(run(first, each.inputs, {gpu()}), run(first, each.inputs), 1e-10);
}

TEST_CASE("random bodies equal plain loops on the GPU, and their gradients equal the CPU's") {
  bodies::check_seeds(24, check_random_body);
}

TEST_CASE("the manual's bodies and their gradients run on the GPU") {
  check_on_gpu(example::Gravity{.softening = 0.5}, {{150, 3}, {150}});
  check_on_gpu(example::GaussianProduct{}, {{20, 8}, {300, 8}, {300}});
  check_on_gpu(example::Leapfrog{}, {{2, 9, 40}, {2, 9, 40}, {9, 40}});
  check_on_gpu(example::SelectiveScan{}, {{12, 10}, {12, 10}, {10, 16}, {12, 16}, {12, 16}});
  check_on_gpu(example::GatedDeltaRule{}, {{2, 6, 40}, {2, 6, 40}, {2, 6, 5}, {2, 6}, {2, 6}});
  check_on_gpu(example::Deposit{.side = 5}, {{3000}, {3000}, {3000}});
}

struct Bins {
  static constexpr auto sig = signature(
      {.name = "Bins", .types = {"T: numbers"}, .inputs = {"x: T[n]"}, .outputs = {"y: T[5]"}});
  void scatter(auto x, auto y) const {
    math::for_each(x.extent(0), [&](auto i) { y(i * i % 5) += x(i); });
  }
};

TEST_CASE("a body adds to outputs of any type") {
  for (const DType dtype : {DType::f16, DType::i8, DType::u64, DType::c64}) {
    const Graph g = graph_on(Bins{}, {{3000}}, dtype);
    const Tensors ones{Tensor::full(DType::f32, {3000}, 3).cast(dtype)};
    check_close(run(g, ones, {gpu()}), run(g, ones), 0);
  }
}

TEST_CASE("a loop of steps gives the same whether one team holds its state or many launches do") {
  for (const std::int64_t side : {12, 300}) {
    Graph g;
    const auto start = g.input<float>("start", {side, side});
    g.output("", repeat(30, start,
                        [](auto u) { return math::tanh(u - u.graph().add(Transpose{}, u) / 2); }));
    const Tensors inputs = random_inputs(g);
    check_close(run(g, inputs, {gpu()}), run(g, inputs));
  }
}

struct Totals {
  static constexpr auto sig = signature({.name = "Totals",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T[n, m]"},
                                         .outputs = {"columns: T[m]"}});
  auto element(auto index, auto x) const {
    const auto squares = math::sum(x.extent(0), [&](auto i) {
      return math::sum(x.extent(1), [&](auto j) { return x(i, j) * x(i, j); });
    });
    return math::sum(x.extent(0), [&](auto i) { return 1 + x(i, index[0]); }) / squares;
  }
};

TEST_CASE("few long sums are shared among many teams, and stay accurate") {
  check_on_gpu(Totals{}, {{20011, 7}}, false, DType::f32, 1e-6);
}

struct Lookup {
  static constexpr auto sig = signature(
      {.name = "Lookup", .inputs = {"x: f32[n]", "end: i64[m]"}, .outputs = {"y: i64[m]"}});
  auto element(auto index, auto x, auto end) const { return math::argmax(end(index[0]), x); }
};

TEST_CASE("a body's errors are reported by the run, and the next run is sound") {
  Graph g;
  const auto x = g.input<float>("x", {3});
  g.output("", g.add(Lookup{}, x, g.input<std::int64_t>("end", {2})));
  Context context(compile(g, {gpu()}));
  const auto up_to = [&](std::int64_t end) {
    return context.run({floats({3}, {1, 3, 2}), Tensor::of<std::int64_t>({2}, {1, end})});
  };
  CHECK_ERROR(up_to(4), "index 3 is out of range for an axis of size 3");
  CHECK_ERROR(up_to(0), "the extreme of an empty range");
  CHECK(up_to(3)[0].to_vector<std::int64_t>() == std::vector<std::int64_t>{0, 1});
}

TEST_CASE("softmax and the norms are right for rows of any length") {
  for (const std::int64_t length : {3, 100, 1024, 9001, 40000}) {
    const bool is_short = length <= 100;
    check_on_gpu(Softmax{}, {{3, length}}, is_short);
    check_on_gpu(LayerNorm{}, {{3, length}, {length}, {length}}, is_short);
  }
  check_on_gpu(Softmax{}, {{5, 512}}, false, DType::f16, 1e-3);
  check_on_gpu(LayerNorm{.centre = false}, {{5, 520}, {520}}, false, DType::bf16, 8e-3);
  check_on_gpu(Softmax{.axis = 1}, {{2, 5, 2100}});
}

TEST_CASE("a softmax or a norm is one kernel with the formulas around it") {
  for (const Op& op : {Op(Softmax{}), Op(LogSoftmax{}), Op(LayerNorm{}), Op(L2Normalise{})}) {
    Graph g;
    const auto x = g.input<float>("x", {6, 256});
    const auto shifted = x * 2 + g.input<float>("bias", {256});
    g.output("", g.add(Relu{}, g.value({g.add_node(op, {shifted})})) + x);
    CHECK(outline(optimise_for(gpu())(g)) == "LoopProgram");
    const Tensors inputs = random_inputs(g);
    check_close(run_on_gpu(g, inputs), run_reference(g, inputs));
  }
}

TEST_CASE("the norm of a constant row is zero") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Graph g = graph_on(LayerNorm{}, {{2, 100}}, dtype);
    check_close(run(g, {Tensor::full(dtype, {2, 100}, 0.1)}, {gpu()}), {Tensor(dtype, {2, 100})},
                0);
  }
}

TEST_CASE("a row may start anywhere in a buffer") {
  Graph g;
  const auto row = g.add(Softmax{}, g.input<float>("x", {256}));
  g.output("", g.add(Concat{0}, g.add(Exp{}, g.input<float>("first", {1})), row));
  const Tensors inputs = random_inputs(g);
  check_close(run_on_gpu(g, inputs), run_reference(g, inputs));
}

TEST_CASE("other sizes need no other kernel") {
  Graph g;
  const auto x = g.input<float>("x", {"n", 32});
  const auto z = g.input<float>("z", {"m", 32});
  const auto scores = g.add(MatMul{}, g.add(LayerNorm{}, x), g.add(Transpose{}, z * 2));
  g.output("", g.add(Softmax{}, scores) + 1);
  g.output("", g.add(example::GaussianProduct{}, x / 8, z / 8,
                     g.add(Exp{}, g.input<float>("w", {"m"}))));
  Context context(compile(g, {gpu()}));
  const auto check_sizes = [&](std::int64_t n, std::int64_t m) {
    const Tensors inputs = mild_inputs({{n, 32}, {m, 32}, {m}});
    check_close(context.run(inputs), run(g, inputs));
  };
  check_sizes(5, 7);
  const std::size_t count = printed_kernels();
  for (const std::int64_t n : {2, 33}) {
    for (const std::int64_t m : {2, 64, 301}) check_sizes(n, m);
  }
  CHECK(printed_kernels() == count);
  check_sizes(3, 0);
  check_sizes(0, 3);
}

TEST_CASE("names from a model do not reach the source") {
  const std::string name = "x\"; }\n#error */ \\";
  Graph g;
  const auto y = g.add(Softmax{}, g.input<float>(name, {2, 11}));
  g.rename(y.entry().node, name + "y");
  g.output(name + "z", y);
  const Tensors inputs = random_inputs(g);
  check_close(run_on_gpu(g, inputs), run_reference(g, inputs));
}

}  // namespace
}  // namespace tenon::test
