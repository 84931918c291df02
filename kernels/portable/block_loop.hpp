#pragma once

#include <cstddef>
#include <cstdint>

#include <tenon/core/primitive.hpp>

namespace tenon::detail::kernels {

/// `y[i] = evaluate(primitive, a[i], b[i], c[i])` in one lane. All three arguments are readable,
/// whatever the primitive's arity, and `y` may be exactly one of them.
using BlockLoop = void (*)(Primitive primitive, void* y, const void* a, const void* b,
                           const void* c, std::int64_t count);

/// `to[i * to_stride] = from[i * from_stride]`, converted if the two have different types.
using Conversion = void (*)(const std::byte* from, std::int64_t from_stride, std::byte* to,
                            std::int64_t to_stride, std::int64_t count);

/// `evaluate`, out of line, for code that is built for another instruction set.
float evaluate_exactly(Primitive primitive, float a, float b);
double evaluate_exactly(Primitive primitive, double a, double b);

/// Activations that are worth a loop of their own.
enum class Activation : std::uint8_t { sigmoid, silu, gelu, gelu_tanh };

/// A cheap primitive that is applied to the result of the one before, which stays in registers.
struct Link {
  static constexpr int most = 16;
  /// Which arguments that result is.
  enum class Side : std::uint8_t { first, second, both };

  Primitive primitive;
  Side side;
  /// The block of the other argument.
  const void* other;
};

/// The loops that the map interpreter runs in one lane.
struct LaneLoops {
  BlockLoop apply;
  /// Optional: a faster conversion from the lane to itself.
  Conversion move = nullptr;
  /// Optional: stores `count` pairs, as complex numbers are stored.
  void (*interleave)(void* to, const void* even, const void* odd, std::int64_t count) = nullptr;
  /// Optional: `y` from `x` by links of `neg`, `abs`, `add`, `sub`, `mul`, `min` and `max`. Only
  /// `mul` may have a result on both sides.
  void (*linked)(const Link* links, int link_count, void* y, const void* x,
                 std::int64_t count) = nullptr;
};

/// Faster conversions between f32 and 8-bit integers, for quantised tensors.
struct ByteConversions {
  Conversion from_unsigned = nullptr;
  Conversion from_signed = nullptr;
  Conversion to_either = nullptr;
};

struct BlockLoops {
  LaneLoops f32;
  LaneLoops f64;
  LaneLoops i64;
  LaneLoops u64;
  /// Optional: by Activation, in f32. They take no notice of their primitive.
  const BlockLoop* activations = nullptr;
  /// Optional.
  ByteConversions bytes{};
};

}  // namespace tenon::detail::kernels
