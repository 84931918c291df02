/// Each engine on one thread and on every instruction set, with shapes from common networks.
/// Weights stay in cache here, which they do not in a whole network.

#include <benchmark/benchmark.h>

#include "cpu/engines.hpp"

namespace tenon::detail {
namespace {

/// A call, the buffers that it uses and how much it does.
struct Workload {
  std::vector<Tensor> buffers{Tensor()};
  Call call{};
  const char* unit = "";
  std::int64_t amount = 0;

  Operand variable(const Ints& shape, DType dtype = DType::f32) {
    buffers.push_back(Tensor::random(dtype, shape, buffers.size()));
    return {{.buffer = static_cast<int>(buffers.size()) - 1}, dtype, shape};
  }
};

Operand constant(const Ints& shape) {
  return {{.constant = Tensor::random(DType::f32, shape, 0).storage()}, DType::f32, shape};
}

Ints image(std::int64_t size, std::int64_t channels) { return {1, 1, size, size, channels}; }

Window square(std::int64_t taps, std::int64_t stride) {
  const Window::Triple padding{0, taps / 2, taps / 2};
  return {{1, taps, taps}, {1, stride, stride}, {1, 1, 1}, padding, padding};
}

Workload matmul(std::int64_t m, std::int64_t k, std::int64_t n) {
  Workload work{.unit = "flop", .amount = 2 * m * k * n};
  work.call = MatMulCall{work.variable({m, k}), constant({k, n}), work.variable({m, n})};
  return work;
}

/// The left side is transposed and the right is packed at each run, as for a gradient.
Workload transposed_matmul(std::int64_t m, std::int64_t k, std::int64_t n, DType dtype) {
  Workload work{.unit = "flop", .amount = (is_complex(dtype) ? 8 : 2) * m * k * n};
  Operand a = work.variable({m, k}, dtype);
  a.strides = {1, m};
  work.call = MatMulCall{a, work.variable({k, n}, dtype), work.variable({m, n}, dtype)};
  return work;
}

Workload conv(std::int64_t size, std::int64_t channels, std::int64_t filters, std::int64_t taps,
              std::int64_t stride, std::int64_t groups = 1) {
  const Ints y = image(size / stride, filters);
  Workload work{.unit = "flop", .amount = 2 * product(y) * taps * taps * channels / groups};
  work.call = ConvCall{work.variable(image(size, channels)),
                       constant({filters, 1, taps, taps, channels / groups}),
                       constant({filters}),
                       work.variable(y),
                       square(taps, stride),
                       groups};
  return work;
}

Workload input_gradient(Workload work) {
  const ConvCall conv = std::get<ConvCall>(work.call);
  work.call = ConvTransposeCall{conv.y, work.variable(conv.weights.shape), conv.x, conv.window,
                                conv.groups};
  return work;
}

Workload weights_gradient(Workload work) {
  const ConvCall conv = std::get<ConvCall>(work.call);
  work.call =
      ConvWeightsCall{conv.x, conv.y, work.variable(conv.weights.shape), conv.window, conv.groups};
  return work;
}

Workload max_pool(std::int64_t size, std::int64_t channels) {
  Workload work{.unit = "elements", .amount = size * size * channels};
  work.call = PoolCall{PoolCall::Kind::max, work.variable(image(size, channels)),
                       work.variable(image(size / 2, channels)), square(3, 2)};
  return work;
}

Workload pool_gradient(Workload work) {
  const PoolCall pool = std::get<PoolCall>(work.call);
  work.call = UnpoolCall{pool.kind, pool.x, pool.y, work.variable(pool.x.shape), pool.window};
  return work;
}

Workload sum(std::int64_t outer, std::int64_t n, std::int64_t inner) {
  Workload work{.unit = "elements", .amount = outer * n * inner};
  work.call = ReduceCall{ReduceCall::Kind::sum, work.variable({outer, n, inner}),
                         work.variable({outer, inner})};
  return work;
}

/// Applies each primitive to the value so far, with the input as any second argument.
Workload chain(std::int64_t size, std::initializer_list<Primitive> primitives) {
  Formula formula{{{.primitive = Primitive::load}}, {0}};
  for (const Primitive primitive : primitives) {
    formula.code.push_back({.primitive = primitive, .arguments = {formula.results[0]++, 0}});
  }
  Workload work{.unit = "elements", .amount = size};
  work.call = MapCall{formula, {work.variable({size})}, {work.variable({size})}};
  return work;
}

/// cos x + i sin x.
Workload phasor(std::int64_t size, DType lane) {
  const Formula formula{{{Primitive::load, lane}, {Primitive::cos, lane}, {Primitive::sin, lane}},
                        {1, 2}};
  Workload work{.unit = "elements", .amount = size};
  const Operand real{work.variable({size, 2}, lane).address, lane, {size}, {2}};
  Operand imaginary = real;
  imaginary.address.offset += size_of(lane);
  work.call = MapCall{formula, {work.variable({size}, lane)}, {real, imaginary}};
  return work;
}

Workload transpose(std::int64_t rows, std::int64_t columns) {
  Workload work{.unit = "elements", .amount = rows * columns};
  Operand from = work.variable({columns, rows});
  from.strides = {1, columns};
  work.call = CopyCall{from, work.variable({columns, rows})};
  return work;
}

void measure(benchmark::State& state, Workload work) {
  const auto isa = static_cast<Isa>(state.range(0));
  Scratch scratch(0);
  const Step step = cpu_engines(isa, 1)->prepare(work.call, scratch);
  work.buffers.front() = Tensor(DType::u8, {scratch.end()});
  std::vector<std::byte*> pointers(work.buffers.size());
  std::ranges::transform(work.buffers, pointers.begin(), &Tensor::data);
  for ([[maybe_unused]] auto iteration : state) step({pointers.data()});
  state.SetLabel(to_string(isa));
  state.counters[work.unit] = {static_cast<double>(work.amount),
                               benchmark::Counter::kIsIterationInvariantRate};
}

void each_isa(benchmark::internal::Benchmark* family) {
  for (const Isa isa : supported_isas()) family->Arg(static_cast<int>(isa));
  family->Unit(benchmark::kMicrosecond);
}

using enum Primitive;

BENCHMARK_CAPTURE(measure, matmul_128x384x1536, matmul(128, 384, 1536))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, matmul_1x2048x1000, matmul(1, 2048, 1000))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, transposed_matmul_f32, transposed_matmul(384, 128, 1536, DType::f32))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, transposed_matmul_f64, transposed_matmul(384, 128, 1536, DType::f64))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, transposed_matmul_c128_narrow,
                  transposed_matmul(640, 100, 4, DType::c128))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, conv_7x7_stem, conv(224, 3, 64, 7, 2))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, conv_3x3, conv(28, 128, 128, 3, 1))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, conv_1x1, conv(14, 1024, 256, 1, 1))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, depthwise_3x3, conv(28, 192, 192, 3, 1, 192))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, max_pool_3x3, max_pool(112, 64))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, conv_3x3_input_gradient, input_gradient(conv(28, 128, 128, 3, 1)))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, conv_3x3_strided_input_gradient, input_gradient(conv(56, 64, 128, 3, 2)))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, conv_3x3_weights_gradient, weights_gradient(conv(28, 128, 128, 3, 1)))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, conv_7x7_stem_weights_gradient, weights_gradient(conv(224, 3, 64, 7, 2)))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, depthwise_3x3_weights_gradient,
                  weights_gradient(conv(28, 192, 192, 3, 1, 192)))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, max_pool_3x3_gradient, pool_gradient(max_pool(112, 64)))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, sum_rows, sum(1536, 128, 1))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, sum_columns, sum(1, 49, 2048))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, map_chain, chain(65536, {mul, add, abs, sub, max, mul, neg, add}))
    ->Apply(each_isa);
BENCHMARK_CAPTURE(measure, map_exp, chain(65536, {exp}))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, map_erf, chain(65536, {erf}))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, map_tanh, chain(65536, {tanh}))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, map_phasor_f32, phasor(32768, DType::f32))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, map_phasor_f64, phasor(32768, DType::f64))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, transpose_3x50176, transpose(3, 50176))->Apply(each_isa);
BENCHMARK_CAPTURE(measure, transpose_3136x64, transpose(3136, 64))->Apply(each_isa);

}  // namespace
}  // namespace tenon::detail

BENCHMARK_MAIN();
