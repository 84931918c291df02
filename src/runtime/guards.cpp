#include "runtime/guards.hpp"

#include <algorithm>

#include <tenon/ops/convolution.hpp>
#include <tenon/ops/indexing.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/structural.hpp>

#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "ops/integer/packed_operators.hpp"
#include "ops/windows/packed_filters.hpp"

namespace tenon::detail {
namespace {

template <class... Ds>
bool is_one_of(const Op& op) {
  return (op.is<Ds>() || ...);
}

bool has_checked_parts(const Graph& body);

/// A rule may pass over an open size, as one does that asks whether it is `known()`. These make all
/// their demands with `Size`, where each becomes a guard.
bool has_symbolic_rule(const Op& op, bool has_fixed_weights) {
  if (const auto* fused = op.as<ops::Fused>()) return has_checked_parts(*fused->body);
  if (is_one_of<ops::Conv, ops::ConvTranspose>(op)) return has_fixed_weights;
  return op.record().trace != nullptr || has_open_attribute(op) ||
         is_one_of<ops::Concat, ops::Gather, ops::LayerNorm, ops::MatMul, ops::MaxPool,
                   ops::AveragePool, ops::Softmax, ops::Transpose, PackedMatMulInteger,
                   PackedConvInteger, DynamicQuantiser, WithPackedFilters<ops::Conv>,
                   WithPackedFilters<ops::ConvTranspose>>(op);
}

bool has_checked_parts(const Graph& body) {
  return !any_node(body, [&](NodeId id) {
    const Node& part = body[id];
    if (part.outputs.size() != 1 || !part.outputs[0].dtype || !example_of(part.outputs[0].shape))
      return true;
    const bool has_fixed_weights =
        part.inputs.size() > 1 && part.inputs[1] && body.type(part.inputs[1]).is_static();
    return !part.op.is<Input>() && !has_symbolic_rule(part.op, has_fixed_weights);
  });
}

}  // namespace

bool is_checked_by_guards(const PlanInstruction& instruction, const Op& op) {
  const std::vector<std::optional<Place>>& inputs = instruction.inputs;
  const auto is_ahead = [](const std::optional<Place>& place) {
    return !place || place->is_sized_ahead;
  };
  const std::optional<Place> weights = inputs.size() > 1 ? inputs[1] : std::nullopt;
  return std::ranges::all_of(inputs, is_ahead) &&
         std::ranges::all_of(instruction.outputs, &Place::is_sized_ahead) &&
         has_symbolic_rule(op, weights && !weights->is_open());
}

}  // namespace tenon::detail
