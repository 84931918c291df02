#include <chrono>
#include <cmath>
#include <cstdio>

#include <tenon/kit/benchmark.hpp>
#include <tenon/op/parse_signature.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/structural.hpp>

#include "kit/flops.hpp"
#include "kit/samples.hpp"

namespace tenon {
namespace detail::kit {
namespace {

/// Returns shapes for which the largest port has about a million elements.
Sample default_sample(const Op& op) {
  int most = 1;
  const auto note = [&](const Port& port) {
    const DeclaredShape shape = parse_shape(port.dims);
    const auto is_named = [](const DeclaredShape::Axis& axis) { return !axis.name.empty(); };
    most = std::max(most, static_cast<int>(std::ranges::count_if(shape.axes, is_named)) +
                              (shape.has_ellipsis ? 2 : 0));
  };
  std::ranges::for_each(op.sig().inputs, note);
  std::ranges::for_each(op.sig().outputs, note);
  return uniform_sample(op, std::llround(std::exp2(20.0 / most)), {1024, 1024});
}

Typing typing_for(const Op& op, const Sample& sample, DType wanted) {
  std::vector<Typing> typings = Typing::all(op.sig());
  std::erase_if(typings, [&](const Typing& typing) { return !typing.suits(sample); });
  require(!typings.empty(), op.name(), " does not take the types of these inputs");
  return std::ranges::max(typings, {}, [&](const Typing& typing) { return typing.count(wanted); });
}

/// A program that is ready to be timed, and its times so far.
class TimedProgram {
 public:
  TimedProgram(const Graph& graph, Tensors inputs, const Backend& backend)
      : context_(compile(graph, {backend})),
        inputs_(std::move(inputs)),
        outputs_(context_.run(inputs_)) {}
  TimedProgram(const Invocation& invocation, const Backend& backend)
      : TimedProgram(invocation.graph(), invocation.inputs, backend) {}

  const Tensors& outputs() const { return outputs_; }

  void take_turn(double seconds) {
    using Clock = std::chrono::steady_clock;
    // An untimed run brings the tensors back into the cache.
    context_.run(inputs_, outputs_);
    for (double spent = 0; spent < seconds || times_.empty(); spent += times_.back()) {
      const auto start = Clock::now();
      context_.run(inputs_, outputs_);
      times_.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  }

  double median() {
    const auto middle = times_.begin() + std::ssize(times_) / 2;
    std::ranges::nth_element(times_, middle);
    return *middle;
  }

 private:
  Context context_;
  Tensors inputs_;
  Tensors outputs_;
  std::vector<double> times_;
};

double bytes_moved(const Invocation& invocation, const Tensors& outputs) {
  std::int64_t bytes = 0;
  for (int i = 0; i < std::ssize(invocation.inputs); ++i) {
    if (invocation.op.sig().input(i).access != Port::Access::unread)
      bytes += invocation.inputs[i].byte_size();
  }
  for (const Tensor& output : outputs) bytes += output.byte_size();
  return static_cast<double>(bytes);
}

/// Picks random inputs that give finite outputs. Outside its domain, an operator would be timed on
/// its slow path for NaN.
Invocation invocation_in_domain(const Op& op, const BenchmarkOptions& options) {
  const Sample sample = options.inputs.empty() ? default_sample(op) : options.inputs;
  require(op.sig().accepts_input_count(static_cast<int>(sample.size())), "there are ",
          sample.size(), " inputs for ", op.sig());
  const Typing typing = typing_for(op, sample, options.dtype);
  for (const Distribution distribution : {Distribution::normal, Distribution::positive}) {
    Invocation invocation = make_invocation(op, options.registry, typing, sample, distribution);
    if (all_finite(run(invocation.graph(), invocation.inputs, {options.backend})))
      return invocation;
  }
  return make_invocation(op, options.registry, typing, sample, Distribution::fractions);
}

BenchmarkResult measure(const Op& op, const BenchmarkOptions& options) {
  const Invocation invocation = invocation_in_domain(op, options);
  const Graph graph = invocation.graph([&](AnyValue input, int i) {
    return i < options.first_constant.value_or(i + 1)
               ? input
               : input.graph().constant(invocation.inputs[i]);
  });
  TimedProgram subject(graph, invocation.inputs, options.backend);
  const double bytes = bytes_moved(invocation, subject.outputs());

  const Tensor half(DType::f32, {std::max<std::int64_t>(std::llround(bytes / 8), 1)});
  TimedProgram copy({ops::Identity{}, {}, {half}}, options.backend);
  constexpr std::int64_t side = 384;
  const Tensor matrix = Tensor::random(DType::f32, {side, side}, 0);
  const Invocation squared{ops::MatMul{}, {}, {matrix, matrix}};
  const auto packed = [&](AnyValue input, int i) {
    return i == 0 ? input : input.graph().constant(matrix);
  };
  TimedProgram product(squared.graph(packed), squared.inputs, options.backend);

  // The three take turns, so that they meet the same load on the machine.
  constexpr int turns = 5;
  for (int turn = 0; turn < turns; ++turn) {
    subject.take_turn(0.6 * options.seconds / turns);
    copy.take_turn(0.2 * options.seconds / turns);
    product.take_turn(0.2 * options.seconds / turns);
  }
  return {.name = concat(op.name(), invocation),
          .backend = to_string(options.backend),
          .seconds = subject.median(),
          .bytes = bytes,
          .flops = options.flops ? *options.flops : count_flops(graph, invocation.inputs),
          .peak_bytes_per_second = 2 * static_cast<double>(half.byte_size()) / copy.median(),
          .peak_flops_per_second = 2.0 * side * side * side / product.median()};
}

}  // namespace
}  // namespace detail::kit

BenchmarkResult benchmark_operator(const Op& op, const BenchmarkOptions& options) {
  return detail::kit::measure(op, options);
}

std::string to_string(const BenchmarkResult& result) {
  std::array<char, 16> operations{'?'};
  if (result.flops > 0) {
    std::snprintf(operations.data(), operations.size(), "%.3g",
                  result.flops / result.seconds / 1e9);
  }
  std::array<char, 128> figures{};
  std::snprintf(figures.data(), figures.size(), "%9.3f ms %7.3g of %5.1f GB/s %7s of %5.1f GFLOP/s",
                result.seconds * 1e3, result.bytes / result.seconds / 1e9,
                result.peak_bytes_per_second / 1e9, operations.data(),
                result.peak_flops_per_second / 1e9);
  return detail::concat(figures.data(), "  ", result.name, " on ", result.backend);
}

}  // namespace tenon
