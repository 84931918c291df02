#include "oracle.hpp"

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/compile.hpp>

#include "kit/typing.hpp"

namespace tenon::test {
namespace {

using detail::kit::rounding_of;

constexpr int few_runs = 40;
/// Where many values tie for a maximum, a few runs do not let each of them win.
constexpr int many_runs = 2000;
constexpr double gelu_error = 2.5e-7;

/// The elements, with a complex one as two.
std::vector<double> numbers_of(const Tensor& tensor) {
  const Ints shape{tensor.size() * (is_complex(tensor.dtype()) ? 2 : 1)};
  return Tensor::borrow(detail::real_type(tensor.dtype()), shape, tensor.data())
      .to_vector<double>();
}

double largest_finite(const std::vector<double>& numbers) {
  double largest = 0;
  for (const double each : numbers) {
    if (std::isfinite(each)) largest = std::max(largest, std::abs(each));
  }
  return largest;
}

struct Jitter {
  static constexpr auto sig = signature({.name = "Jitter",
                                         .types = {"T: any"},
                                         .inputs = {"x: T[...]", "seed: u64[]"},
                                         .outputs = {"y: T[...]"}});
  std::int64_t node = 0;
  /// GELU's error is bounded absolutely, however small its value.
  bool is_gelu = false;
  /// Terms that nearly cancel may do so exactly in another order, which noise would never find.
  bool is_sum = false;
  static constexpr auto attrs =
      fields(field("node", &Jitter::node), field("is_gelu", &Jitter::is_gelu),
             field("is_sum", &Jitter::is_sum));

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs) {
    const auto [data, shape, dtype] = inputs[0];
    std::vector<double> numbers = numbers_of(Tensor::borrow(dtype, *shape, data));
    const Ints count{std::ssize(numbers)};
    const std::uint64_t seed = *static_cast<const std::uint64_t*>(inputs[1].data);
    const auto [own, is_gelu, is_sum] = *static_cast<const Jitter*>(self);
    // The error of a sum goes with its terms, and that of a function with its value.
    const double largest = seed % 2 == 0 ? largest_finite(numbers) : 0;
    const double least = is_gelu && dtype == DType::f32 ? gelu_error / rounding_of(dtype) : 0;
    const Tensor noise =
        Tensor::random(DType::f64, count, seed * 1000 + own, rounding_of(dtype) / 2);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (!std::isfinite(numbers[i])) continue;
      const bool cancels =
          is_sum && seed % 4 == 0 && std::abs(numbers[i]) < rounding_of(dtype) * largest;
      numbers[i] +=
          cancels ? -numbers[i]
                  : noise.values<double>()[i] * std::max({least, largest, std::abs(numbers[i])});
    }
    const Tensor result = Tensor::of(count, numbers).cast(detail::real_type(dtype));
    std::copy_n(result.data(), result.byte_size(), static_cast<std::byte*>(outputs[0].data));
  }
};

Program plain_program(const Graph& graph) {
  static const CompileOptions plainly{cpu({1, Isa::portable}), false};
  return compile(graph, plainly);
}

bool is_sum(const Op& op) {
  return op.is<ops::AveragePool>() || op.is<ops::Conv>() || op.is<ops::MatMul>() ||
         op.is<ops::ReduceMean>() || op.is<ops::ReduceSum>();
}

/// With a seed as its last input.
Graph jittered(Graph graph) {
  const NodeId seed = graph.input<std::uint64_t>("seed", {}).entry().node;
  return rebuild(graph, [&](Graph& target, NodeId id, std::vector<AnyValue> inputs) {
    const auto jitter = [&](AnyValue& value) {
      if (!value || !detail::kit::is_continuous(value.dtype())) return;
      const Op op = value.node().op;
      value = target.add(Jitter{target.size(), op.is<ops::Gelu>(), is_sum(op)}, value,
                         target.value({*target.find_leaf(graph[seed].name)}));
    };
    for (AnyValue& input : inputs) {
      if (input && input.node().op.is<Input>()) jitter(input);
    }
    std::vector<AnyValue> outputs = target.values(target.copy_node(graph[id], inputs));
    if (!graph[id].is_leaf()) std::ranges::for_each(outputs, jitter);
    return outputs;
  });
}

/// Of the values that `watched` names at each node.
bool are_finite(const Case& subject, std::vector<AnyValue> (*watched)(Graph&, NodeId)) {
  Graph open = prune(subject.graph);
  const std::int64_t own = std::ssize(open.outputs());
  for (NodeId id = 0; id < open.size(); ++id) {
    for (const AnyValue& value : watched(open, id)) open.output("", value);
  }
  const Tensors all = Context(plain_program(open)).run(subject.inputs);
  return detail::kit::all_finite({all.begin() + own, all.end()});
}

}  // namespace

void Oracle::Range::include(double value) {
  has_nan = has_nan || std::isnan(value);
  low = std::fmin(low, value);
  high = std::fmax(high, value);
}

bool Oracle::Range::admits(double value, double margin) const {
  if (std::isnan(value)) return has_nan;
  return value == low || value == high || (value >= low - margin && value <= high + margin);
}

Oracle::Oracle(const Case& subject)
    : case_(subject), expected_(Context(plain_program(subject.graph)).run(subject.inputs)) {
  for (NodeId id = 0; id < subject.graph.size(); ++id) {
    for (const TensorType& type : subject.graph[id].outputs) {
      if (type.dtype) tolerance_ = std::max(tolerance_, 2 * rounding_of(*type.dtype));
    }
  }
}

Oracle::Ranges Oracle::find_ranges(std::uint64_t runs) const {
  Ranges ranges;
  for (const Tensor& output : expected_) ranges.emplace_back(numbers_of(output).size());
  const auto include = [&](const Tensors& outputs) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::vector<double> numbers = numbers_of(outputs[i]);
      for (std::size_t j = 0; j < numbers.size(); ++j) ranges[i][j].include(numbers[j]);
    }
  };
  include(expected_);
  const Program program = plain_program(jittered(case_.graph));
  Tensors inputs = case_.inputs;
  inputs.emplace_back();
  for (std::uint64_t seed = 0; seed < runs; ++seed) {
    inputs.back() = Tensor::scalar(seed);
    include(Context(program).run(inputs));
  }
  return ranges;
}

void Oracle::check(const Tensors& actual) {
  require(actual.size() == expected_.size(), "there are ", actual.size(), " outputs");
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const TensorType type = expected_[i].type();
    require(actual[i].type() == type, "output ", i, " is ", actual[i].type(), ", not ", type);
    if (actual[i] == expected_[i]) continue;
    const std::vector<double> got = numbers_of(actual[i]);
    const std::vector<double> wanted = numbers_of(expected_[i]);
    const double margin =
        detail::kit::is_continuous(type.element()) ? tolerance_ * largest_finite(wanted) : 0;
    for (std::size_t j = 0; j < got.size(); ++j) {
      Range near;
      near.include(wanted[j]);
      if (near.admits(got[j], margin)) continue;
      if (ranges_.empty()) ranges_ = find_ranges(few_runs);
      // A few runs do not find the ends.
      if (ranges_[i][j].admits(got[j], margin + ranges_[i][j].width())) continue;
      if (full_ranges_.empty()) full_ranges_ = find_ranges(many_runs);
      const Range& range = full_ranges_[i][j];
      require(range.admits(got[j], margin), "number ", j, " of output ", i, " is ", got[j],
              ", not ", wanted[j], " (with jitter, ", range.low, " to ", range.high, ")");
    }
  }
}

bool Oracle::is_well_conditioned() const {
  const Ranges ranges = find_ranges(few_runs);
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    const double margin = 50 * rounding_of(DType::f32) * largest_finite(numbers_of(expected_[i]));
    const auto is_narrow = [&](const Range& r) { return !r.has_nan && r.high - r.low <= margin; };
    if (!std::ranges::all_of(ranges[i], is_narrow)) return false;
  }
  return true;
}

bool Oracle::stays_finite() const {
  return are_finite(case_, [](Graph& graph, NodeId id) { return graph.values(id); });
}

bool Oracle::has_finite_filters() const {
  return are_finite(case_, [](Graph& graph, NodeId id) {
    const Op& op = graph[id].op;
    const bool filters =
        op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || op.is<ops::ConvWeightsGradient>();
    return filters ? std::vector{graph.value(graph[id].inputs[1])} : std::vector<AnyValue>();
  });
}

}  // namespace tenon::test
