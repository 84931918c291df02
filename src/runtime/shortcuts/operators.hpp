#pragma once

/// The operators that stand for a back end's shortcuts. They exist only between the last pass and
/// lowering, so they need no gradient, no file format and no kernel on other back ends.

#include <tenon/graph/graph.hpp>

#include "engine/shortcuts.hpp"

namespace tenon::detail {

struct RowSoftmax {
  static constexpr auto sig = signature(
      {.name = "RowSoftmax", .inputs = {"x: f32[...]"}, .outputs = {"y: f32[...] reuses x"}});
  bool zeroes_nan = false;
  static constexpr auto attrs = fields(field("zeroes_nan", &RowSoftmax::zeroes_nan));
};

struct RowNorm {
  static constexpr auto sig = signature({.name = "RowNorm",
                                         .inputs = {"x: f32[...]", "scale?: f32", "bias?: f32"},
                                         .outputs = {"y: f32[...] reuses x"}});
  float epsilon = 0;
  bool centres = false;
  static constexpr auto attrs =
      fields(field("epsilon", &RowNorm::epsilon), field("centres", &RowNorm::centres));
};

/// The first three orders take its inputs to the operands of an AttentionCall, and the last takes
/// that call's result to its output.
struct FusedAttention {
  static constexpr auto sig =
      signature({.name = "FusedAttention",
                 .inputs = {"queries: f32", "keys: f32", "values: f32", "mask?: f32"},
                 .outputs = {"y: f32"}});
  Ints query_order{};
  Ints key_order{};
  Ints value_order{};
  Ints output_order{};
  double scale = 1;
  bool zeroes_nan = false;
  static constexpr auto attrs = fields(field("query_order", &FusedAttention::query_order),
                                       field("key_order", &FusedAttention::key_order),
                                       field("value_order", &FusedAttention::value_order),
                                       field("output_order", &FusedAttention::output_order),
                                       field("scale", &FusedAttention::scale),
                                       field("zeroes_nan", &FusedAttention::zeroes_nan));

  void infer(Inference& types) const;
};

/// The call for one of these.
std::optional<Shortcut> shortcut_for(const Op& op, const Lowering& node);

}  // namespace tenon::detail
