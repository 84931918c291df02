#pragma once

#include "cuda/resources.hpp"

namespace tenon::detail::kernels::cuda {

/// A convolution or one of its two gradients, which all relate the same three tensors. They are
/// laid out as in ConvCall, and none is empty.
struct Convolution {
  enum class Target : std::uint8_t { output, input, weights };

  /// The one that is computed from the others.
  Target target;
  Operand input;
  Operand weights;
  Operand output;
  Window window;
  std::int64_t groups;
  /// It works on the result, as in MatMulCall. Whatever prepares the convolution runs this too.
  std::optional<MapCall> epilogue{};

  template <class Self>
  static auto& result_of(Self& c) {
    return c.target == Target::output ? c.output : c.target == Target::input ? c.input : c.weights;
  }
  Operand& result() { return result_of(*this); }
  const Operand& result() const { return result_of(*this); }

  /// Each output pixel reads the input pixel in its own place, and no other.
  bool is_pointwise() const {
    return window.taps == Window{}.taps && window.stride == Window{}.stride &&
           window.pad_begin == Window{}.pad_begin &&
           input.shape.slice(0, 4) == output.shape.slice(0, 4);
  }
};

/// As matrix products on unfolded patches. It takes every convolution.
Step prepare_unfolded(const Convolution& convolution, Resources& resources, Scratch& scratch);

/// Forwards, where each channel has one filter to itself.
Step prepare_depthwise(const Convolution& c, Resources& resources, Scratch& scratch);

#ifdef TENON_HAS_CUDNN
/// Null if the library cannot be loaded.
std::shared_ptr<cudnnContext> open_cudnn(const Gpu& gpu);
/// Empty if cuDNN does not take this convolution.
Step prepare_cudnn(const Convolution& convolution, Resources& resources, Scratch& scratch);
#else
inline std::shared_ptr<cudnnContext> open_cudnn(const Gpu& /*gpu*/) { return nullptr; }
inline Step prepare_cudnn(const Convolution&, Resources&, Scratch&) { return {}; }
#endif

}  // namespace tenon::detail::kernels::cuda
