/// What Tenon itself costs, apart from its kernels.

#include <benchmark/benchmark.h>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>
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

Graph fan(std::int64_t readers) {
  Graph g;
  const Value<float> shared = -g.input<float>("x", {16});
  for (std::int64_t i = 0; i < readers; ++i)
    g.output("y", g.add(ops::ReduceSum{}, g.add(ops::Relu{}, shared)));
  return g;
}

/// Builds, infers, plans and destroys a graph.
void graph_life(benchmark::State& state, Graph (*make)(std::int64_t)) {
  for ([[maybe_unused]] auto _ : state)
    benchmark::DoNotOptimize((infer | plan_memory)(make(state.range())));
  state.SetItemsProcessed(state.iterations() * state.range());
}
BENCHMARK_CAPTURE(graph_life, chain, chain)
    ->Arg(100'000)
    ->Arg(1'000'000)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(graph_life, fan, fan)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);

void compile_chain(benchmark::State& state) {
  const Graph g = chain(state.range());
  const CompileOptions options{cpu({.threads = 1})};
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(compile(g, options));
  state.SetItemsProcessed(state.iterations() * state.range());
}
BENCHMARK(compile_chain)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);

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
