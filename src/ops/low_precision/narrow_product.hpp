#pragma once

#include <tenon/op/op.hpp>

#include "op/lowering.hpp"
#include "ops/linear/packed_product.hpp"

namespace tenon::detail {

/// `a` times a matrix that is packed as `engine/narrow_layout.hpp` says. Only `compile` makes it.
struct NarrowMatMul {
  static constexpr auto sig = signature({.name = "NarrowMatMul",
                                         .inputs = {"a: f32[...]", "weights: u8[size]"},
                                         .outputs = {"y: f32"}});
  NarrowLayout::Kind kind = NarrowLayout::Kind::symmetric;
  std::int64_t bits = 4;
  std::int64_t depth = 1;
  std::int64_t columns = 1;
  std::int64_t block_size = 32;
  bool may_round = false;
  static constexpr auto attrs = fields(
      field("kind", &NarrowMatMul::kind, {.choices = "f16|bf16|symmetric|byte_zeros|float_zeros"}),
      field("bits", &NarrowMatMul::bits), field("depth", &NarrowMatMul::depth),
      field("columns", &NarrowMatMul::columns), field("block_size", &NarrowMatMul::block_size),
      field("may_round", &NarrowMatMul::may_round));

  NarrowLayout layout() const { return {kind, bits, depth, columns, block_size}; }

  void infer(Inference& types) const { infer_packed_product(types, depth, columns); }
  AxisMap axis_map(const Ports& ports) const { return axes_of_packed_product(ports); }
  void lower(Lowering& node) const {
    const std::int64_t rows = node.input(0).size() / depth;
    node.emit(NarrowProductCall{reshaped(node.input(0), {rows, depth}), node.input(1),
                                reshaped(node.output(0), {rows, columns}), layout(), may_round});
  }
};

}  // namespace tenon::detail
