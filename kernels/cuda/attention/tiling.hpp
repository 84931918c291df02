#pragma once

/// The host's side of `headers/attention_tiles.cuh` and `headers/attention_scores.cuh`.

#include "cuda/generated/launch.hpp"
#include "engine/shortcuts.hpp"

namespace tenon::detail::kernels::cuda {

/// The template arguments of `Tiles`. They depend on the GPU, the type and the size of a head, but
/// on no number of steps, heads or sequences.
struct AttentionTiling {
  DType dtype;
  int size;
  int width;
  bool uses_tensor_cores;
  int warp_rows = 16;
  int columns = 64;
  int threads = 128;
  int shared_bytes = 0;

  static AttentionTiling for_result(const FlexAttentionCall& call, const Resources& resources);
  static AttentionTiling for_gradient(const FlexAttentionCall& call, const Resources& resources);

  int rows() const { return threads / 32 * warp_rows; }
  std::string type() const;
};

/// Adds a `Heads`.
void add_heads(Arguments& arguments, const Operand& operand, Resources& resources);
/// Adds a `Sequences`.
void add_sequences(Arguments& arguments, const FlexAttentionCall& call, Resources& resources);

/// A call's score and mask, as the struct `Formulas`.
class PrintedFormulas {
 public:
  /// If `reads_everywhere`, the text does not depend on which axes an operand is broadcast along.
  PrintedFormulas(const FlexAttentionCall& call, bool reads_everywhere, Resources& resources);

  const std::string& text() const { return text_; }
  /// They are the last member of a kernel's parameters.
  void add_to(Arguments& arguments) const;

 private:
  const FlexAttentionCall& call_;
  Resources& resources_;
  std::string text_;
};

}  // namespace tenon::detail::kernels::cuda
