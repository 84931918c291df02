/// `jvp`, `vmap` and what is made of them. The laws of `check_operator` cover single operators.

#include <tenon/op/kernel.hpp>

#include "support/subgraph.hpp"
#include "train/at_sizes.hpp"

namespace tenon::test {
namespace {

AnyValue total_of(const AnyValue& x) {
  return x.graph().add(ops::ReduceSum{.keep_dims = false}, x);
}

/// The operators that run for the tangent of `op`, and for nothing else.
std::string tangent_outline(const Op& op, const std::vector<Shape>& shapes,
                            const Tensor& last = {}) {
  Graph g;
  Values xs;
  Values tangents;
  for (const Shape& shape : shapes) {
    xs.push_back(g.input<float>(std::to_string(g.size()), shape));
    tangents.push_back(g.input<float>(std::to_string(g.size()), shape));
  }
  Values inputs = xs;
  if (last) inputs.push_back(g.constant(last));
  g.output("", jvp({g.value({g.add_node(op, inputs)})}, xs, tangents)[0]);
  return outline(simplify(fold(g)));
}

TEST_CASE("a transposed gradient leaves what a direct rule would write") {
  CHECK(tangent_outline(ops::Mul{}, {{4, 5}, {5}}) == "Formula");
  CHECK(tangent_outline(ops::MatMul{}, {{4, 5}, {5, 6}}) == "Einsum Einsum Formula");
  CHECK(tangent_outline(ops::Conv{}, {{1, 2, 5, 5}, {3, 2, 2, 2}}) == "Conv Conv Formula");
  CHECK(tangent_outline(ops::ReduceSum{{1}}, {{4, 5}}) == "ReduceSum");
  CHECK(tangent_outline(ops::Slice{{1}, {3}}, {{4, 5}}) == "Slice");
  CHECK(tangent_outline(ops::Concat{}, {{4}, {5}, {6}}) == "Concat");
  CHECK(tangent_outline(ops::Gather{1}, {{4, 5}}, Tensor::of<int>({2}, {3, 0})) == "Gather");
  CHECK(tangent_outline(ops::Pad{{1, 1}}, {{4}}) == "Unslice");
}

/// The last state and the path of a driven oscillator.
Values oscillate(const AnyValue& start, const AnyValue& stiffness, const AnyValue& drive) {
  const auto [old, u, path] =
      repeat(length(drive), std::tuple{start, start}, [&](auto before, auto now, auto t) {
        const AnyValue next = 2 * now - before - 0.01 * (stiffness * math::sin(now) - drive[t]);
        return std::tuple{now, next, total_of(next)};
      });
  return {u, path};
}

/// Checks the tangents of all outputs against central differences.
void check_tangents(const Graph& f, const Tensors& inputs) {
  Graph g = f;
  Values xs;
  Values tangents;
  Values ys;
  Tensors given = inputs;
  Tensors ahead = inputs;
  Tensors behind = inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    xs.push_back(g.value({g.inputs()[i]}));
    tangents.push_back(g.input("tangent_" + std::to_string(i), xs[i].type()));
    given.push_back(Tensor::random(DType::f64, inputs[i].shape(), i));
    ahead[i] = inputs[i].clone();
    behind[i] = inputs[i].clone();
    for (std::size_t k = 0; const double direction : given.back().values<double>()) {
      ahead[i].values<double>()[k] += 1e-6 * direction;
      behind[i].values<double>()[k++] -= 1e-6 * direction;
    }
  }
  for (const Graph::Output& output : f.outputs()) ys.push_back(g.value(output.entry));
  for (const AnyValue& tangent : jvp(ys, xs, tangents)) g.output("", tangent);
  const Model model(f);
  const Tensors slopes = model.run(ahead);
  for (std::size_t i = 0; const Tensor& low : model.run(behind)) {
    const std::span<double> high = slopes[i++].values<double>();
    std::ranges::transform(high, low.values<double>(), high.begin(),
                           [](double a, double b) { return (a - b) / 2e-6; });
  }
  const Tensors found = run(g, given);
  check_close({found.begin() + std::ssize(ys), found.end()}, slopes, 1e-6);
}

Graph oscillator(const Dim& size, const Dim& steps) {
  Graph g;
  const AnyValue start = g.input<double>("start", {size});
  const AnyValue stiffness = g.input<double>("stiffness", {size});
  for (const AnyValue& y : oscillate(start, stiffness, g.input<double>("drive", {steps}))) {
    g.output("y" + std::to_string(g.outputs().size()), y);
  }
  return g;
}

Tensors oscillator_inputs(std::int64_t size, std::int64_t steps) {
  return {seeded({size}), Tensor::full(DType::f64, {size}, 2), seeded({steps})};
}

TEST_CASE("a loop and its gradient have tangents, at fixed and open sizes") {
  for (const Graph& g : {oscillator(3, 30), oscillator("n", "steps")}) {
    check_tangents(g, oscillator_inputs(3, 30));
    check_tangents(gradient()(g), oscillator_inputs(3, 30));
  }
  check_tangents(gradient({.recompute = {.automatic = true}})(oscillator(3, 150)),
                 oscillator_inputs(3, 150));
  check_gradients_in_one_plan(oscillator("n", "steps"),
                              {oscillator_inputs(3, 30), oscillator_inputs(2, 1)});
}

TEST_CASE("the tangent of a loop is one loop, which stores no steps") {
  Graph g;
  const AnyValue x = g.input<double>("x", {1024});
  const AnyValue y = total_of(math::exp(oscillate(x, x, g.input<double>("drive", {5000}))[0]));
  g.output("", jvp({y}, {x}, {x})[0]);
  const std::string running = outline(optimise(g));
  CHECK(running.find("Loop") == running.rfind("Loop"));
  CHECK(compile(g).arena_bytes() < 20 * 8192);
}

TEST_CASE("loops that stop on their data or grow, and branches, have tangents") {
  const Subgraph scaling = subgraph(3, [](Graph& g, const Values& in) {
    return Values{in[1] * in[2] < g.constant(doubles({100})), in[1] * in[2], in[1]};
  });
  const Subgraph growing = subgraph(3, [](Graph& g, const Values& in) {
    return Values{always(g), g.add(ops::Concat{}, in[1], in[1] * in[2])};
  });
  const Subgraph squaring =
      subgraph(1, [](Graph& /*g*/, const Values& in) { return Values{in[0] * in[0]}; });
  for (const auto& [body, limit] : {std::pair(scaling, 50), {growing, 3}}) {
    Graph g;
    const AnyValue x = g.input<double>("x", {1});
    const AnyValue w = g.input<double>("w", {1});
    const Values inputs{always(g), g.constant(Tensor::scalar<std::int64_t>(limit)), x, w};
    for (const AnyValue& y : g.values(g.add_node(ops::Loop{body, 1}, inputs))) g.output("", y);
    g.output("", g.add(ops::If{squaring, squaring}, x > 0, w)[0]);
    check_tangents(g, {doubles({3}), doubles({2})});
  }
}

/// The gradient of `Neighbours`, which has none of its own.
struct NeighboursGradient {
  static constexpr auto sig = signature({.name = "NeighboursGradient",
                                         .inputs = {"x: f64[n]", "g: f64[n]"},
                                         .outputs = {"y: f64[n]"}});

  void compute(const auto& x, const auto& g, auto& y) const {
    for (std::size_t i = 0, n = x.size(); i < n; ++i) {
      y(i) = g(i) * x((i + 1) % n) + g((i + n - 1) % n) * x((i + n - 1) % n);
    }
  }
};

struct Neighbours {
  static constexpr auto sig =
      signature({.name = "Neighbours", .inputs = {"x: f64[n]"}, .outputs = {"y: f64[n]"}});

  void compute(const auto& x, auto& y) const {
    for (std::size_t i = 0, n = x.size(); i < n; ++i) y(i) = x(i) * x((i + 1) % n);
  }
  static Values gradient(const Backward& node) {
    return {node.graph().add(NeighboursGradient{}, node.input(), node.gradient())};
  }
};

TEST_CASE("a kernel whose gradient is another kernel has tangents and batches") {
  Graph g;
  g.output("y", g.add(Neighbours{}, g.input<double>("x", {"n"})));
  check_tangents(g, {seeded({70})});
  const Tensor rows = Tensor::of<double>({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(run(vmap()(g), {rows})[0] == Tensor::of<double>({2, 3}, {2, 6, 3, 20, 30, 24}));

  const AnyValue x = g.input<double>("other", {3});
  CHECK_ERROR(jvp({g.add(NeighboursGradient{}, x, x)}, {x}, {x}), "its operator has no gradient");
}

TEST_CASE("jvp refuses what it cannot differentiate, and gives zeros for what does not move") {
  Graph g;
  const AnyValue x = g.input<double>("x", {2});
  const AnyValue kept = g.variable("kept", doubles({0, 0}));
  CHECK_ERROR(jvp({x * x}, {x}, {g.constant(doubles({1, 2, 3}))}), "the tangent of Input \"x\"");
  CHECK_ERROR(jvp({x > 0}, {x}, {x}), "which has no gradient");
  g.output("", jvp({g.add(ops::StopGradient{}, x)}, {x}, {x})[0]);
  g.add(ops::Assign{}, kept, x * x);
  CHECK_ERROR(jvp({kept * x}, {x}, {x}), "a write has no derivative");
  CHECK(run(g, {doubles({1, 2})})[0] == doubles({0, 0}));
}

TEST_CASE("Jacobians, Hessians and their products are those worked out by hand") {
  Graph g;
  const AnyValue x = g.input<double>("x", {2});
  const AnyValue a = g.constant(Tensor::of<double>({3, 2}, {1, 2, 3, 4, 5, 6}));
  const AnyValue y = g.add(ops::MatMul{}, a, x * x);
  g.output("", jacobian(y, x, JacobianMode::forward));
  g.output("", jacobian(y, x, JacobianMode::reverse));
  // Rosenbrock's function.
  const AnyValue f = math::pow(1 - x[0], 2) + 100 * math::pow(x[1] - x[0] * x[0], 2);
  g.output("", hessian(f, x));
  g.output("", hvp(f, {x}, {g.constant(doubles({1, -1}))})[0]);
  g.output("", hessian(total_of(3 * x), x));
  const Tensor slopes = Tensor::of<double>({3, 2}, {4, 12, 12, 24, 20, 36});
  check_close(run(g, {doubles({2, 3})}),
              {slopes, slopes, Tensor::of<double>({2, 2}, {3602, -800, -800, 200}),
               doubles({4402, -1000}), Tensor(DType::f64, {2, 2})},
              1e-14);
  CHECK(outline(optimise(g)).find("Loop") == std::string::npos);
  CHECK_ERROR(jacobian(y, g.input<double>("open", {"n"})), "a Jacobian needs known shapes");
}

TEST_CASE("both modes give a loop the same Jacobian") {
  Graph g;
  const AnyValue x = g.input<double>("x", {3});
  const AnyValue path = oscillate(x, x * x, g.constant(seeded({40})))[1];
  g.output("", jacobian(path, x, JacobianMode::forward));
  g.output("", jacobian(path, x, JacobianMode::reverse));
  const Tensors both = run(g, {seeded({3})});
  check_close({both[0]}, {both[1]}, 1e-12);
}

Tensor row_of(const Tensor& x, std::int64_t row) {
  const Ints shape = x.shape().slice(1, x.shape().size());
  return Tensor::borrow(x.dtype(), shape, x.data() + row * x.byte_size() / x.shape()[0],
                        x.storage());
}

/// Checks that mapping `g` over these of its inputs equals a run for each position.
void check_batches(const Graph& g, const std::vector<std::string>& names, const Tensors& single) {
  const Program program = compile(vmap({names})(g));
  Context mapped(program);
  const Model model(g);
  const auto is_mapped = [&](std::size_t i) {
    return std::ranges::count(names, g[g.inputs()[i]].name) > 0;
  };
  for (const std::int64_t size : {3, 5}) {
    Tensors batches = single;
    for (std::size_t i = 0; i < single.size(); ++i) {
      if (is_mapped(i))
        batches[i] = Tensor::random(single[i].dtype(), Ints{size} + single[i].shape(), i);
    }
    const Tensors outputs = mapped.run(batches);
    for (std::int64_t row = 0; row < size; ++row) {
      Tensors inputs = single;
      Tensors found;
      for (std::size_t i = 0; i < single.size(); ++i) {
        if (is_mapped(i)) inputs[i] = row_of(batches[i], row).clone();
      }
      for (const Tensor& output : outputs) found.push_back(row_of(output, row));
      check_close(found, model.run(inputs), 1e-11);
    }
  }
  CHECK(program.plan_count() == 1);
  CHECK(to_string(program).find(" Vmap \"") == std::string::npos);
}

TEST_CASE("a loop and its gradient are mapped over any of their inputs, in one plan") {
  for (const char* name : {"start", "stiffness", "drive"}) {
    check_batches(oscillator("n", "steps"), {name}, oscillator_inputs(2, 30));
    check_batches(gradient()(oscillator(2, 30)), {name}, oscillator_inputs(2, 30));
  }
  const std::string running = outline(optimise(vmap({{"stiffness"}, 50})(oscillator(2, 30))));
  CHECK(running.find("Loop") == running.rfind("Loop"));
}

TEST_CASE("a loop whose length differs within the batch, and sizes from data, are mapped") {
  const Subgraph halving = subgraph(2, [](Graph& g, const Values& in) {
    const AnyValue half = g.constant(Tensor::scalar(0.5));
    return Values{in[1] * in[1] > half * 1e-4, in[1] * half};
  });
  Graph g;
  const AnyValue x = g.input<double>("x", {4});
  const Values inputs{always(g), g.constant(Tensor::scalar<std::int64_t>(99)), x[0]};
  g.output("", g.value({g.add_node(ops::Loop{halving, 1}, inputs)}));
  check_batches(g, {"x"}, {seeded({4})});
  g.output("", total_of(g.add(ops::Compress{}, x, x > 0)));
  check_batches(g, {"x"}, {seeded({4})});
}

TEST_CASE("a network is mapped without a loop, and gives a gradient for each sample") {
  Graph g;
  const AnyValue images = g.input<double>("images", {40, 1, 2, 6, 6});
  const AnyValue filters = g.constant(seeded({3, 2, 3, 3}));
  const AnyValue w = g.variable("w", seeded({12, 4}));
  const auto loss = [&](const AnyValue& image) {
    const AnyValue seen = g.add(ops::Conv{}, image, filters);
    const AnyValue pooled = g.add(ops::AveragePool{.kernel = {2, 2}, .strides = {2, 2}}, seen);
    const AnyValue scores = g.add(ops::MatMul{}, reshape(math::tanh(pooled), {-1}), w);
    return g.add(ops::Softmax{}, scores)[0];
  };
  const AnyValue each = vmap([&](auto image) { return gradients({loss(image)}, {w})[0]; }, images);
  g.output("", each[7]);
  g.output("", gradients({loss(images[7])}, {w})[0]);
  g.output("", g.add(ops::ReduceSum{{0}, false}, each));
  g.output("", gradients({vmap(loss, images)}, {w})[0]);
  CHECK(outline(prune(g)).find("Loop") == std::string::npos);
  const Tensors found = run(g, random_inputs(g));
  check_close({found[0], found[2]}, {found[1], found[3]}, 1e-12);
}

TEST_CASE("vmap nests, and a gradient inside it takes the slice as given, at open sizes") {
  Graph g;
  const AnyValue a = g.input<double>("a", {"n", "d"});
  const AnyValue b = g.input<double>("b", {"m", "d"});
  const auto kernel = [&](auto p) { return vmap([&](auto q) { return total_of(p * q); }, b); };
  g.output("", vmap(kernel, a));
  g.output("", vmap([&](auto p) { return gradients({p * b[0]}, {b})[0][0]; }, a));
  const Tensor points = Tensor::of<double>({2, 2}, {1, 2, 3, 4});
  CHECK(run(g, {points, Tensor::of<double>({3, 2}, {1, 0, 0, 1, 1, 1})}) ==
        Tensors{Tensor::of<double>({2, 3}, {1, 2, 3, 3, 4, 7}), points});
}

TEST_CASE("vmap refuses batches that disagree, and writes that would") {
  Graph g;
  const AnyValue x = g.input<float>("x", {3});
  const AnyValue kept = g.variable("kept", floats({}, {0}));
  CHECK_ERROR(vmap(std::plus{}, x, g.input<float>("y", {4})), "the batches have sizes 3 and 4");
  CHECK_ERROR(vmap([](auto each) { return each; }, kept), "a scalar has no axis to map over");
  CHECK_ERROR(vmap([&](auto each) { return g.add(ops::Assign{}, kept, each), each; }, x),
              "Assign \"assign\" has effects");
  CHECK_ERROR(vmap({{"z"}})(g), "the graph has no input named \"z\"");
}

}  // namespace
}  // namespace tenon::test
