#include <tenon/ops/arithmetic.hpp>

#include "op/lowering.hpp"
#include "ops/formula.hpp"

namespace tenon::ops {

void Range::infer(Inference& types) const {
  const double count = std::ceil((limit - start) / step);
  require(step != 0 && count < 0x1p62, "there is no end to steps of ", step, " from ", start,
          " to ", limit);
  // The attributes are doubles.
  constexpr double exact = 0x1p53;
  require(count <= 0 || !is_integer(types.output_type(0).dtype.value_or(DType::f64)) ||
              std::max(std::abs(start), std::abs(start + (count - 1) * step)) < exact,
          "its integers must be less than 2^53");
  types.refine_output(0, {static_cast<std::int64_t>(std::max(count, 0.0))});
}

void Range::lower(detail::Lowering& node) const {
  const detail::Operand counts =
      detail::constant_operand(detail::counting(node.limits(), node.output(0).shape));
  const detail::Traced count = detail::Traced::input(0, DType::i64).cast(DType::f64);
  node.map(start + count * step, {&counts, 1}, node.output(0));
}

}  // namespace tenon::ops
