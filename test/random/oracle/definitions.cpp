#include "definitions.hpp"

#include <numbers>

#include <tenon/op/workspace.hpp>
#include <tenon/ops/builtins.hpp>

#include "calls.hpp"
#include "contraction.hpp"
#include "ordering.hpp"

namespace tenon::test {
namespace {

/// Replaces each row of `x` by `transform(row)`. A row runs along `axis`, and with `flatten` along
/// all later axes too.
Bounds map_rows(const Bounds& x, const TensorType& type, std::int64_t axis, bool flatten,
                const std::function<Intervals(Intervals)>& transform) {
  Bounds y = Bounds::filled(type, {});
  if (y.numbers.empty()) return y;
  const int first = Shape(x.shape).axis(axis);
  const std::int64_t outer = detail::product(x.shape.slice(0, first));
  const std::int64_t inner =
      flatten ? 1 : detail::product(x.shape.slice(first + 1, x.shape.size()));
  const std::int64_t length = std::ssize(x.numbers) / (outer * inner);
  const std::int64_t new_length = std::ssize(y.numbers) / (outer * inner);
  for (std::int64_t i = 0; i < outer * inner; ++i) {
    const auto at = [&](std::int64_t j, std::int64_t size) {
      return (i / inner * size + j) * inner + i % inner;
    };
    Intervals row;
    for (std::int64_t j = 0; j < length; ++j) row.push_back(x.numbers[at(j, length)]);
    row = transform(std::move(row));
    for (std::int64_t j = 0; j < new_length; ++j) y.numbers[at(j, new_length)] = row[j];
  }
  return y;
}

Intervals softmax_of(Intervals row, DType lane, bool is_logarithm) {
  using enum Primitive;
  const Interval peak = extreme_of(row, max, lane);
  Intervals powers;
  for (Interval& x : row) {
    x = apply_exactly(min, apply(sub, lane, x, peak), Interval::of_real(0));
    powers.push_back(apply(exp, lane, x));
  }
  // The peak's own power is 1.
  const Interval total = apply_exactly(max, sum_of(powers, lane), Interval::of_real(1));
  for (std::size_t i = 0; i < row.size(); ++i) {
    row[i] = is_logarithm ? apply(sub, lane, row[i], apply(log, lane, total))
                          : apply(div, lane, powers[i], total);
  }
  return row;
}

template <class Arg>
Bounds position_of(const Arg& op, Extreme extreme, const Bounds& x, const TensorType& type) {
  require(!Shape(x.shape)[op.axis].is(0), "an empty axis has no extreme");
  return map_rows(x, type, op.axis, false, [&](Intervals row) {
    if (op.last) std::ranges::reverse(row);
    Interval position;
    for (const std::int64_t i : possible_winners(row, extreme)) {
      position = hull(position, Interval::of_integer(op.last ? std::ssize(row) - 1 - i : i));
    }
    return Intervals{position};
  });
}

template <class Total, class Scan>
Bounds scan_of(const Scan& op, void (Total::*take)(const Interval&), const Bounds& x) {
  return map_rows(x, {x.dtype, x.shape}, op.axis, false, [&](Intervals row) {
    if (op.reverse) std::ranges::reverse(row);
    Total running(x.lane());
    for (Interval& each : row) {
      const Interval before = running.total();
      (running.*take)(each);
      each = converted(op.exclusive ? before : running.total(), x.lane(), x.wide_type());
    }
    if (op.reverse) std::ranges::reverse(row);
    return row;
  });
}

/// The intervals of neighbours overlap, so they alone would let a sum of non-negative terms fall.
Bounds running_sum_of(const ops::CumSum& op, const Bounds& x) {
  Bounds y = scan_of(op, &Sum::add, x);
  if (!is_float(x.dtype) || !std::ranges::all_of(x.numbers, &Interval::is_non_negative)) return y;
  const int axis = Shape(x.shape).axis(op.axis);
  const std::int64_t step = detail::dense_strides(x.shape)[axis];
  for (std::int64_t i = 0; i < std::ssize(y.numbers); ++i) {
    if (i / step % x.shape[axis] == 0) continue;
    y.rises.push_back(op.reverse ? std::pair(i, i - step) : std::pair(i - step, i));
  }
  return y;
}

Bounds scattered_rows(const ops::ScatterRows& op, Bounds y, const Bounds& updates,
                      const Bounds& rows) {
  const std::map<ops::ScatterReduction, Primitive> primitives{
      {ops::ScatterReduction::add, Primitive::add},
      {ops::ScatterReduction::mul, Primitive::mul},
      {ops::ScatterReduction::min, Primitive::min},
      {ops::ScatterReduction::max, Primitive::max}};
  const std::int64_t length = y.shape[1];
  for (std::int64_t j = 0; j < rows.shape[0]; ++j) {
    const std::vector<std::int64_t> targets = positions_meant(rows.numbers[j], y.shape[0]);
    for (const std::int64_t target : targets) {
      for (std::int64_t i = 0; i < length; ++i) {
        Interval& old = y.numbers[target * length + i];
        Interval fresh = updates.numbers[j * length + i];
        if (op.reduction != ops::ScatterReduction::none) {
          fresh = apply(primitives.at(op.reduction), y.lane(), old, fresh);
        }
        old = targets.size() == 1 ? fresh : hull(old, fresh);
      }
    }
  }
  return {y.dtype, y.shape, y.numbers};
}

/// Each result is the sum that defines it, on the middles of the intervals. Its error is relative
/// to the whole line, since a fast transform mixes all of that into every step.
Bounds transform_of(const ops::AxisFFT& op, const Bounds& x, const TensorType& type) {
  Bounds y = Bounds::filled(type, Interval::anything(detail::real_type(type.element())));
  const int axis = Shape(x.shape).axis(op.axis);
  const std::int64_t inner = detail::dense_strides(x.shape)[axis];
  const std::int64_t points = (op.inverse ? y : x).shape[axis];
  const auto n = static_cast<double>(points);
  const bool divides = op.inverse == (op.norm == ops::FourierNorm::backward);
  const double factor = op.norm == ops::FourierNorm::ortho ? 1 / std::sqrt(n) : divides ? 1 / n : 1;
  const FloatFormat format = FloatFormat::of(x.lane());
  const std::int64_t x_parts = detail::parts_of(x.dtype);
  const std::int64_t y_parts = detail::parts_of(y.dtype);
  for (std::int64_t i = 0; i < detail::product(y.shape); ++i) {
    const std::int64_t k = i / inner % y.shape[axis];
    const std::int64_t first = i / inner / y.shape[axis] * x.shape[axis] * inner + i % inner;
    c128 sum = 0;
    double spread = 0;
    double size = 0;
    for (std::int64_t number = 0; number < x.shape[axis] * x_parts; ++number) {
      const auto [j, part] = std::div(number, x_parts);
      const Interval& term = x.numbers[(first + j * inner) * x_parts + part];
      const double copies = y_parts == 1 && 2 * j % points != 0 ? 2 : 1;
      const double turns = static_cast<double>(j * k % points) / (op.inverse ? n : -n);
      sum += (term.low + term.high) / 2 * std::polar(copies, 2 * std::numbers::pi * turns) *
             (part == 0 ? c128(1) : c128(0, 1));
      spread += copies * (term.high - term.low) / 2;
      size += term.has_non_finite() ? HUGE_VAL : copies * term.magnitude();
    }
    if (!(size * n < format.greatest / 16)) continue;
    const double rounding = (n + 16) * (size * format.epsilon + n * format.least_subnormal);
    for (std::int64_t part = 0; part < y_parts; ++part) {
      const double middle = part == 0 ? sum.real() : sum.imag();
      y.numbers[i * y_parts + part] = {factor * (middle - spread - rounding),
                                       factor * (middle + spread + rounding)};
    }
  }
  return y;
}

/// Whether a larger first input never gives a smaller first output, even after rounding.
bool is_monotonic(const Op& op) {
  return op.is<ops::RoiAlign>() || op.is<ops::RoiAlignGradient>() || op.is<ops::MaxRoiPool>();
}

std::vector<Bounds> run_on_ends(const Op& op, const std::vector<const Bounds*>& inputs,
                                std::vector<Bounds> outputs, double Interval::* end) {
  std::vector<Tensor> tensors;
  for (const Bounds* input : inputs)
    tensors.push_back(input != nullptr ? input->ends(end) : Tensor());
  for (const Bounds& output : outputs) tensors.emplace_back(output.wide_type(), output.shape);
  std::vector<detail::RawTensor> raw;
  for (const Tensor& each : tensors) {
    raw.push_back({each.data(), each ? &each.shape() : nullptr, each.dtype()});
  }
  Workspace workspace;
  op.record().compute(op.descriptor(), std::span(raw).first(inputs.size()),
                      std::span(raw).last(outputs.size()), workspace);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].numbers = Bounds::of(tensors[inputs.size() + i]).numbers;
  }
  return outputs;
}

}  // namespace

std::optional<Bounds> by_definition(const Op& op, const Ports& ports,
                                    const std::vector<const Bounds*>& inputs, KeptSums& kept) {
  using namespace ops;
  if (inputs.empty() || inputs[0] == nullptr || ports.output_count() != 1) return std::nullopt;
  const Bounds& x = *inputs[0];
  const TensorType& type = ports.output_type(0);
  if (op.is<MatMul>() || op.is<Einsum>()) {
    Bounds y{x.dtype, type.shape.sizes(),
             contraction_of(inputs, op.record().axis_map(op.descriptor(), ports), kept)};
    for (Interval& each : y.numbers) {
      if (is_integer(y.dtype)) each = converted(each, y.lane(), y.dtype);
    }
    return y;
  }
  const auto softmax = [&](const auto& own, bool is_logarithm) {
    return map_rows(x, type, own.axis, own.flatten,
                    [&](const Intervals& row) { return softmax_of(row, x.lane(), is_logarithm); });
  };
  if (const auto* own = op.as<Softmax>(); own != nullptr && !own->zero_nan) {
    return softmax(*own, false);
  }
  if (const auto* own = op.as<LogSoftmax>()) return softmax(*own, true);
  if (const auto* own = op.as<ArgMax>()) return position_of(*own, Extreme::greatest, x, type);
  if (const auto* own = op.as<ArgMin>()) return position_of(*own, Extreme::least, x, type);
  if (const auto* own = op.as<AxisFFT>()) return transform_of(*own, x, type);
  if (const auto* own = op.as<CumSum>()) return running_sum_of(*own, x);
  if (const auto* own = op.as<CumProd>()) return scan_of(*own, &Product::multiply, x);
  if (const auto* own = op.as<ScatterRows>())
    return scattered_rows(*own, x, *inputs[1], *inputs[2]);
  if (const auto* own = op.as<ArgSort>()) {
    const Extreme first = own->descending ? Extreme::greatest : Extreme::least;
    return map_rows(x, type, -1, false,
                    [&](const Intervals& row) { return sorted_positions(row, first); });
  }
  return std::nullopt;
}

std::vector<Bounds> by_own_kernel(const Op& op, const Ports& ports,
                                  const std::vector<const Bounds*>& inputs) {
  std::vector<Bounds> outputs;
  for (int i = 0; i < ports.output_count(); ++i) {
    const TensorType& type = ports.output_type(i);
    outputs.push_back(Bounds::filled(type, Interval::anything(type.element())));
  }
  const auto is_exact = [](const Bounds* x) { return x == nullptr || x->is_exact(); };
  if (std::ranges::all_of(inputs, is_exact))
    return run_on_ends(op, inputs, outputs, &Interval::low);

  const auto has_two_ends = [](const Interval& x) { return x.is_exact() || !x.has_non_finite(); };
  if (is_monotonic(op) && std::ranges::all_of(inputs[0]->numbers, has_two_ends) &&
      std::all_of(inputs.begin() + 1, inputs.end(), is_exact)) {
    const Intervals low = run_on_ends(op, inputs, outputs, &Interval::low)[0].numbers;
    const Intervals high = run_on_ends(op, inputs, outputs, &Interval::high)[0].numbers;
    std::ranges::transform(low, high, outputs[0].numbers.begin(), hull);
  }
  return outputs;
}

}  // namespace tenon::test
