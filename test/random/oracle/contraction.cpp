#include "contraction.hpp"

#include <algorithm>
#include <map>

#include "engine/operand.hpp"

namespace tenon::test {
namespace {

struct Factor {
  Ints labels;
  Bounds bounds;
};

using LabelSizes = std::map<std::int64_t, std::int64_t>;

Ints sizes_of(const Ints& labels, const LabelSizes& sizes) {
  Ints shape;
  for (const std::int64_t label : labels) shape.push_back(sizes.at(label));
  return shape;
}

/// The factor's element for each combination of values of these labels.
std::vector<std::int64_t> offsets_along(const Factor& factor, const Ints& labels,
                                        const LabelSizes& sizes) {
  const Ints& shape = factor.bounds.shape;
  const Ints dense = detail::dense_strides(shape);
  Ints strides = Ints::filled(labels.size(), 0);
  for (int i = 0; i < labels.size(); ++i) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (factor.labels[axis] == labels[i] && shape[axis] != 1) strides[i] += dense[axis];
    }
  }
  return offsets_of(sizes_of(labels, sizes), strides);
}

/// Those labels of the two factors that are, or are not, among `wanted`.
Ints labels_of(const Factor& a, const Factor& b, const Ints& wanted, bool are_wanted) {
  Ints labels;
  for (const Factor* factor : {&a, &b}) {
    for (const std::int64_t label : factor->labels) {
      if (wanted.contains(label) == are_wanted && !labels.contains(label)) labels.push_back(label);
    }
  }
  return labels;
}

std::vector<Sum> sums_of_pair(const Factor& a, const Factor& b, const Ints& output,
                              const LabelSizes& sizes) {
  const Ints summed = labels_of(a, b, output, false);
  const auto a_starts = offsets_along(a, output, sizes);
  const auto b_starts = offsets_along(b, output, sizes);
  const auto a_steps = offsets_along(a, summed, sizes);
  const auto b_steps = offsets_along(b, summed, sizes);
  const std::int64_t parts = detail::parts_of(a.bounds.dtype);
  std::vector sums(a_starts.size() * parts, Sum(a.bounds.lane()));
  for (std::size_t i = 0; i < a_starts.size(); ++i) {
    Sum* const sum = &sums[i * parts];
    for (std::size_t k = 0; k < a_steps.size(); ++k) {
      const Interval* x = &a.bounds.numbers[(a_starts[i] + a_steps[k]) * parts];
      const Interval* y = &b.bounds.numbers[(b_starts[i] + b_steps[k]) * parts];
      sum[0].add_product(x[0], y[0]);
      if (parts == 1) continue;
      sum[0].add_product(apply_exactly(Primitive::neg, x[1]), y[1]);
      sum[1].add_product(x[0], y[1]);
      sum[1].add_product(x[1], y[0]);
    }
  }
  return sums;
}

/// More than two factors are multiplied in pairs, and any order of the pairs is allowed.
Intervals in_any_order(const std::vector<Factor>& factors, const Ints& output,
                       const LabelSizes& sizes, KeptSums& kept) {
  if (factors.size() == 2) return kept.keep(sums_of_pair(factors[0], factors[1], output, sizes));
  Intervals all;
  for (int second = 1; second < std::ssize(factors); ++second) {
    for (int first = 0; first < second; ++first) {
      std::vector<Factor> rest = factors;
      rest.erase(rest.begin() + second);
      rest.erase(rest.begin() + first);
      Ints needed = output;
      for (const Factor& factor : rest) needed = needed + factor.labels;
      const Factor& a = factors[first];
      const Factor& b = factors[second];
      const Ints labels = labels_of(a, b, needed, true);
      rest.push_back({labels,
                      {a.bounds.dtype, sizes_of(labels, sizes),
                       totals_of(sums_of_pair(a, b, labels, sizes))}});
      const Intervals one = in_any_order(rest, output, sizes, kept);
      all.resize(one.size());
      std::ranges::transform(all, one, all.begin(), hull);
    }
  }
  return all;
}

}  // namespace

Intervals contraction_of(const std::vector<const Bounds*>& inputs, const AxisMap& axes,
                         KeptSums& kept) {
  std::vector<Factor> factors;
  LabelSizes sizes;
  for (const Bounds* input : inputs) {
    const Ints& labels = axes.inputs[factors.size()];
    factors.push_back({labels, *input});
    for (int axis = 0; axis < labels.size(); ++axis) {
      std::int64_t& size = sizes.try_emplace(labels[axis], 1).first->second;
      if (input->shape[axis] != 1) size = input->shape[axis];
    }
  }
  if (factors.size() == 1)
    factors.push_back({{}, Bounds::of(Tensor::full(inputs[0]->dtype, {}, 1))});
  return in_any_order(factors, axes.outputs[0], sizes, kept);
}

}  // namespace tenon::test
