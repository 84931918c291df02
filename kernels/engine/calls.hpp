#pragma once

/// What operators lower to. A call is plain parameters: it knows no graph and no operator.
///
/// A call's output has at least one element, though its inputs may have none. Outputs overlap no
/// input unless the call says so. All but Map, Copy and Gather calls get operands of one
/// `compute_type`, dense unless they say otherwise. On a GPU, products, convolutions and pooling,
/// with their gradients, may get f16 or bf16 in place of f32.

#include <array>
#include <optional>
#include <string>
#include <variant>

#include "engine/formula.hpp"
#include "engine/integer_layout.hpp"
#include "engine/long_sums.hpp"
#include "engine/narrow_layout.hpp"
#include "engine/operand.hpp"

namespace tenon::detail {

/// Many programs never make certain calls. So the host's engines do not name the kernels for those:
/// the call itself points to them, and they are linked only with code that makes such a call.
template <class Call>
struct HostKernels;

/// Runs a formula at every index. All operands have the same shape, any strides and any real type.
/// An output may be exactly the same elements as an input.
struct MapCall {
  Formula formula;
  RecycledVector<Operand> inputs;
  RecycledVector<Operand> outputs;
};

/// Moves elements between two views of one shape and type.
struct CopyCall {
  Operand from;
  Operand to;
};

/// `y[o, j, i] = x[o, indices[j], i]`, all dense. Indices are i64 and count from the end when
/// negative; one that is out of range throws an Error.
struct GatherCall {
  Operand x;
  Operand indices;
  Operand y;
};

/// The adjoint of GatherCall: `y[o, n, i]` is the sum of `x[o, j, i]` over the `j` with
/// `indices[j] = n`, and 0 without any. The indices are as in GatherCall.
struct ScatterCall {
  Operand x;
  Operand indices;
  Operand y;
  const HostKernels<ScatterCall>* host = &host_kernels;

  /// Whether sums in a wider type are worth their memory. They are not where a few rows go into a
  /// large table, as in the gradient of an embedding.
  bool has_long_sums() const { return x.shape[1] > longest_run && x.shape[1] >= y.shape[1]; }

  static const HostKernels<ScatterCall> host_kernels;
};

/// Combines the middle axis of `x[outer, n, inner]` into `y[outer, inner]`. `min` and `max` pass
/// NaN on and are never complex. With n = 0 the result is the identity (an infinity, or the
/// extreme integer); the mean is then NaN, or 0 for integers. A mean of floats is summed in
/// double precision, so that of equal numbers is exact.
struct ReduceCall {
  enum class Kind : std::uint8_t { sum, mean, product, min, max };

  Kind kind;
  Operand x;
  Operand y;
};

/// The running sums or products along the middle axis of `x[outer, n, inner]`, into `y` of the same
/// shape. Single precision accumulates in double. Terms of one sign give monotonic sums, and a term
/// of zero leaves the sum as it was.
struct ScanCall {
  Operand x;
  Operand y;
  bool multiplies = false;
  /// Each result leaves out its own element.
  bool exclusive = false;
  /// It runs from the end of the axis.
  bool reverse = false;
  const HostKernels<ScanCall>* host = &host_kernels;

  static const HostKernels<ScanCall> host_kernels;
};

/// `y[..., m, n] = a[..., m, k] b[..., k, n]`. The leading axes have equal sizes, and in `a` and
/// `b` any strides, so that they can broadcast. Each of their matrices is dense, or the transpose
/// of a dense one.
struct MatMulCall {
  Operand a;
  Operand b;
  Operand y;
  /// To be run after the product. Its input 0 and its one output are both the elements of `y`,
  /// perhaps under another shape; its other inputs overlap neither.
  std::optional<MapCall> epilogue{};
  /// If so, `b` is one matrix, and its address holds what `Shortcuts::packed` has made of it.
  bool is_b_packed = false;
  const HostKernels<MatMulCall>* host = &host_kernels;

  static const HostKernels<MatMulCall> host_kernels;
};

/// `y[m, n] = x[m, k] weights[k, n]` in f32, where k is not 0.
struct NarrowProductCall {
  Operand x;
  /// Bytes, as the layout says.
  Operand weights;
  Operand y;
  NarrowLayout layout;
  /// Whether `x` may be rounded to 8 bits, a block at a time, if the weights are codes.
  bool may_round = false;
  /// As in MatMulCall.
  std::optional<MapCall> epilogue{};
  const HostKernels<NarrowProductCall>* host = &host_kernels;

  static const HostKernels<NarrowProductCall> host_kernels;
};

/// A sliding window over depth, height and width. Along each, output `o` and tap `t` read input
/// `o * stride + t * dilation - pad_begin`, which may be out of range.
struct Window {
  using Triple = std::array<std::int64_t, 3>;

  Triple taps{1, 1, 1};
  Triple stride{1, 1, 1};
  Triple dilation{1, 1, 1};
  Triple pad_begin{};
  Triple pad_end{};
};

/// Cross-correlation with zero padding, in f32 or f64.
struct ConvCall {
  /// [batch, depth, height, width, input channels]
  Operand x;
  /// [output channels, depth, height, width, input channels / groups]
  Operand weights;
  /// [output channels]
  std::optional<Operand> bias;
  /// [batch, depth, height, width, output channels]
  Operand y;
  Window window;
  std::int64_t groups = 1;
  /// As in MatMulCall.
  std::optional<MapCall> epilogue{};
};

/// The convolution of `x` less its zero point with packed weights less theirs, plus their biases.
/// It is exact modulo 2^32, and always runs on the host. A matrix product has a window of one tap.
struct IntegerProductCall {
  /// Of u8 or i8, and laid out as in ConvCall.
  Operand x;
  /// One number, of the same type.
  Operand zero_point;
  /// Bytes, as the layout says.
  Operand weights;
  /// Of i32.
  Operand y;
  IntegerLayout layout;
  Window window{};
  /// As in MatMulCall, except that its outputs may be elsewhere, and of any type. What `y` holds
  /// afterwards is then unspecified.
  std::optional<MapCall> epilogue{};
  const HostKernels<IntegerProductCall>* host = &host_kernels;

  static const HostKernels<IntegerProductCall> host_kernels;
};

/// What `ops::QuantiseDynamically` computes, from f32. `x` may be empty. It always runs on the
/// host.
struct DynamicQuantiseCall {
  Operand x;
  Operand y;
  Address scale;
  Address zero_point;
  const HostKernels<DynamicQuantiseCall>* host = &host_kernels;

  static const HostKernels<DynamicQuantiseCall> host_kernels;
};

/// The adjoint of the ConvCall that takes `y` to `x` with these weights, and so that call's
/// gradient with respect to its input. Positions of `y` that no window reads get 0.
struct ConvTransposeCall {
  Operand x;
  Operand weights;
  Operand y;
  Window window;
  std::int64_t groups = 1;
  /// As in MatMulCall.
  std::optional<MapCall> epilogue{};
  const HostKernels<ConvTransposeCall>* host = &host_kernels;

  static const HostKernels<ConvTransposeCall> host_kernels;
};

/// The gradient `y` of a ConvCall's weights, from its input `x` and its output's `gradient`.
struct ConvWeightsCall {
  Operand x;
  Operand gradient;
  Operand y;
  Window window;
  std::int64_t groups = 1;
  const HostKernels<ConvWeightsCall>* host = &host_kernels;

  static const HostKernels<ConvWeightsCall> host_kernels;
};

/// `x` and `y` are laid out as in ConvCall, in any real compute type.
struct PoolCall {
  enum class Kind : std::uint8_t {
    /// Of the taps inside `x`, passing NaN on. Without any it is ReduceCall's identity.
    max,
    /// Divides by the number of taps inside `x`. Without any it is 0.
    mean,
    /// Divides by the number of taps inside `x` or its padding; a last window may reach past both.
    mean_with_padding
  };

  Kind kind;
  Operand x;
  Operand y;
  Window window;
  const HostKernels<PoolCall>* host = &host_kernels;

  static const HostKernels<PoolCall> host_kernels;
};

/// The gradient `y` of a PoolCall's input `x`, from its output's `gradient`, in f32 or f64. With
/// `max`, a window's gradient goes to its first NaN or else its first largest tap. The means do not
/// read `x`.
struct UnpoolCall {
  PoolCall::Kind kind;
  Operand x;
  Operand gradient;
  Operand y;
  Window window;
  const HostKernels<UnpoolCall>* host = &host_kernels;

  static const HostKernels<UnpoolCall> host_kernels;
};

namespace loops {
class Program;
}

/// Runs a loop program. Its operands may have any types.
struct LoopsCall {
  std::shared_ptr<const loops::Program> program;
  /// Equal programs have equal texts.
  std::string text;
  /// The values of its open sizes.
  Ints sizes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  double flops = 0;
  const HostKernels<LoopsCall>* host = &host_kernels;

  static const HostKernels<LoopsCall> host_kernels;
};

using Call =
    std::variant<MapCall, CopyCall, GatherCall, ScatterCall, ReduceCall, MatMulCall, ConvCall,
                 ConvTransposeCall, ConvWeightsCall, PoolCall, UnpoolCall, ScanCall, LoopsCall,
                 NarrowProductCall, IntegerProductCall, DynamicQuantiseCall>;

}  // namespace tenon::detail
