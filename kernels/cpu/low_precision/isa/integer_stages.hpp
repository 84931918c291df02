#pragma once

/// Runs the stages of an integer product's epilogue on a column of vectors.

#include "cpu/isa/bytes.hpp"
#include "cpu/low_precision/integer_loops.hpp"
#include "cpu/low_precision/isa/dot.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// Keeps the compiler from fusing a product into a sum, which would change how it rounds.
TENON_INLINE Floats as_rounded(Floats product) {
#ifdef __aarch64__
  asm("" : "+w"(product.data));
#endif
  return in_register(product);
}

/// Some rows of one vector of columns. With `Whole`, no row or lane is missing.
template <bool Whole>
struct StagedColumn {
  static constexpr int height = IntegerBlock::row_unit;

  const IntegerOutput& output;
  std::int64_t row;
  std::int64_t column;
  std::int64_t rows;
  std::int64_t columns;

  TENON_INLINE std::int64_t lanes() const { return Whole ? width_of<float> : columns; }

  /// Calls `f(i, address)` for each row of a matrix whose elements have `bytes` each.
  template <class Byte, class F>
  TENON_INLINE void for_each_row(Byte* corner, std::int64_t stride, int bytes, const F& f) const {
    Byte* at = corner + (row * stride + column) * bytes;
    TENON_UNROLL
    for (int i = 0; i < height; ++i) {
      if (!Whole && i >= rows) break;
      if (i > 0) advance(at, stride * bytes);
      f(i, at);
    }
  }

  TENON_INLINE void apply(const Stage& stage, Floats (&values)[height]) const {
    const auto each = [&](const auto& f) TENON_LAMBDA {
      TENON_UNROLL
      for (Floats& value : values) value = f(value);
    };
    const auto* floats = reinterpret_cast<const float*>(stage.data);
    const Floats other = floats != nullptr && stage.kind <= Stage::Kind::divide
                             ? load(floats + column, lanes())
                             : Floats(stage.number);
    const std::int32_t sign = stage.sign;
    switch (stage.kind) {
      using enum Stage::Kind;
      case add: return each([&](Floats v) TENON_LAMBDA { return v + other; });
      case subtract: return each([&](Floats v) TENON_LAMBDA { return v - other; });
      case multiply: return each([&](Floats v) TENON_LAMBDA { return as_rounded(v * other); });
      case divide: return each([&](Floats v) TENON_LAMBDA { return quotient(v, other); });
      case at_least: return each([&](Floats v) TENON_LAMBDA { return greater(other, v); });
      case at_most: return each([&](Floats v) TENON_LAMBDA { return lesser(other, v); });
      case round: return each([](Floats v) TENON_LAMBDA { return xsimd::nearbyint(v); });
      case quantise: {
        const Floats zero_point(stage.zero_point);
        const Floats least(stage.least);
        return each([&](Floats v) TENON_LAMBDA {
          return lesser(other, greater(least, xsimd::nearbyint(v) + zero_point));
        });
      }
      case through_byte:
        return each([&](Floats v) TENON_LAMBDA {
          return byte_values(xsimd::to_int(v) & Integers(0xFF), sign);
        });
      case add_floats:
        return for_each_row(stage.data, output.stage_stride, 4,
                            [&](int i, const std::byte* at) TENON_LAMBDA {
                              values[i] += load(reinterpret_cast<const float*>(at), lanes());
                            });
      case add_bytes: {
        const Floats zero_point(stage.zero_point + static_cast<float>(sign));
        return for_each_row(
            stage.data, output.stage_stride, 1, [&](int i, const std::byte* at) TENON_LAMBDA {
              const Floats code = xsimd::to_float(load_bytes(at, lanes()) ^ Integers(sign));
              values[i] += as_rounded((code - zero_point) * other);
            });
      }
    }
  }

  /// `sum_of(i)` gives the sums of row `i`.
  template <class F>
  TENON_INLINE void finish(const F& sum_of) const {
    const auto store_floats = [&](const auto& value_of) TENON_LAMBDA {
      for_each_row(output.y, output.stride, 4, [&](int i, std::byte* at) TENON_LAMBDA {
        store(reinterpret_cast<float*>(at), value_of(i), lanes());
      });
    };
    if (output.stored == IntegerOutput::Stored::sums) {
      return store_floats([&](int i) TENON_LAMBDA {
        return Floats(__builtin_bit_cast(decltype(Floats::data), sum_of(i)));
      });
    }
    Floats values[height];
    TENON_UNROLL
    for (int i = 0; i < height; ++i) values[i] = to_floats(sum_of(i));
    const Stage* end = output.stages + output.stage_count;
    for (const Stage* stage = output.stages; stage != end; ++stage) apply(*stage, values);
    if (output.stored == IntegerOutput::Stored::floats)
      return store_floats([&](int i) TENON_LAMBDA { return values[i]; });
    for_each_row(output.y, output.stride, 1, [&](int i, std::byte* at) TENON_LAMBDA {
      store_bytes(at, xsimd::to_int(values[i]), lanes());
    });
  }
};

}  // namespace tenon::detail::kernels::simd::TENON_ISA
