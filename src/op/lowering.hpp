#pragma once

#include <tenon/core/limits.hpp>
#include <tenon/op/op.hpp>
#include <tenon/op/traced.hpp>

#include "core/recycler.hpp"
#include "core/size_table.hpp"
#include "engine/engines.hpp"
#include "op/map_call.hpp"
#include "op/views.hpp"

namespace tenon::detail {

/// What spares work on an instruction that is lowered for one size after another. It is only given
/// if the plan's guards have checked all that the shape rules would.
struct OpenLowering {
  /// With these, the types within the instruction tell its sizes.
  const SizeValues* sizes = nullptr;
  /// By the body of a Fused node.
  RecycledMap<const Graph*, AssembledMap> formulas{};
};

/// What a descriptor's `lower` is handed: one node's dense operands, and a list of calls to add to.
class Lowering {
 public:
  Lowering(RecycledVector<std::optional<Operand>> inputs, RecycledVector<Operand> outputs,
           Scratch& scratch, RecycledVector<Call>& calls, const Limits& limits = {},
           OpenLowering* open = nullptr, bool takes_halves = false)
      : inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        scratch_(scratch),
        calls_(calls),
        limits_(limits),
        open_(open),
        takes_halves_(takes_halves) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_input(int i) const { return i < input_count() && inputs_[i].has_value(); }
  const Operand& input(int i) const;
  RecycledVector<Operand> inputs() const;
  const Operand& output(int i) const { return outputs_.at(i); }
  const Limits& limits() const { return limits_; }
  OpenLowering* open() const { return open_; }

  /// Adds the calls for a formula, a view or an operator with `lower`, on other operands.
  void lower(const Op& op, RecycledVector<std::optional<Operand>> inputs,
             RecycledVector<Operand> outputs);

  void emit(Call call) { calls_.push_back(std::move(call)); }
  /// Broadcasts, and converts if the types differ.
  void copy(const Operand& from, const Operand& to);
  void map(const Traced& result, std::span<const Operand> inputs, const Operand& output);
  /// Picks the listed positions of one axis. Both operands are dense.
  void gather(const Operand& x, int axis, const Operand& indices, const Operand& y);
  /// Like `map`, with `inputs[0]` just computed. It joins the call that computed it, if it can.
  void epilogue(const Traced& result, std::span<const Operand> inputs, const Operand& output) {
    epilogue(map_call(result, inputs, output), output);
  }
  void epilogue(MapCall call, const Operand& output);

  Operand temporary(DType dtype, const Ints& shape);
  /// The operand if it is dense and of `dtype`, or else such a copy of it.
  Operand staged(const Operand& operand, DType dtype);
  /// As the arithmetic engines want it: dense, and of its compute type.
  Operand staged(const Operand& operand) { return staged(operand, compute_type(operand.dtype)); }
  /// Calls `write` with a dense operand of `dtype`, whose elements end up in `output`.
  template <class Write>
  void write_staged(const Operand& output, DType dtype, const Write& write) {
    const Operand stage = stage_for(output, dtype);
    write(stage);
    copy(stage, output);
  }
  template <class Write>
  void write_staged(const Operand& output, const Write& write) {
    write_staged(output, compute_type(output.dtype), write);
  }
  /// The type in which the engines for products, convolutions and pooling take `dtype`. It is the
  /// compute type, except that a GPU takes f16 and bf16 as they are.
  DType product_type(DType dtype) const;

 private:
  Operand stage_for(const Operand& output, DType dtype);

  RecycledVector<std::optional<Operand>> inputs_;
  RecycledVector<Operand> outputs_;
  Scratch& scratch_;
  RecycledVector<Call>& calls_;
  Limits limits_;
  OpenLowering* open_;
  bool takes_halves_;
};

}  // namespace tenon::detail
