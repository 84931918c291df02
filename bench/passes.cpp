/// What Tenon itself costs, apart from its kernels.

#include <benchmark/benchmark.h>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/runtime/compile.hpp>

namespace tenon {
namespace {

Graph chain(std::int64_t nodes) {
  Graph g;
  const Value<float> x = g.input<float>("x", {16});
  Value<float> y = x;
  while (g.size() < nodes) y = g.add(ops::Relu{}, y - x);
  g.output("y", y);
  return g;
}

void build_graph(benchmark::State& state) {
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(chain(state.range()));
  state.SetItemsProcessed(state.iterations() * state.range());
}
BENCHMARK(build_graph)->Range(1'000, 100'000)->Unit(benchmark::kMillisecond);

void compile_graph(benchmark::State& state) {
  const Graph g = chain(state.range());
  const CompileOptions options{cpu({.threads = 1})};
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(compile(g, options));
  state.SetItemsProcessed(state.iterations() * state.range());
}
BENCHMARK(compile_graph)->Range(1'000, 100'000)->Unit(benchmark::kMillisecond);

void run_tiny_nodes(benchmark::State& state) {
  constexpr int nodes = 1'000;
  Context context(compile(chain(nodes), {cpu({.threads = 1}), false}));
  const std::vector inputs{Tensor::random(DType::f32, {16}, 1)};
  const std::vector outputs = context.run(inputs);
  for ([[maybe_unused]] auto _ : state) context.run(inputs, outputs);
  state.SetItemsProcessed(state.iterations() * nodes);
}
BENCHMARK(run_tiny_nodes)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace tenon
