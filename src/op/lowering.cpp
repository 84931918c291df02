#include "op/lowering.hpp"

#include <algorithm>

namespace tenon::detail {
namespace {

/// The place for an epilogue from `sums` to `y`, if `call` has one and writes exactly those sums.
std::optional<MapCall>* epilogue_of(Call& call, const Operand& sums, const Operand& y) {
  const bool in_place = sums.address == y.address && !is_complex(y.dtype);
  return std::visit(
      [&]<class Held>(Held& held) -> std::optional<MapCall>* {
        if constexpr (std::is_same_v<Held, IntegerProductCall>) {
          if (held.y.address == sums.address && held.y.size() == y.size() && sums.is_dense())
            return &held.epilogue;
        } else if constexpr (requires { held.epilogue; }) {
          if (in_place && held.y.address == y.address && held.y.dtype == y.dtype)
            return &held.epilogue;
        }
        return nullptr;
      },
      call);
}

bool is_same_view(const Operand& a, const Operand& b) {
  const bool both_dense = a.shape == b.shape && a.is_dense() && b.is_dense();
  return a.address == b.address && a.shape == b.shape && (a.strides == b.strides || both_dense);
}

}  // namespace

const Operand& Lowering::input(int i) const {
  const std::optional<Operand>& operand = inputs_.at(i);
  if (!operand) fail("input ", i, " was not given");
  return *operand;
}

RecycledVector<Operand> Lowering::inputs() const {
  RecycledVector<Operand> all;
  all.reserve(inputs_.size());
  for (int i = 0; i < input_count(); ++i) all.push_back(input(i));
  return all;
}

void Lowering::lower(const Op& op, RecycledVector<std::optional<Operand>> inputs,
                     RecycledVector<Operand> outputs) {
  const auto is_empty = [](const Operand& operand) { return operand.size() == 0; };
  if (!outputs.empty() && std::ranges::all_of(outputs, is_empty)) return;

  Lowering node(std::move(inputs), std::move(outputs), scratch_, calls_, limits_, open_,
                takes_halves_);
  const OpRecord& record = op.record();
  if (record.lower != nullptr) {
    record.lower(op.descriptor(), node);
  } else if (record.trace != nullptr) {
    RecycledVector<Traced> arguments;
    arguments.reserve(node.input_count());
    for (int i = 0; i < node.input_count(); ++i) {
      arguments.push_back(trace_operand(i, node.input(i)));
    }
    map(record.trace(op.descriptor(), arguments.data()), node.inputs(), node.output(0));
  } else {
    copy(reshaped(node.input(0), node.output(0).shape), node.output(0));
  }
}

void Lowering::copy(const Operand& from, const Operand& to) {
  if (from.dtype != to.dtype) {
    map(trace_operand(0, from), {&from, 1}, to);
  } else if (to.size() > 0 && !is_same_view(from, to)) {
    emit(CopyCall{broadcast_to(from, to.shape), to});
  }
}

void Lowering::map(const Traced& result, std::span<const Operand> inputs, const Operand& output) {
  if (output.size() > 0) emit(map_call(result, inputs, output));
}

void Lowering::gather(const Operand& x, int axis, const Operand& indices, const Operand& y) {
  const Operand from = grouped(x, axis, axis + 1);
  const Operand positions = reshaped(staged(indices, DType::i64), {indices.size()});
  emit(GatherCall{from, positions, reshaped(y, {from.shape[0], indices.size(), from.shape[2]})});
}

void Lowering::epilogue(MapCall call, const Operand& output) {
  auto* place = call.inputs.empty() || calls_.empty()
                    ? nullptr
                    : epilogue_of(calls_.back(), call.inputs[0], output);
  if (place != nullptr) {
    *place = std::move(call);
  } else {
    emit(std::move(call));
  }
}

Operand Lowering::temporary(DType dtype, const Ints& shape) {
  return {scratch_.allocate(checked_multiply(product(shape), size_of(dtype))), dtype, shape};
}

Operand Lowering::staged(const Operand& operand, DType dtype) {
  if (operand.is_dense() && operand.dtype == dtype) return reshaped(operand, operand.shape);
  Operand result = temporary(dtype, operand.shape);
  copy(operand, result);
  return result;
}

DType Lowering::product_type(DType dtype) const {
  const bool is_half = dtype == DType::f16 || dtype == DType::bf16;
  return is_half && takes_halves_ ? dtype : compute_type(dtype);
}

Operand Lowering::stage_for(const Operand& output, DType dtype) {
  const bool suits = output.is_dense() && output.dtype == dtype;
  return suits ? reshaped(output, output.shape) : temporary(dtype, output.shape);
}

}  // namespace tenon::detail
