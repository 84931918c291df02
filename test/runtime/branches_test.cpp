/// Independent instructions that run side by side.

#include <random>

#include <tenon/tenon.hpp>

#include "cpu/engines.hpp"
#include "portable/workers.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

/// Runs branches from the last to the first, which changes results unless they are independent.
struct ReversingPool final : detail::kernels::Pool {
  int branches = 0;

  bool try_run(const detail::kernels::Job& /*job*/) override { return false; }
  bool try_run_branches(const detail::kernels::Job& job) override {
    for (std::int64_t i = job.tasks - 1; i >= 0; --i, ++branches) job.call(job.closure, i, 0);
    return true;
  }
};

/// Checks that every order gives the same bits, and returns how many branches ran.
int branches_in_run(const Graph& g, const Tensors& inputs) {
  const auto pool = std::make_shared<ReversingPool>();
  const Backend reversing(detail::cpu_engines(supported_isas().back(), {16, pool}, true));
  const Tensors expected = run(g, inputs, {cpu({1})});
  CHECK(run(g, inputs, {reversing}) == expected);
  CHECK(run(g, inputs, {cpu({5})}) == expected);
  return pool->branches;
}

Graph three_products(const Dim& rows) {
  Graph g;
  const Value<float> x = g.input<float>("x", {rows, 256});
  for (const char* name : {"q", "k", "v"})
    g.output(name, g.add(ops::MatMul{}, x, weights(g, {256, 256})));
  return g;
}

TEST_CASE("small independent steps run side by side, and large or tiny ones in turn") {
  const auto branches = [](const Dim& declared, std::int64_t rows) {
    return branches_in_run(three_products(declared), {Tensor::random(DType::f32, {rows, 256}, 1)});
  };
  CHECK(branches(4, 4) == 3);
  CHECK(branches("n", 4) == 3);
  CHECK(branches("n", 1000) == 0);
  CHECK(branches("n", 0) == 0);
}

TEST_CASE("a write to a variable overtakes no read of it") {
  Graph g;
  const Value<float> x = g.input<float>("x", {256, 256});
  const Value<float> v = g.variable<float>("v", Tensor::random(DType::f32, {256, 256}, 2));
  g.output("before", math::sin(v));
  g.add(ops::Assign{}, v, x);
  g.output("after", math::cos(v));
  CHECK(branches_in_run(g, {Tensor::random(DType::f32, {256, 256}, 1)}) == 0);
}

TEST_CASE("branches never share memory, in tangled graphs") {
  std::mt19937 random(1);
  int branches = 0;
  for (int trial = 0; trial < 30; ++trial) {
    Graph g;
    std::vector<AnyValue> values{g.input<float>("x", {trial % 2 == 0 ? Dim(8) : Dim("n"), 192})};
    const auto recent = [&] {
      return values.rbegin()[static_cast<int>(random() % std::min<std::size_t>(values.size(), 5))];
    };
    while (values.size() < 30) {
      const AnyValue a = recent();
      const AnyValue b = recent();
      const auto kind = random() % 4;
      values.push_back(kind == 0   ? math::tanh(a - b)
                       : kind == 1 ? AnyValue(g.add(ops::Softmax{}, a))
                                   : AnyValue(g.add(ops::MatMul{}, a, weights(g, {192, 192}))));
      if (values.size() > 25) g.output(std::to_string(values.size()), values.back());
    }
    branches += branches_in_run(g, {Tensor::random(DType::f32, {8, 192}, trial)});
  }
  CHECK(branches > 30);
}

}  // namespace
}  // namespace tenon::test
