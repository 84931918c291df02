/// Products with narrow matrices, on the vectors of one instruction set.

#include "cpu/low_precision/narrow_loops.hpp"

#include "cpu/isa/reduce.hpp"
#include "cpu/low_precision/isa/dot.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {
namespace {

using Kind = NarrowLayout::Kind;

constexpr std::int64_t width = width_of<float>;
constexpr std::int64_t panel_width = NarrowLayout::panel_width;
constexpr int panel_span = panel_width / width;
/// How far ahead a single row fetches its weights, which come from memory.
constexpr std::int64_t bytes_ahead = 2048;

// NOLINTBEGIN(*-use-using): an alias would lose the attribute.
typedef std::uint16_t Halves __attribute__((vector_size(width * 2)));
typedef std::uint8_t Bytes __attribute__((vector_size(width)));
// NOLINTEND(*-use-using)

template <class Narrow>
TENON_INLINE Narrow load_narrow(const std::byte* from) {
  Narrow lanes;
  __builtin_memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

TENON_INLINE Floats as_floats(UnsignedWords bits) {
  return __builtin_bit_cast(decltype(Floats::data), bits);
}

template <Kind Half>
TENON_INLINE Floats load_halves(const std::byte* from) {
  const auto halves = load_narrow<Halves>(from);
#if defined(__AVX512F__)
  if constexpr (Half == Kind::f16) return _mm512_cvtph_ps(__m256i(halves));
  const auto bits = UnsignedWords(_mm512_cvtepu16_epi32(__m256i(halves)));
#elif defined(__F16C__)
  if constexpr (Half == Kind::f16) return _mm256_cvtph_ps(__m128i(halves));
  const auto bits = UnsignedWords(_mm256_cvtepu16_epi32(__m128i(halves)));
#else
  const auto bits = __builtin_convertvector(halves, UnsignedWords);
#endif
  if constexpr (Half == Kind::bf16) return as_floats(bits << 16);
  const UnsignedWords magnitude = bits & 0x7FFF;
  const auto subnormal =
      __builtin_bit_cast(UnsignedWords, to_floats(Words(magnitude)).data * 0x1p-24F);
  const UnsignedWords shifted = magnitude << 13;
  const UnsignedWords normal = magnitude >= 0x7C00 ? shifted | 0x7F800000 : shifted + (112U << 23);
  return as_floats((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

/// Walks along the blocks of one vector of columns.
template <int Bits>
struct Blocks {
  static constexpr int planes = 8 / Bits;
  static constexpr int middle = 1 << (Bits - 1);
  static constexpr std::int64_t word_bytes = panel_width * 4;

  const std::byte* at;
  const std::byte* zeros;

  Blocks() = default;
  TENON_INLINE Blocks(const NarrowColumns& b, std::int64_t column) {
    const std::byte* panel = b.matrix + column / panel_width * b.layout.panel_bytes;
    at = panel + column % panel_width * 4;
    zeros = panel + b.layout.blocks * b.layout.block_bytes +
            column % panel_width * (b.layout.zero_bytes / panel_width);
  }

  TENON_INLINE Floats next_scales() { return load(reinterpret_cast<const float*>(step())); }
  TENON_INLINE Words next_words() { return load_words(step()); }
  TENON_INLINE Floats next_zeros(Kind kind) {
    if (kind == Kind::symmetric) return Floats(0.0F) + float{middle};
    const std::byte* own = zeros;
    zeros += kind == Kind::byte_zeros ? panel_width : word_bytes;
    if (kind == Kind::float_zeros) return load(reinterpret_cast<const float*>(own));
    return to_floats(__builtin_convertvector(load_narrow<Bytes>(own), Words));
  }

  /// Four neighbouring codes in the bytes of each lane.
  TENON_INLINE static Words plane(Words words, int number) {
    return Words(UnsignedWords(words) >> number * Bits & ((1U << Bits) - 1) * 0x01010101);
  }
  /// The code of a word's step `k`.
  TENON_INLINE static Floats code(Words words, int k) {
    const UnsignedWords shifted = UnsignedWords(words) >> (k % 4 * 8 + k / 4 * Bits);
    return to_floats(Words(shifted & ((1 << Bits) - 1)));
  }

 private:
  TENON_INLINE const std::byte* step() {
    at += word_bytes;
    return at - word_bytes;
  }
};

TENON_INLINE void prefetch_after(const std::byte* weights) {
  __builtin_prefetch(reinterpret_cast<const void*>(  // NOLINT(*-no-int-to-ptr)
      reinterpret_cast<std::uintptr_t>(weights) + bytes_ahead));
}

TENON_INLINE const std::byte* first_half(const NarrowColumns& b, std::int64_t column) {
  return b.matrix + column / panel_width * b.layout.panel_bytes + column % panel_width * 2;
}

/// Calls `halves.operator()<kind>()` or `codes.operator()<bits>()`.
TENON_INLINE void with_format(const NarrowLayout& layout, const auto& halves, const auto& codes) {
  if (layout.kind == Kind::f16) return halves.template operator()<Kind::f16>();
  if (layout.kind == Kind::bf16) return halves.template operator()<Kind::bf16>();
  if (layout.bits == 2) return codes.template operator()<2>();
  layout.bits == 4 ? codes.template operator()<4>() : codes.template operator()<8>();
}

template <int Bits>
void widen_codes(const NarrowLayout& layout, Blocks<Bits> blocks, float* to, std::int64_t stride) {
  constexpr int steps = 32 / Bits;
  const NarrowLayout own = layout;
  for (std::int64_t block = 0; block < own.blocks; ++block) {
    const Floats scale = blocks.next_scales();
    const Floats zero = blocks.next_zeros(own.kind);
    for (std::int64_t done = 0; done < own.block_size; done += steps) {
      prefetch_after(blocks.at);
      const Words words = blocks.next_words();
      TENON_UNROLL
      for (int k = 0; k < steps; ++k, to += stride)
        store(to, (blocks.code(words, k) - zero) * scale);
    }
  }
}

void widen(const NarrowColumns& b, float* to, std::int64_t stride) {
  for (std::int64_t column = b.first; column < b.first + b.count; column += width, to += width) {
    const auto halves = [&, depth = b.layout.depth]<Kind Half>() {
      const std::byte* from = first_half(b, column);
      for (std::int64_t k = 0; k < depth; ++k, from += panel_width * 2) {
        prefetch_after(from);
        store(to + k * stride, load_halves<Half>(from));
      }
    };
    with_format(b.layout, halves,
                [&]<int Bits>() { widen_codes<Bits>(b.layout, {b, column}, to, stride); });
  }
}

/// Adds the bias, and finishes as many of these columns as the output has.
template <int Rows, int Vectors>
TENON_INLINE void finish_columns(Floats (&sums)[Rows][Vectors], const Output<float>& output,
                                 std::int64_t row, std::int64_t column, std::int64_t columns) {
  TENON_UNROLL
  for (int v = 0; v < Vectors; ++v, column += width) {
    if (column >= columns) return;
    const Floats bias = output.bias ? load(output.bias + column, columns - column) : Floats(0.0F);
    Floats strip[Rows][1];
    TENON_UNROLL
    for (int r = 0; r < Rows; ++r) strip[r][0] = sums[r][v] + bias;
    finish(strip, output, row * output.stride + column, columns - column);
  }
}

/// Sums of one panel for a single row. There are several, to hide the latency of an addition.
struct RowSums {
  static constexpr int ways = panel_span == 1 ? 4 : 2;

  Floats partial[panel_span][ways];

  TENON_INLINE RowSums() {
    TENON_UNROLL
    for (int i = 0; i < panel_span * ways; ++i) partial[i / ways][i % ways] = Floats(0.0F);
  }
  TENON_INLINE void add(int v, int k, float x, Floats weights) {
    partial[v][k % ways] = multiply_add(Floats(x), weights, partial[v][k % ways]);
  }
  TENON_INLINE Floats total(int v) const {
    const Floats pair = partial[v][0] + partial[v][1];
    return ways == 2 ? pair : pair + (partial[v][ways - 2] + partial[v][ways - 1]);
  }
};

template <Kind Half>
TENON_INLINE void add_row_of_halves(Floats (&totals)[panel_span], const float* x,
                                    const std::byte* weights, std::int64_t depth) {
  // Short sums stay accurate.
  constexpr std::int64_t run = 256;
  for (const float* const end = x + depth; x < end;) {
    RowSums sums;
    const auto add_step = [&](int k) TENON_LAMBDA {
      TENON_UNROLL
      for (int v = 0; v < panel_span; ++v)
        sums.add(v, k, *x, load_halves<Half>(weights + v * width * 2));
      ++x;
      weights += panel_width * 2;
    };
    const float* const stop = x + smaller(run, end - x);
    while (stop - x >= 4) {
      TENON_UNROLL
      for (int k = 0; k < 4; ++k) {
        if (k % 2 == 0) prefetch_after(weights);
        add_step(k);
      }
    }
    while (x < stop) add_step(0);
    TENON_UNROLL
    for (int v = 0; v < panel_span; ++v) totals[v] += sums.total(v);
  }
}

template <int Bits>
TENON_INLINE void add_row_of_codes(Floats (&totals)[panel_span], const float* x,
                                   const NarrowColumns& b, std::int64_t column) {
  constexpr int steps = 32 / Bits;
  const NarrowLayout layout = b.layout;
  Blocks<Bits> blocks[panel_span];
  TENON_UNROLL
  for (int v = 0; v < panel_span; ++v) blocks[v] = {b, column + v * width};
  for (std::int64_t block = 0; block < layout.blocks; ++block) {
    Floats scales[panel_span];
    Floats zeros[panel_span];
    prefetch_after(blocks[0].at);
    TENON_UNROLL
    for (int v = 0; v < panel_span; ++v) {
      scales[v] = blocks[v].next_scales();
      zeros[v] = blocks[v].next_zeros(layout.kind);
    }
    RowSums sums;
    for (const float* const end = x + layout.block_size; x < end; x += steps) {
      prefetch_after(blocks[0].at);
      TENON_UNROLL
      for (int v = 0; v < panel_span; ++v) {
        const Words words = blocks[v].next_words();
        TENON_UNROLL
        for (int k = 0; k < steps; ++k) sums.add(v, k, x[k], blocks[v].code(words, k) - zeros[v]);
      }
    }
    TENON_UNROLL
    for (int v = 0; v < panel_span; ++v)
      totals[v] = multiply_add(sums.total(v), scales[v], totals[v]);
  }
}

void multiply_row(const float* x, const NarrowColumns& b, const Output<float>& output) {
  for (std::int64_t column = 0; column < b.count; column += panel_width) {
    Floats totals[1][panel_span];
    TENON_UNROLL
    for (Floats& total : totals[0]) total = Floats(0.0F);
    with_format(
        b.layout,
        [&]<Kind Half>() TENON_LAMBDA {
          add_row_of_halves<Half>(totals[0], x, first_half(b, b.first + column), b.layout.depth);
        },
        [&]<int Bits>()
            TENON_LAMBDA { add_row_of_codes<Bits>(totals[0], x, b, b.first + column); });
    finish_columns(totals, output, 0, column, b.count);
  }
}

/// A NaN or an infinity gets into the scale, and so into every sum.
void round_row(const float* x, const NarrowLayout& layout, RoundedStrip* to, std::int64_t stride) {
  // Adding this leaves no bits for a fraction, so it rounds to the nearest integer.
  const Floats shifter(0x1.8p23F);
  const std::int64_t length = smaller(layout.block_size, RoundedStrip::longest);
  for (const float* const end = x + layout.blocks * layout.block_size; x < end;
       x += length, to += stride) {
    Floats peaks(0.0F);
    for (std::int64_t k = 0; k < length; k += width)
      peaks = combine<Primitive::max>(xsimd::abs(load(x + k)), peaks);
    const float scale = reduce_lanes<Primitive::max, width / 2>(peaks, float_lanes) / 127;
    Floats sums(0.0F);
    for (std::int64_t k = 0; k < length; k += width) {
      const Floats ratio = quotient(load(x + k), Floats(scale > 0 ? scale : 1));
      const Floats codes =
          (greater(lesser(ratio, Floats(127.0F)), Floats(-127.0F)) + shifter) - shifter;
      const auto bytes = __builtin_convertvector(__builtin_convertvector(codes.data, Words), Bytes);
      __builtin_memcpy(to->codes + k, &bytes, sizeof bytes);
      sums += codes;
    }
    to->scale = scale;
    to->sum = reduce_lanes<Primitive::add, width / 2>(sums, float_lanes);
    to->centring = -static_cast<std::int32_t>(to->sum) * (1 << (layout.bits - 1));
  }
}

constexpr int tile_rows = register_count == 32 ? 6 : 4;
constexpr int tile_vectors = 2;

/// The exact dot products of one strip. Without an instruction for them, small codes are summed in
/// 16 bits, which 32 of 15 times 127 do not overflow in pairs.
template <int Bits>
struct StripSum {
  static constexpr bool is_short = Bits < 8 && !has_dot_product;

  Words sum;

  TENON_INLINE void start(const RoundedStrip& x) {
    sum = is_short ? Words{} : broadcast_word(&x.centring);
  }
  TENON_INLINE void add(Words codes, Words x) {
    if constexpr (is_short) {
      sum = Words(Shorts(sum) + multiply_pairs(codes, x));
    } else {
      sum = Bits == 8 ? add_dot(sum, codes, x) : add_small_dot(sum, codes, x);
    }
  }
  TENON_INLINE Floats total(const RoundedStrip& x) const {
    return to_floats(is_short ? add_halves(Shorts(sum)) + x.centring : sum);
  }
};

template <int Bits, int Rows>
class RoundedTile {
 public:
  TENON_INLINE RoundedTile(const NarrowColumns& b, std::int64_t column) {
    TENON_UNROLL
    for (int v = 0; v < tile_vectors; ++v) blocks_[v] = {b, column + v * width};
    each([&](int r, int v) TENON_LAMBDA { totals[r][v] = Floats(0.0F); });
  }

  TENON_INLINE void add_blocks(const RoundedStrip* x, const NarrowLayout layout) {
    const std::int64_t length = smaller(layout.block_size, RoundedStrip::longest);
    for (std::int64_t block = 0; block < layout.blocks; ++block) {
      const Blocks<Bits> start[tile_vectors]{blocks_[0], blocks_[1]};
      TENON_UNROLL
      for (Blocks<Bits>& own : blocks_) {
        if constexpr (Rows == 1) prefetch_after(own.at);
        own.next_scales();
        own.zeros += layout.zero_bytes;
      }
      for (std::int64_t done = 0; done < layout.block_size; done += length, x += Rows) {
        StripSum<Bits> sums[Rows][tile_vectors];
        each([&](int r, int v) TENON_LAMBDA { sums[r][v].start(x[r]); });
        for (std::int64_t k = 0; k < length; k += 32 / Bits) add_words(sums, x, k);
        TENON_UNROLL
        for (int v = 0; v < tile_vectors; ++v) scale(sums, x, v, start[v], layout.kind);
      }
    }
  }

  Floats totals[Rows][tile_vectors];

 private:
  TENON_INLINE static void each(const auto& f) {
    TENON_UNROLL
    for (int i = 0; i < Rows * tile_vectors; ++i) f(i / tile_vectors, i % tile_vectors);
  }

  TENON_INLINE void add_words(StripSum<Bits> (&sums)[Rows][tile_vectors], const RoundedStrip* x,
                              std::int64_t k) {
    Words words[tile_vectors];
    TENON_UNROLL
    for (int v = 0; v < tile_vectors; ++v) {
      if (Rows == 1 && v % panel_span == 0) prefetch_after(blocks_[v].at);
      words[v] = blocks_[v].next_words();
    }
    TENON_UNROLL
    for (int plane = 0; plane < Blocks<Bits>::planes; ++plane, k += 4) {
      each([&](int r, int v) TENON_LAMBDA {
        sums[r][v].add(Blocks<Bits>::plane(words[v], plane), broadcast_word(x[r].codes + k));
      });
    }
  }

  TENON_INLINE void scale(const StripSum<Bits> (&sums)[Rows][tile_vectors], const RoundedStrip* x,
                          int v, Blocks<Bits> block, Kind kind) {
    const Floats scales = block.next_scales();
    const auto add_all = [&](const auto& dot) TENON_LAMBDA {
      TENON_UNROLL
      for (int r = 0; r < Rows; ++r)
        totals[r][v] = multiply_add(dot(r) * scales, Floats(x[r].scale), totals[r][v]);
    };
    if (kind == Kind::symmetric)
      return add_all([&](int r) TENON_LAMBDA { return sums[r][v].total(x[r]); });
    const Floats excess = Floats(float{Blocks<Bits>::middle}) - block.next_zeros(kind);
    add_all([&](int r) TENON_LAMBDA {
      return multiply_add(excess, Floats(x[r].sum), sums[r][v].total(x[r]));
    });
  }

  Blocks<Bits> blocks_[tile_vectors];
};

template <int Bits, int Rows>
[[gnu::noinline]] void multiply_tile(const RoundedStrip* x, const NarrowColumns& b,
                                     const Output<float>& output, std::int64_t row,
                                     std::int64_t column) {
  RoundedTile<Bits, Rows> tile(b, b.first + column);
  tile.add_blocks(x, b.layout);
  finish_columns(tile.totals, output, row, column, b.count);
}

void multiply_rounded(const RoundedStrip* x, std::int64_t rows, const NarrowColumns& b,
                      const Output<float>& output) {
  const std::int64_t strips =
      b.layout.blocks * b.layout.block_size / smaller(b.layout.block_size, RoundedStrip::longest);
  const auto codes = [&]<int Bits>() {
    for (std::int64_t column = 0; column < b.count; column += tile_vectors * width) {
      for (std::int64_t row = 0; row < rows; row += tile_rows) {
        with_constant<tile_rows>(rows - row, [&]<int Rows>() {
          multiply_tile<Bits, Rows>(x + row * strips, b, output, row, column);
        });
      }
    }
  };
  with_format(b.layout, []<Kind>() {}, codes);
}

}  // namespace

extern constinit const NarrowLoops narrow_loops{tile_rows, widen, multiply_row, round_row,
                                                multiply_rounded};

}  // namespace tenon::detail::kernels::simd::TENON_ISA
