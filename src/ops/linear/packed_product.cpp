#include "ops/linear/packed_product.hpp"

#include <tenon/ops/linear.hpp>

#include "op/lowering.hpp"

namespace tenon {
namespace detail {

void PackedMatMul::lower(Lowering& node) const {
  const std::int64_t count = node.input(0).size() / rows;
  node.emit(MatMulCall{.a = reshaped(node.input(0), {count, rows}),
                       .b = {node.input(1).address, DType::f32, {rows, columns}},
                       .y = reshaped(node.output(0), {count, columns}),
                       .is_b_packed = true});
}

void infer_packed_product(Inference& types, std::int64_t depth, std::int64_t columns) {
  Shape shape = types.input(0);
  require(shape.rank() > 0, "a scalar is neither a matrix nor a vector");
  require(shape[-1].admits(depth), "a has ", shape[-1], " columns, but b has ", depth, " rows");
  shape[-1] = columns;
  types.refine_output(0, shape);
}

AxisMap axes_of_packed_product(const Ports& ports) {
  AxisMap map;
  const Ints batch = map.add(AxisRole::mapped, ports.input(0).rank() - 1);
  // No input has the columns as an axis, so only the batch can be cut.
  map.inputs = {batch + map.add(AxisRole::reduced), map.add(AxisRole::reduced)};
  map.outputs = {batch + map.add(AxisRole::mapped)};
  return map;
}

}  // namespace detail

Op ops::MatMul::for_packed_weights(const Ints& sides) {
  return detail::PackedMatMul{sides[0], sides[1]};
}

}  // namespace tenon
