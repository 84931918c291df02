#pragma once

/// The built-in operators that are written as ONNX's own, rather than as their parts.
///
/// ONNX defines many operators for fewer element types than Tenon does, and ONNX Runtime has
/// kernels for fewer still. So each counterpart lists the types that it is written in. A node of
/// any other type is cast to one of those that holds all its values, and its result is cast back.

#include <tenon/ops/builtins.hpp>

#include "io/onnx/export/node.hpp"

namespace tenon::detail::onnx {

constexpr DTypeSet type_set(std::initializer_list<DType> members) {
  DTypeSet set;
  for (const DType dtype : members) set.add({dtype, dtype});
  return set;
}

inline constexpr DTypeSet all_types{DType::boolean, DType::u2};
inline constexpr DTypeSet floats_but_bf16 = type_set({DType::f16, DType::f32, DType::f64});

struct Counterpart {
  /// The operator, as its `type_tag`.
  const void* tag;
  Writer write;
  /// The types of the first input that `write` is called with.
  DTypeSet types = all_types;
  /// The attributes that ONNX takes as inputs, so that they may be computed in a run.
  std::array<std::string_view, 4> deferrable{};
  /// Whether it compares elements, so that a cast to another type must keep their order.
  bool compares = false;
};

std::span<const Counterpart> adjoint_counterparts();
std::span<const Counterpart> arithmetic_counterparts();
std::span<const Counterpart> classical_counterparts();
std::span<const Counterpart> control_counterparts();
std::span<const Counterpart> movement_counterparts();
std::span<const Counterpart> quantisation_counterparts();
std::span<const Counterpart> selection_counterparts();
std::span<const Counterpart> window_counterparts();

/// Calls the counterpart's writer in a type that it takes.
Names write_as(const Counterpart& counterpart, const NodeExport& node);

/// For an operator whose name, inputs and attributes are the same in ONNX.
Names write_directly(const NodeExport& node);

/// For a form of a composition that its counterpart cannot express.
Names write_parts(const NodeExport& node);
/// For any graph, whose compositions are expanded unless they have counterparts.
Names write_parts(GraphWriter& out, const Graph& parts, const Names& inputs);

std::string transposed(GraphWriter& out, const std::string& x, const Ints& order);

}  // namespace tenon::detail::onnx
