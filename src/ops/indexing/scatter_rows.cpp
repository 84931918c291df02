#include <algorithm>

#include <tenon/ops/indexing.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "portable/copy.hpp"

namespace tenon::ops {
namespace {

using detail::formula;
using detail::Primitive;
using detail::RawTensor;
using detail::Traced;

template <class T>
void scatter(ScatterReduction reduction, std::span<const RawTensor> inputs, T* y) {
  const std::int64_t size = (*inputs[0].shape)[0];
  const std::int64_t length = (*inputs[0].shape)[1];
  std::copy_n(static_cast<const T*>(inputs[0].data), size * length, y);

  const auto* update = static_cast<const T*>(inputs[1].data);
  const std::span rows(static_cast<const std::int64_t*>(inputs[2].data), (*inputs[2].shape)[0]);
  for (const std::int64_t number : rows) {
    T* row = y + detail::kernels::resolve_index(number, size) * length;
    if (reduction == ScatterReduction::none) {
      std::copy_n(update, length, row);
    } else {
      constexpr std::array primitives{Primitive::add, Primitive::mul, Primitive::min,
                                      Primitive::max};
      const Primitive combine = primitives.at(static_cast<int>(reduction) - 1);
      std::transform(row, row + length, update, row,
                     [&](T a, T b) { return detail::evaluate<T>(combine, a, b); });
    }
    update += length;
  }
}

}  // namespace

void ScatterRows::compute_raw(const void* descriptor, std::span<const RawTensor> inputs,
                              std::span<const RawTensor> outputs) {
  const auto run = [&]<class T>(T /*zero*/) {
    scatter(detail::self<ScatterRows>(descriptor).reduction, inputs,
            static_cast<T*>(outputs[0].data));
  };
  switch (outputs[0].dtype) {
    case DType::i64: return run(std::int64_t{});
    case DType::u64: return run(std::uint64_t{});
    case DType::f32: return run(0.0F);
    default: return run(0.0);
  }
}

std::vector<AnyValue> ScatterRows::gradient(const Backward& node) const {
  Graph& g = node.graph();
  const AnyValue x = node.input(0);
  const AnyValue updates = node.input(1);
  const AnyValue rows = node.input(2);
  const AnyValue dy = node.gradient();
  const std::int64_t size = x.shape()[0].size();
  const auto at_rows = [&](const AnyValue& table) -> AnyValue {
    return g.add(Gather{}, table, rows);
  };
  const auto totals = [&](const AnyValue& each) { return detail::ungather(each, rows, 0, size); };
  const auto equal = [](Traced a, Traced b) { return a == b; };

  if (size == 0) return {dy, {}, {}};
  if (reduction == ScatterReduction::add) return {dy, at_rows(dy), {}};
  if (reduction == ScatterReduction::none) {
    const AnyValue turns = detail::counting(g, {rows.shape()[0].size(), 1});
    const AnyValue last = g.add(*this, detail::full(g, {DType::i64, {size, 1}}, -1), turns, rows);
    const auto if_last = [](Traced d, Traced a, Traced b) { return math::where(a == b, d, 0); };
    return {formula([](Traced d, Traced turn) { return math::where(turn < 0, d, 0); }, dy, last),
            formula(if_last, at_rows(dy), at_rows(last), turns),
            {}};
  }
  if (reduction == ScatterReduction::mul) {
    // The product of the other factors, without dividing by a zero.
    const AnyValue is_zero = formula([](Traced u) { return u == 0; }, updates);
    const AnyValue factors = formula(std::plus{}, updates, is_zero);
    const AnyValue product = g.add(*this, formula(std::multiplies{}, x, dy), factors, rows);
    const auto others = [](Traced all, Traced factor, Traced zeros, Traced own) {
      return math::where(zeros == own, all / factor, 0);
    };
    return {g.add(*this, dy, updates, rows),
            formula(others, at_rows(product), factors, at_rows(totals(is_zero)), is_zero),
            {}};
  }
  // Equal extremes share the gradient.
  const AnyValue x_wins = formula(equal, x, node.output());
  const AnyValue update_wins = formula(equal, updates, at_rows(node.output()));
  const AnyValue share =
      formula([](Traced d, Traced a, Traced b) { return d / math::max(a + b, 1); }, dy, x_wins,
              totals(update_wins));
  return {formula(std::multiplies{}, share, x_wins),
          formula(std::multiplies{}, at_rows(share), update_wins),
          {}};
}

}  // namespace tenon::ops
