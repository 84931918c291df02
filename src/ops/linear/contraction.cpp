/// Lowers a contraction to maps, reductions and matrix products on views of its operands.

#include "ops/linear/contraction.hpp"

#include <algorithm>

namespace tenon::detail {
namespace {

/// A view with one axis for each of its labels, and none of size 1.
struct Factor {
  Operand view;
  Ints labels;
};

Factor factor_of(const Operand& operand, const Ints& labels) {
  Factor factor{{operand.address, operand.dtype}, {}};
  for (int axis = 0; axis < labels.size(); ++axis) {
    if (operand.shape[axis] == 1) continue;
    if (const int earlier = factor.labels.find(labels[axis]); earlier >= 0) {
      factor.view.strides[earlier] += operand.strides[axis];
      continue;
    }
    factor.labels.push_back(labels[axis]);
    factor.view.shape.push_back(operand.shape[axis]);
    factor.view.strides.push_back(operand.strides[axis]);
  }
  return factor;
}

Ints select(const Ints& labels, const auto& keeps) {
  Ints kept;
  for (const std::int64_t label : labels) {
    if (keeps(label)) kept.push_back(label);
  }
  return kept;
}
Ints shared(const Ints& labels, const Ints& others) {
  return select(labels, [&](std::int64_t label) { return others.contains(label); });
}
Ints without(const Ints& labels, const Ints& others) {
  return select(labels, [&](std::int64_t label) { return !others.contains(label); });
}

/// The last labels, as far back as they are among `allowed`.
Ints trailing(const Ints& labels, const Ints& allowed) {
  int first = labels.size();
  while (first > 0 && allowed.contains(labels[first - 1])) --first;
  return labels.slice(first, labels.size());
}

/// One way to see a contraction as `y[batch, rows, columns] = a[batch, rows, depth] b[batch, depth,
/// columns]`.
struct Arrangement {
  const Factor* a;
  const Factor* b;
  Ints batch;
  Ints rows;
  Ints depth;
  Ints columns;

  Ints output() const { return batch + rows + columns; }
  friend bool operator==(const Arrangement&, const Arrangement&) = default;
};

class Contraction {
 public:
  Contraction(const Subscripts& subscripts, Lowering& node)
      : node_(node),
        dtype_(compute_type(node.output(0).dtype)),
        matrix_type_(node.input_count() == 2 ? node.product_type(node.output(0).dtype) : dtype_),
        output_(factor_of(node.output(0), subscripts.output)) {
    factors_.reserve(node.input_count());
    for (int i = 0; i < node.input_count(); ++i) {
      const Factor& factor = factors_.emplace_back(factor_of(node.input(i), subscripts.inputs[i]));
      for (int axis = 0; axis < factor.labels.size(); ++axis) {
        sizes_.emplace_back(factor.labels[axis], factor.view.shape[axis]);
      }
    }
  }

  void lower() {
    if (factors_.size() == 1) return sum(factors_[0], output_);
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      const Ints needed = needed_labels(i, i);
      if (needed == factors_[i].labels) continue;
      const Factor summed = temporary(needed);
      sum(factors_[i], summed);
      factors_[i] = summed;
    }
    while (factors_.size() > 2) join_cheapest_pair();
    multiply(factors_[0], factors_[1], output_);
  }

 private:
  std::int64_t size(std::int64_t label) const {
    return std::ranges::find(sizes_, label, &std::pair<std::int64_t, std::int64_t>::first)->second;
  }
  Ints shape(const Ints& labels) const {
    Ints sizes;
    for (const std::int64_t label : labels) sizes.push_back(size(label));
    return sizes;
  }
  std::int64_t size(const Ints& labels) const {
    std::int64_t count = 1;
    for (const std::int64_t label : labels) count = checked_multiply(count, size(label));
    return count;
  }
  Factor temporary(const Ints& labels) { return {node_.temporary(dtype_, shape(labels)), labels}; }

  /// With these axes. It is broadcast along those that it lacks, and at position 0 of its others.
  Operand view(const Factor& factor, const Ints& labels) const {
    Ints strides;
    for (const std::int64_t label : labels) {
      const int axis = factor.labels.find(label);
      strides.push_back(axis < 0 ? 0 : factor.view.strides[axis]);
    }
    return {factor.view.address, factor.view.dtype, shape(labels), strides};
  }

  /// The labels of factors `i` and `j` that the output or another factor has too.
  Ints needed_labels(std::size_t i, std::size_t j) const {
    const Ints& first = factors_[i].labels;
    return select(first + without(factors_[j].labels, first), [&](std::int64_t label) {
      bool is_needed = output_.labels.contains(label);
      for (std::size_t other = 0; other < factors_.size(); ++other) {
        is_needed |= other != i && other != j && factors_[other].labels.contains(label);
      }
      return is_needed;
    });
  }

  void join_cheapest_pair() {
    std::pair<std::size_t, std::size_t> best{0, 1};
    for (std::size_t j = 2; j < factors_.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i) {
        if (size(needed_labels(i, j)) < size(needed_labels(best.first, best.second))) best = {i, j};
      }
    }
    const Factor joined = temporary(needed_labels(best.first, best.second));
    multiply(factors_[best.first], factors_[best.second], joined);
    factors_[best.first] = joined;
    factors_.erase(factors_.begin() + static_cast<std::ptrdiff_t>(best.second));
  }

  void sum(const Factor& x, const Factor& y) {
    const Ints summed = without(x.labels, y.labels);
    if (summed.empty()) return node_.copy(view(x, y.labels), y.view);
    const Ints outer = x.labels.slice(0, x.labels.find(summed[0]));
    const Ints inner = without(x.labels, outer + summed);
    const Operand rows = grouped(node_.staged(view(x, outer + summed + inner)), outer.size(),
                                 outer.size() + summed.size());
    node_.write_staged(view(y, outer + inner), [&](const Operand& dense) {
      node_.emit(
          ReduceCall{ReduceCall::Kind::sum, rows, reshaped(dense, {size(outer), size(inner)})});
    });
  }

  /// Every label is in at least two of the three.
  void multiply(const Factor& a, const Factor& b, const Factor& y) {
    const Ints depth = without(a.labels, y.labels);
    const std::int64_t matrix = size(without(y.labels, shared(a.labels, b.labels)));
    const bool is_tiny = size(depth) <= 4 && matrix <= 16 && size(y.labels) > matrix;
    if (depth.empty() || is_tiny) return multiply_unrolled(a, b, depth, y);
    if (matrix > 1) return multiply_matrices(arrange(a, b, y), y);
    const Factor products = temporary(a.labels);
    multiply_unrolled(a, b, {}, products);
    sum(products, y);
  }

  /// One map, with two inputs for each position along `depth`.
  void multiply_unrolled(const Factor& a, const Factor& b, const Ints& depth, const Factor& y) {
    RecycledVector<Operand> inputs;
    const auto element = [&](const Factor& factor, std::int64_t position) {
      Operand along = view(factor, depth);
      for (int axis = depth.size() - 1; axis >= 0; --axis) {
        const std::int64_t extent = along.shape[axis];
        along = sliced(along, axis, position % extent, 1);
        position /= extent;
      }
      inputs.push_back(view(factor, y.labels));
      inputs.back().address = along.address;
      return Traced::input(static_cast<int>(inputs.size()) - 1, factor.view.dtype);
    };
    Traced total;
    for (std::int64_t position = 0; position < size(depth); ++position) {
      const Traced left = element(a, position);
      const Traced term = left * element(b, position);
      total = position == 0 ? term : total + term;
    }
    node_.map(total, inputs, y.view);
  }

  /// Tries both factors on the left, the order of the depth that either has, and the orders of rows
  /// and columns that the output and the factors have.
  Arrangement arrange(const Factor& first, const Factor& second, const Factor& y) const {
    RecycledVector<Arrangement> options;
    options.reserve(8);
    // For a plain product most are the same, and costing them again would be much of its lowering.
    const auto add = [&](const Arrangement& option) {
      if (std::ranges::count(options, option) == 0) options.push_back(option);
    };
    for (const auto& [a, b] : {std::pair(&first, &second), std::pair(&second, &first)}) {
      const Ints rows = without(a->labels, b->labels);
      const Ints columns = without(b->labels, a->labels);
      const Ints last_columns = trailing(y.labels, columns);
      const Ints last_rows = trailing(without(y.labels, last_columns), rows);
      for (const Ints& depth : {without(a->labels, y.labels), without(b->labels, y.labels)}) {
        add({a, b, without(y.labels, last_rows + last_columns), last_rows, depth, last_columns});
        add({a, b, without(y.labels, rows + columns), rows, depth, columns});
      }
    }
    return std::ranges::min(options, {}, [&](const Arrangement& each) { return cost(each, y); });
  }

  /// Roughly in cycles, for an engine that repacks its right side and has vectors along the
  /// columns.
  double cost(const Arrangement& option, const Factor& y) const {
    constexpr double per_product = 200;
    constexpr double per_multiplication = 1.0 / 32;
    constexpr double per_copy = 2;
    const auto& [a, b, batch, rows, depth, columns] = option;
    const auto count = [&](const Ints& labels) { return static_cast<double>(size(labels)); };
    const auto width = static_cast<double>(round_up(size(columns), 64 / size_of(dtype_)));

    double total =
        count(batch) * (per_product + count(rows) * count(depth) * width * per_multiplication);
    if (!b->view.address.constant) total += count(shared(batch, b->labels) + depth) * width;
    if (!is_matrix(*a, rows, depth)) total += count(a->labels) * per_copy;
    if (!is_matrix(*b, depth, columns)) total += count(b->labels) * per_copy;
    if (option.output() != y.labels) total += count(y.labels) * per_copy;
    return total;
  }

  /// Whether `view` would be.
  bool is_dense(const Factor& x, const Ints& labels) const {
    std::int64_t stride = 1;
    for (int i = labels.size() - 1; i >= 0; stride *= size(labels[i--])) {
      const int axis = x.labels.find(labels[i]);
      if (axis < 0 || x.view.strides[axis] != stride) return false;
    }
    return true;
  }

  bool is_matrix(const Factor& x, const Ints& rows, const Ints& columns) const {
    return x.view.dtype == matrix_type_ &&
           (is_dense(x, rows + columns) || is_dense(x, columns + rows));
  }

  /// As MatMulCall wants it, copied if need be.
  Operand matrices(Factor x, const Ints& batch, const Ints& rows, const Ints& columns) {
    if (!is_matrix(x, rows, columns)) {
      const Ints labels = shared(batch, x.labels) + rows + columns;
      x = {node_.staged(view(x, labels), matrix_type_), labels};
    }
    Operand result = view(x, batch);
    const bool is_transposed = !is_dense(x, rows + columns);
    result.shape = result.shape + Ints{size(rows), size(columns)};
    result.strides =
        result.strides + (is_transposed ? Ints{1, size(rows)} : Ints{size(columns), 1});
    return result;
  }

  void multiply_matrices(const Arrangement& chosen, const Factor& y) {
    const Operand a = matrices(*chosen.a, chosen.batch, chosen.rows, chosen.depth);
    const Operand b = matrices(*chosen.b, chosen.batch, chosen.depth, chosen.columns);
    const Ints products = shape(chosen.batch) + Ints{size(chosen.rows), size(chosen.columns)};
    node_.write_staged(view(y, chosen.output()), matrix_type_, [&](const Operand& dense) {
      node_.emit(MatMulCall{a, b, reshaped(dense, products)});
    });
  }

  Lowering& node_;
  DType dtype_;
  /// That of a MatMulCall. It is `dtype_` if one product feeds another, so that nothing is rounded.
  DType matrix_type_;
  Factor output_;
  RecycledVector<Factor> factors_;
  /// Each label with its size.
  RecycledVector<std::pair<std::int64_t, std::int64_t>> sizes_;
};

}  // namespace

void lower_contraction(const Subscripts& subscripts, Lowering& node) {
  const auto is_empty = [](const Operand& input) { return input.size() == 0; };
  if (std::ranges::any_of(node.inputs(), is_empty)) return node.map(0, {}, node.output(0));
  Contraction(subscripts, node).lower();
}

}  // namespace tenon::detail
