#pragma once

/// The tuned kernels. Each is a *driver*, which packs operands, cuts the work into blocks and
/// shares them among threads. It calls the inner loops of one instruction set for the arithmetic.

#include "cpu/engines.hpp"
#include "cpu/inner_loops.hpp"
#include "cpu/packing.hpp"
#include "engine/shortcuts.hpp"

namespace tenon::detail::kernels::simd {

/// What a back end lends to a kernel while it is prepared.
struct Target {
  const InnerLoops& inner;
  /// The product in f32 of a set with shorter vectors, if there is one, and otherwise the same.
  const InnerLoops& narrow;
  const BlockLoops& loops;
  const Workers& workers;
  PackingCache& packings;
  bool winograd = false;
  Isa isa = Isa::baseline;
  LowPrecision low_precision{.dot_products = false};

  /// Unused lanes take time where a long vector runs as two halves.
  const InnerLoops& for_columns(std::int64_t floats) const {
    return floats <= narrow.f32.width ? narrow : inner;
  }
  /// For a convolution with so many input channels in each group. A sum across lanes takes long
  /// enough that only a deep filter repays it.
  const InnerLoops& for_filters(const MatrixLayout& filters, std::int64_t channels) const {
    const bool is_one_column = filters.columns == 1 && channels >= 16 && filters.rows.size() >= 64;
    return is_one_column ? *inner.one_filter : for_columns(filters.columns);
  }
};

/// A kernel that can compute some rows of its output alone, if its weights are constant.
class RowKernel {
 public:
  virtual ~RowKernel() = default;

  virtual void run(const Frame& frame) const = 0;
  /// Rows are counted through all images.
  virtual void run_rows(const Frame& frame, std::int64_t first, std::int64_t last,
                        int worker) const = 0;
};

template <class T>
const RealLoops<T>& loops_for(const InnerLoops& inner) {
  if constexpr (std::is_same_v<T, float>) {
    return inner.f32;
  } else {
    return inner.f64;
  }
}

// Whether `prepare` takes a call. Leaving empty inputs to the portable kernels spares it that case.
inline bool is_tuned(const MatMulCall& call) {
  return is_float(real_type(call.y.dtype)) && call.a.size() > 0;
}
inline bool is_tuned(const ReduceCall& call) {
  const bool mixes_parts = is_complex(call.y.dtype) && call.kind == ReduceCall::Kind::product;
  return is_float(real_type(call.y.dtype)) && !mixes_parts && call.x.size() > 0;
}
inline bool is_tuned(const LoopsCall& /*call*/) { return true; }
inline bool is_tuned(const IntegerProductCall& /*call*/) { return true; }
inline bool is_tuned(const DynamicQuantiseCall& call) { return call.x.size() > 0; }
bool is_tuned(const ConvTransposeCall& call);
bool is_tuned(const UnpoolCall& call);
bool is_tuned(const auto& call) {
  if constexpr (requires { call.gradient; }) {
    if (call.gradient.size() == 0) return false;
  }
  return call.y.dtype == DType::f32 && call.x.size() > 0;
}

// Being cold makes these, and the constructors that they call, small rather than fast.

[[gnu::cold]] Step prepare(const ReduceCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const MatMulCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvTransposeCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvWeightsCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const PoolCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const UnpoolCall& call, const Target& target, Scratch& scratch);

[[gnu::cold]] Step prepare(const SoftmaxCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const NormaliseCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const RotaryCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const AttentionCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] Step prepare(const ChainCall& call, const Target& target, Scratch& scratch);
bool chains(const Call& first, const Call& second, const Target& target);
/// How a product wants a matrix of f32 for its right side.
Packing packing_of(const Operand& matrix, const Target& target);

using SharedKernel = std::shared_ptr<const RowKernel>;

[[gnu::cold]] SharedKernel row_kernel(const ConvCall& call, const Target& target, Scratch& scratch);
[[gnu::cold]] SharedKernel row_kernel(const PoolCall& call, const Target& target, Scratch& scratch);
/// For weights that lie as `filters` says: a matrix for each group, with a row for each tap and
/// channel. Of the call's weights only the address counts.
[[gnu::cold]] SharedKernel row_kernel(const ConvCall& call, const MatrixLayout& filters,
                                      const Target& target, Scratch& scratch);
/// Likewise, with one input and one output channel in each group.
[[gnu::cold]] SharedKernel depthwise_kernel(const ConvCall& call, const MatrixLayout& filters,
                                            const Target& target, Scratch& scratch);

/// Whether Winograd's method is allowed, applies to these shapes, and would be clearly faster.
bool suits_winograd(const ConvCall& call, const Target& target);
/// For constant weights. Returns no step if their values rule the method out.
[[gnu::cold]] Step prepare_winograd(const ConvCall& call, const MatrixLayout& layout,
                                    const Target& target, Scratch& scratch);
/// For weights that each run gives anew.
[[gnu::cold]] Step prepare_changing_winograd(const ConvCall& call, const MatrixLayout& layout,
                                             const Target& target, Scratch& scratch);

}  // namespace tenon::detail::kernels::simd
