#pragma once

/// Calls that do the work of a whole composite operator, or of several nodes. A back end need not
/// have them: they are made only for one that does. Their reals are f32, or on a GPU also halves.

#include "engine/engines.hpp"
#include "engine/zeroed_rows.hpp"

namespace tenon::detail {

/// Along the rows of a dense matrix. `y` may be `x`.
struct SoftmaxCall {
  Operand x;
  Operand y;
  ZeroedRows zeroed;
};

/// Divides each row of a dense matrix by `sqrt(mean(x * x) + epsilon)`, then scales and shifts each
/// column. `y` may be `x`.
struct NormaliseCall {
  Operand x;
  std::optional<Operand> scale;
  std::optional<Operand> bias;
  Operand y;
  float epsilon;
  /// The row's mean is subtracted first.
  bool centres;
};

/// Rotates the first pairs of elements of each head, as RotaryEmbedding does. The last axis of each
/// operand is contiguous. `y` may be `x`.
struct RotaryCall {
  /// [batch, heads, steps, size], like `y`.
  Operand x;
  /// [batch, steps, pairs]
  Operand cosines;
  Operand sines;
  Operand y;
  bool interleaved;
};

/// `y = softmax(scale * queries keys^T + mask) values`, for each head. Neighbouring heads of the
/// queries share one of the keys. Operands have any strides, except that the last axis of `y` is
/// contiguous. Keys and values beyond a sequence's length, or beyond the mask, are never read.
struct AttentionCall {
  /// [batch, heads, queries, size]
  Operand queries;
  /// [batch, key_heads, capacity, size]
  Operand keys;
  /// [batch, key_heads, capacity, width]
  Operand values;
  /// [batch, heads, queries, at most the capacity]. If boolean, it says whether a key is seen.
  std::optional<Operand> mask{};
  /// How many keys each sequence has, as i64[batch].
  std::optional<Operand> lengths{};
  /// The position of each sequence's first query among its keys, as i64[batch]. By default 0.
  std::optional<Operand> starts{};
  /// [batch, heads, queries, width]
  Operand y;
  float scale = 1;
  /// How many keys a query sees before and after its own position. -1 means all.
  std::int64_t behind = -1;
  std::int64_t ahead = -1;
  ZeroedRows zeroed = ZeroedRows::none;
  const HostKernels<AttentionCall>* host = &host_kernels;

  static const HostKernels<AttentionCall> host_kernels;
};

/// Attention whose scores and mask are formulas, or its gradient. The first four operands are
/// dense, with the shapes that AttentionCall gives them.
///
/// The formulas' inputs are reals, i64 or boolean, and are [batch, heads, queries, keys]. Their
/// last stride is 0 or 1. Their outputs are never stored whole, and have no address.
struct FlexAttentionCall {
  /// The buffer of the input that stands for `scale * queries keys^T`.
  static constexpr int products = -1;

  Operand queries;
  Operand keys;
  Operand values;
  /// The result. If there are `gradients`, it is the result's gradient instead, and is read.
  Operand y;
  float scale = 1;
  /// Gives the score. With `gradients`, it then gives the score's slope along each of their
  /// operands, and last its slope along the product, unless that is 1.
  std::optional<MapCall> score{};
  /// Whether a key is seen. A query that sees none gives zeros.
  std::optional<MapCall> mask{};
  /// Dense outputs: for the queries, the keys, the values, and then for operands of the score.
  /// Those are [batch, heads, queries or 1, keys or 1], and are summed along an axis of size 1, or
  /// [batch, heads, 1, queries + keys - 1], and are summed along the diagonals, from the lowest.
  std::vector<Operand> gradients{};
  const HostKernels<FlexAttentionCall>* host = &host_kernels;

  static const HostKernels<FlexAttentionCall> host_kernels;
};

/// `cache[o, position, i] = step[o, i]`, for dense operands of any type. The position is one i64 in
/// memory, so a CUDA graph that holds the call serves every step of a decoder. Only a GPU has it.
struct WriteStepCall {
  Operand step;
  Operand position;
  Operand cache;
};

/// Calls of which each reads the `y` of the one before as its `x`. Nothing else reads those, so
/// they are never stored whole, and their addresses mean nothing.
struct ChainCall {
  RecycledVector<Call> links;
};

using Shortcut = std::variant<SoftmaxCall, NormaliseCall, RotaryCall, AttentionCall,
                              FlexAttentionCall, WriteStepCall, ChainCall>;

class CpuShortcuts;

class Shortcuts {
 public:
  virtual Step prepare(const Shortcut& call, Scratch& scratch) const = 0;
  /// Null for a GPU.
  virtual const CpuShortcuts* for_cpu() const { return nullptr; }

 protected:
  ~Shortcuts() = default;
};

/// A tuned CPU also runs chains, and packs its weights.
class CpuShortcuts : public Shortcuts {
 public:
  const CpuShortcuts* for_cpu() const final { return this; }
  /// Whether two calls can be neighbours in a chain, and would gain by it.
  virtual bool chains(const Call& first, const Call& second) const = 0;
  /// Returns a constant matrix of f32 in the form in which a product reads its right side.
  virtual Tensor packed(const Operand& matrix) const = 0;
  /// The first column of each panel of that form, and the end of the last. The panels follow each
  /// other, and each is row-major.
  virtual std::vector<std::int64_t> panel_edges(const Operand& matrix) const = 0;
  /// Packs the constant `filters` as a convolution or its transpose reads them, and returns a small
  /// token. Its address stands for them in such calls of any size, so they can be freed. It is null
  /// if this call would need them as they are.
  virtual Tensor packed_filters(const Call& call, const Tensor& filters) const = 0;

 protected:
  ~CpuShortcuts() = default;
};

}  // namespace tenon::detail
