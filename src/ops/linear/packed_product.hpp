#pragma once

/// The rules of a product whose right side is a packed matrix, of which the graph sees only bytes.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

void infer_packed_product(Inference& types, std::int64_t depth, std::int64_t columns);
AxisMap axes_of_packed_product(const Ports& ports);

/// A MatMul whose `b` is what `Shortcuts::packed` has made of a matrix. It has the same name, since
/// that is the one that a model's user knows.
struct PackedMatMul {
  static constexpr auto sig = signature(
      {.name = "MatMul", .inputs = {"a: f32[...]", "b: f32[size]"}, .outputs = {"y: f32"}});
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  static constexpr auto attrs =
      fields(field("rows", &PackedMatMul::rows), field("columns", &PackedMatMul::columns));

  void infer(Inference& types) const { infer_packed_product(types, rows, columns); }
  AxisMap axis_map(const Ports& ports) const { return axes_of_packed_product(ports); }
  void lower(Lowering& node) const;
};

}  // namespace tenon::detail
