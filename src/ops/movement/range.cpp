#include <tenon/ops/arithmetic.hpp>

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::ops {

void Range::infer(Inference& types) const {
  const double count = std::ceil((limit - start) / step);
  require(step != 0 && count < 0x1p62, "there is no end to steps of ", step, " from ", start,
          " to ", limit);
  // The attributes are doubles, so a larger integer may have been rounded on its way here.
  const double largest = count > 0
                             ? std::max({std::abs(start), std::abs(limit), std::abs(limit - start)})
                             : std::abs(start);
  require(largest < 0x1p53 || !is_integer(types.output_type(0).dtype.value_or(DType::f64)),
          "its integers must be less than 2^53; for larger ones, scale and shift a range from 0");
  types.refine_output(0, {static_cast<std::int64_t>(std::max(count, 0.0))});
}

void Range::lower(detail::Lowering& node) const {
  const detail::Operand counts =
      detail::constant_operand(detail::counting(node.limits(), node.output(0).shape));
  const detail::Traced count = detail::Traced::input(0, DType::i64).cast(DType::f64);
  node.map(start + count * step, {&counts, 1}, node.output(0));
}

}  // namespace tenon::ops
