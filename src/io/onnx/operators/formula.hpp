#pragma once

#include <tenon/ops/structural.hpp>

#include "io/onnx/node.hpp"
#include "op/formula_text.hpp"

namespace tenon::detail::onnx {

/// The node as one Formula, which gives `body` of `values` as `dtype`.
template <class Body, class... Values>
NodeImport::Values emit_formula(NodeImport& node, DType dtype, const Body& body,
                                const Values&... values) {
  const std::array<AnyValue, sizeof...(Values)> all{values...};
  const FormulaText text = [&]<std::size_t... I>(std::index_sequence<I...>) {
    return write_formula(body(Traced::input(I, all[I].dtype())...));
  }(std::index_sequence_for<Values...>{});
  NodeImport::Values read;
  for (const int input : text.inputs) read.push_back(all[input]);
  return node.emit(Op(ops::Formula{text.code}).with_types({dtype}), read);
}

}  // namespace tenon::detail::onnx
