#pragma once

/// What follows a product or a convolution, and how much of it a library can do.

#include "cuda/resources.hpp"

namespace tenon::detail::kernels::cuda {

/// Whether the user has traded precision for speed, with a half type or with TF32.
inline bool wants_tensor_cores(DType dtype, const Resources& resources) {
  return size_of(dtype) == 2 || (dtype == DType::f32 && resources.options().tf32);
}

/// `y = relu(scale * sums + residual + bias)`, in which each part is optional. This is what the
/// precompiled kernels of cuBLASLt and cuDNN offer. The operands are dense and of y's type.
struct LinearEpilogue {
  float scale = 1;
  std::optional<Operand> residual{};
  /// One for each position of y's last axis.
  std::optional<Operand> bias{};
  bool has_relu = false;
};

/// The epilogue in that form, if all of it has that form. A map costs one pass over `y` however
/// short its formula is, so nothing would be gained by giving a library only a part.
std::optional<LinearEpilogue> as_linear(const MapCall& epilogue, const Operand& y,
                                        Resources& resources);

/// Whether an input of an epilogue is one dense row of `length`, which repeats.
bool is_repeated_row(const Operand& input, std::int64_t length);

/// The map that stores its input 0, which is `y`, unchanged.
MapCall unchanged(const Operand& y);

/// For a half `y` whose sums are long, or are added up over several launches. `prepare_sums` gets
/// an f32 operand in its place, and the epilogue then rounds that into `y`.
Step summed_in_f32(const Operand& y, const std::optional<MapCall>& epilogue, Resources& resources,
                   Scratch& scratch, const std::function<Step(const Operand&)>& prepare_sums);

}  // namespace tenon::detail::kernels::cuda
