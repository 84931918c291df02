/// The operators whose weights are quantised in blocks, as plain operators.

#include <bit>

#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/quantisation.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon::ops {
namespace {

void check_bits(std::int64_t bits) {
  require(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, got ", bits);
}

/// The first `count` of the codes that are packed along the last axis.
AnyValue unpacked(const AnyValue& bytes, std::int64_t bits, std::int64_t count) {
  Graph& g = bytes.graph();
  const auto byte_of = [&](auto position) { return position / (8 / bits); };
  const auto divisor_of = [&](auto position) {
    return math::where(position % (8 / bits) % 2 == 1, 1 << bits, 1) *
           math::where(position % (8 / bits) >= 2, 16, 1);
  };
  const AnyValue positions = detail::counting(g, {count});
  if (bits == 8) return g.add(Gather{-1}, bytes, positions);
  const auto code_of = [&](auto byte, auto divisor) { return byte / divisor % (1 << bits); };
  return formula(code_of, g.add(Gather{-1}, bytes, formula(byte_of, positions)),
                 cast(formula(divisor_of, positions), DType::u8));
}

/// In f32. Without zero points, all are `usual_zero`.
AnyValue dequantised(const AnyValue& codes, const AnyValue& scales, const AnyValue& zeros,
                     int usual_zero) {
  const auto around_usual = [&](auto scale, auto code) { return (code - usual_zero) * scale; };
  const auto around_own = [](auto scale, auto code, auto zero) { return (code - zero) * scale; };
  const AnyValue wide = detail::widened(scales);
  return zeros ? formula(around_own, wide, cast(codes, DType::f32), cast(zeros, DType::f32))
               : formula(around_usual, wide, cast(codes, DType::f32));
}

AnyValue blocks_along(Graph& g, std::int64_t length, std::int64_t block_size) {
  return formula([&](auto position) { return position / block_size; },
                 detail::counting(g, {length}));
}

AnyValue rounded_to(const AnyValue& x, DType dtype) {
  return x.dtype() == dtype
             ? x
             : x.graph().value({x.graph().add_node(detail::implicit_cast(dtype), {x})});
}

}  // namespace

void MatMulNBits::infer(Inference& types) const {
  check_bits(bits);
  require(std::has_single_bit<std::uint64_t>(block_size), "block_size must be a power of two, got ",
          block_size);
  const std::int64_t blocks = detail::ceil_div(depth, block_size);
  // Older files flatten some of these.
  const auto check = [&](int port, const Ints& shape) {
    if (!types.has_input(port) || !types.input(port).is_static()) return;
    require(types.input(port).element_count() == detail::product(shape), sig.inputs[port].name,
            " must have the elements of ", Shape(shape), ", got ", types.input(port));
  };
  check(1, {columns, blocks, block_size * bits / 8});
  check(2, {columns, blocks});
  if (types.has_input(3) && types.input_type(3).dtype) {
    check(3, {columns, types.input_type(3).dtype == DType::u8 ? detail::ceil_div(blocks * bits, 8)
                                                              : blocks});
  }
  check(4, {depth});
  check(5, {columns});

  Shape shape = types.input(0);
  require(shape.rank() > 0 && shape[-1].admits(depth), "the last axis of a must have size ", depth,
          ", got ", shape);
  shape[-1] = columns;
  types.refine_output(0, shape);
}

AnyValue MatMulNBits::compose(AnyValue a, AnyValue codes, AnyValue scales, AnyValue zero_points,
                              AnyValue groups, AnyValue bias) const {
  Graph& g = a.graph();
  const auto by_column = [&](const AnyValue& x) { return g.add(Reshape{{columns, -1}}, x); };
  const AnyValue block_of =
      groups ? g.add(Reshape{{-1}}, groups) : blocks_along(g, depth, block_size);
  AnyValue zeros = zero_points ? by_column(zero_points) : AnyValue();
  if (zeros && zeros.dtype() == DType::u8)
    zeros = unpacked(zeros, bits, detail::ceil_div(depth, block_size));
  const AnyValue weights = dequantised(
      unpacked(by_column(codes), bits, depth), g.add(Gather{1}, by_column(scales), block_of),
      zeros ? AnyValue(g.add(Gather{1}, zeros, block_of)) : zeros, 1 << (bits - 1));
  AnyValue y = g.add(MatMul{.transpose_b = true}, detail::widened(a), weights);
  if (bias) y = y + detail::widened(g.add(Reshape{{-1}}, bias));
  return rounded_to(y, a.dtype());
}

AnyValue GatherBlockQuantised::compose(AnyValue codes, AnyValue indices, AnyValue scales,
                                       AnyValue zero_points) const {
  Graph& g = codes.graph();
  check_bits(bits);
  Shape table = codes.shape();
  const int along = table.axis(block_axis);
  const int picked = table.axis(gather_axis);
  const int last = table.rank() - 1;
  const bool is_packed = codes.dtype() == DType::u8;
  require(!is_packed || (along == last && picked != last),
          "codes in u8 must have their blocks along the last axis, and be gathered along another");
  if (is_packed) table[last] = table[last].size() * (8 / bits);
  const std::int64_t length = table[along].size();
  Shape of_blocks = table;
  of_blocks[along] = detail::ceil_div(length, block_size);
  require(scales.shape().admits(of_blocks), "scales must have shape ", of_blocks, ", got ",
          scales.shape());
  const std::int64_t blocks = of_blocks[along].size();
  if (is_packed) of_blocks[last] = detail::ceil_div(blocks * bits, 8);
  require(!zero_points || zero_points.shape().admits(of_blocks), "zero_points must have shape ",
          of_blocks);

  // Only the rows that are asked for are ever unpacked.
  const auto rows_of = [&](const AnyValue& x, std::int64_t count) -> AnyValue {
    const AnyValue rows = g.add(Gather{picked}, x, indices);
    return is_packed && x.dtype() == DType::u8 ? unpacked(rows, bits, count) : rows;
  };
  const auto for_each_code = [&](const AnyValue& x) -> AnyValue {
    const AnyValue block_of = blocks_along(g, length, block_size);
    if (along == picked) return g.add(Gather{picked}, x, g.add(Gather{}, block_of, indices));
    return g.add(Gather{along < picked ? along : along - table.rank()}, rows_of(x, blocks),
                 block_of);
  };
  return rounded_to(dequantised(rows_of(codes, length), for_each_code(scales),
                                zero_points ? for_each_code(zero_points) : zero_points,
                                is_packed ? 1 << (bits - 1) : 0),
                    scales.dtype());
}

}  // namespace tenon::ops
