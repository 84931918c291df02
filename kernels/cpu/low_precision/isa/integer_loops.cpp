/// Exact products of 8-bit integers, on the vectors of one instruction set.
///
/// Every lane adds the dot product of a word of activations and a word of weights. With VNNI or
/// NEON's dot product, a word is four bytes. The older instruction for bytes saturates, so it
/// serves only weights of reduced range. For others, both sides are widened, and a word is two
/// shorts. All sums wrap, so the zero points can be taken off at the end:
///
///     sum (x - zx)(w - zw)  =  sum x w  -  zx sum (w - zw)  -  zw sum x

#include "cpu/low_precision/isa/integer_stages.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {
namespace {

constexpr std::int64_t lane_count = width_of<float>;
constexpr std::int64_t step_bytes = IntegerLayout::step_bytes;
constexpr int band_rows = IntegerBlock::row_unit;
constexpr int tile_height = band_rows / 2;
constexpr int strip_vectors = register_count == 32 ? 4 : 2;
constexpr std::int64_t strip_width = strip_vectors * lane_count;
constexpr std::int64_t strip_panels = (strip_width + 15) / IntegerLayout::panel_width;

#if defined(__ARM_FEATURE_DOTPROD)
constexpr Activations for_small_weights = Activations::signed_bytes;
#elif defined(__AVX2__)
constexpr Activations for_small_weights = Activations::unsigned_bytes;
#else
constexpr Activations for_small_weights = Activations::shorts;
#endif
constexpr Activations for_any_weights = has_dot_product ? for_small_weights : Activations::shorts;

// On x86 these two are written out, or g++ moves the sums of a tile from register to register.

TENON_INLINE void add_byte_products(Words& sum, Words x, Words w) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
#elif defined(__AVX512F__)
  sum = Words(UnsignedWords(sum) + UnsignedWords(add_halves(multiply_pairs(x, w))));
#elif defined(__AVX2__)
  // There is no register left for these.
  static constexpr Words ones = Words{} + 0x10001;
  Words products;
  asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
      : "+v"(sum), "=&v"(products)
      : "v"(x), "v"(w), "m"(ones));
#else
  sum = add_small_dot(sum, x, w);
#endif
}

TENON_INLINE void add_short_products(Words& sum, Words x, Words w) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#elif defined(__AVX2__)
  Words products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(x), "v"(w));
#elif defined(__SSE2__)
  sum = Words(UnsignedWords(sum) + UnsignedWords(_mm_madd_epi16(__m128i(x), __m128i(w))));
#else
  const int32x4_t low = vmull_s16(vget_low_s16(int16x8_t(x)), vget_low_s16(int16x8_t(w)));
  sum = vaddq_s32(sum, vpaddq_s32(low, vmull_high_s16(int16x8_t(x), int16x8_t(w))));
#endif
}

/// The sums of `band_rows` rows of a strip.
struct Band {
  Words sums[band_rows][strip_vectors];
};

/// The weights of up to `strip_width` columns.
struct Strip {
  const std::byte* weights;
  std::int64_t panel_bytes;
  std::int64_t run_bytes;

  TENON_INLINE std::int64_t offset_of(std::int64_t vector) const {
    return vector * lane_count / IntegerLayout::panel_width * panel_bytes +
           vector * lane_count % IntegerLayout::panel_width * 4;
  }
};

/// The weights that will be needed next. Each step of a tile fetches one line of them.
struct Upcoming {
  std::uintptr_t next;
  std::uintptr_t end;
};

template <bool Wide, int Rows, int Vectors>
[[gnu::noinline]] void multiply_integers(const IntegerBlock& block, const Strip& strip,
                                         const std::byte* const* starts, Upcoming& upcoming,
                                         Words (*to)[strip_vectors]) {
  Words sums[Rows][Vectors]{};
  const std::byte* w = strip.weights;
  const std::uintptr_t ahead =
      upcoming.next < upcoming.end ? upcoming.next - reinterpret_cast<std::uintptr_t>(w) : 0;
  for (std::int64_t run = 0; run < block.layout.runs; ++run) {
    std::int64_t at = block.runs[run];
    const std::int64_t end = at + strip.run_bytes;
    do {
      prefetch(reinterpret_cast<std::uintptr_t>(w) + ahead);
      Words weights[Vectors];
      TENON_UNROLL
      for (int v = 0; v < Vectors; ++v) weights[v] = load_words(w + strip.offset_of(v));
      TENON_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Words x = broadcast_word(starts[r] + at);
        TENON_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          Wide ? add_short_products(sums[r][v], x, weights[v])
               : add_byte_products(sums[r][v], x, weights[v]);
        }
      }
      w += step_bytes;
      at += 4;
    } while (at < end);
  }
  upcoming.next += strip.panel_bytes;
  TENON_UNROLL
  for (int r = 0; r < Rows; ++r) {
    TENON_UNROLL
    for (int v = 0; v < Vectors; ++v) to[r][v] = sums[r][v];
  }
}

template <bool Wide>
void multiply_band(const IntegerBlock& block, const Strip& strip, std::int64_t top,
                   std::int64_t vectors, Upcoming& upcoming, Band& band) {
  for (std::int64_t row = 0; row < smaller(band_rows, block.rows - top); row += tile_height) {
    with_constant<strip_vectors>(vectors, [&]<int Vectors>() {
      with_constant<tile_height>(block.rows - top - row, [&]<int Rows>() {
        multiply_integers<Wide, Rows, Vectors>(block, strip, block.starts + top + row, upcoming,
                                               band.sums + row);
      });
    });
  }
}

/// Each word of four bytes becomes two words of two shorts.
Strip widened(const Strip& strip, std::int64_t vectors, std::byte* room) {
  const Strip wide{room, 2 * strip.panel_bytes, 2 * strip.run_bytes};
  for (std::int64_t at = 0; at < strip.panel_bytes; at += step_bytes) {
    for (std::int64_t v = 0; v < vectors; ++v) {
      const Words bytes = load_words(strip.weights + strip.offset_of(v) + at);
      const auto even = UnsignedWords(Shorts(UnsignedWords(bytes) << 8) >> 8);
      const auto odd = UnsignedWords(Shorts(bytes) >> 8);
      const UnsignedWords first = (even & 0xFFFF) | odd << 16;
      const UnsignedWords second = even >> 16 | (odd & 0xFFFF0000);
      std::byte* to = room + wide.offset_of(v) + 2 * at;
      __builtin_memcpy(to, &first, sizeof first);
      __builtin_memcpy(to + step_bytes, &second, sizeof second);
    }
  }
  return wide;
}

/// The biases, less what the activations' zero point has added to the sums.
TENON_INLINE UnsignedWords offsets_at(const IntegerBlock& block, std::int64_t column) {
  const std::byte* own = block.matrix + 4 * (block.first + column);
  return UnsignedWords(load_words(own)) - UnsignedWords(load_words(own + block.layout.totals)) *
                                              static_cast<std::uint32_t>(block.zero_point);
}

template <bool Whole>
[[gnu::noinline]] void finish_vector(const IntegerBlock& block, const Band& band, std::int64_t top,
                                     std::int64_t column) {
  const UnsignedWords offsets = offsets_at(block, column);
  const std::int64_t vector = column / lane_count % strip_vectors;
  StagedColumn<Whole>{block.output, top, column, block.rows - top, block.columns - column}.finish(
      [&](int i) TENON_LAMBDA { return Words(UnsignedWords(band.sums[i][vector]) + offsets); });
}

void finish_band(const IntegerBlock& block, const Band& band, std::int64_t top, std::int64_t left) {
  for (std::int64_t column = left; column < smaller(block.columns, left + strip_width);
       column += lane_count) {
    const bool is_whole = top + band_rows <= block.rows && column + lane_count <= block.columns;
    (is_whole ? finish_vector<true> : finish_vector<false>)(block, band, top, column);
  }
}

void remove_zero_points(const IntegerBlock& block, const std::uint32_t* row_sums, std::int64_t left,
                        std::int64_t vectors, Band& band) {
  const std::byte* zero_points = block.matrix + block.layout.zero_points + 4 * (block.first + left);
  for (std::int64_t v = 0; v < vectors; ++v) {
    const auto own = UnsignedWords(load_words(zero_points + v * sizeof(Words)));
    for (int i = 0; i < band_rows; ++i)
      band.sums[i][v] = Words(UnsignedWords(band.sums[i][v]) - own * row_sums[i]);
  }
}

template <bool Wide>
void multiply_strips(const IntegerBlock& block) {
  const IntegerLayout& layout = block.layout;
  const auto strip_at = [&](const std::byte* weights, std::int64_t vectors) {
    const Strip strip{weights, layout.panel_bytes, 4 * layout.run_words};
    return Wide ? widened(strip, vectors, block.room) : strip;
  };
  Band band{};
  std::uint32_t row_sums[IntegerBlock::most_rows];
  if (layout.has_zero_points) {
    const Strip ones = strip_at(block.matrix + layout.ones, 1);
    Upcoming none{};
    for (std::int64_t top = 0; top < block.rows; top += band_rows) {
      multiply_band<Wide>(block, ones, top, 1, none, band);
      for (int i = 0; i < band_rows; ++i) row_sums[top + i] = band.sums[i][0][0];
    }
  }
  const Strip all{block.matrix + layout.weights, layout.panel_bytes, 0};
  for (std::int64_t left = 0; left < block.columns; left += strip_width) {
    const std::int64_t vectors = (smaller(strip_width, block.columns - left) - 1) / lane_count + 1;
    const std::byte* weights = all.weights + all.offset_of((block.first + left) / lane_count);
    const Strip strip = strip_at(weights, vectors);
    const std::int64_t strip_bytes = strip_panels * layout.panel_bytes;
    const std::uintptr_t next = reinterpret_cast<std::uintptr_t>(weights) + strip_bytes;
    Upcoming upcoming{next, next + strip_bytes};
    for (std::int64_t top = 0; top < block.rows; top += band_rows) {
      multiply_band<Wide>(block, strip, top, vectors, upcoming, band);
      if (layout.has_zero_points) remove_zero_points(block, row_sums + top, left, vectors, band);
      finish_band(block, band, top, left);
    }
  }
}

/// A byte fills a lane, so its product with a word of weights is that with the word's low half.
[[gnu::noinline]] void filter_vector(const IntegerBlock& block, std::int64_t top,
                                     std::int64_t column, Band& band) {
  const IntegerLayout& layout = block.layout;
  const std::int64_t channel = block.first + column;
  for (int row = 0; row < band_rows; row += tile_height) {
    const std::byte* const* starts = block.starts + top + row;
    const std::byte* w = block.matrix + layout.weights + 4 * channel;
    Words sums[tile_height]{};
    for (std::int64_t tap = 0; tap < layout.runs; ++tap, w += layout.row_bytes) {
      const Words weights = load_words(w);
      const std::int64_t at = block.runs[tap] + channel;
      TENON_UNROLL
      for (int r = 0; r < tile_height; ++r)
        add_short_products(sums[r], Words(load_bytes(starts[r] + at).data), weights);
    }
    TENON_UNROLL
    for (int r = 0; r < tile_height; ++r)
      band.sums[row + r][column / lane_count % strip_vectors] = sums[r];
  }
}

void filter_channels(const IntegerBlock& block) {
  Band band;
  for (std::int64_t top = 0; top < block.rows; top += band_rows) {
    for (std::int64_t left = 0; left < block.columns; left += strip_width) {
      const std::int64_t right = smaller(block.columns, left + strip_width);
      for (std::int64_t column = left; column < right; column += lane_count)
        filter_vector(block, top, column, band);
      finish_band(block, band, top, left);
    }
  }
}

void multiply_block(const IntegerBlock& block) {
  switch (block.layout.kind) {
    using enum IntegerLayout::Kind;
    case full_range: return multiply_strips < for_any_weights == Activations::shorts > (block);
    case reduced_range: return multiply_strips < for_small_weights == Activations::shorts > (block);
    case depthwise: return filter_channels(block);
  }
}

void find_extremes(const float* x, std::int64_t count, float& least, float& greatest) {
  constexpr int chains = 4;
  Floats low[chains]{0, 0, 0, 0};
  Floats high[chains]{0, 0, 0, 0};
  xsimd::batch_bool<float> has_nan(false);
  const auto include = [&](int chain, Floats v) TENON_LAMBDA {
    low[chain] = lesser(v, low[chain]);
    high[chain] = greater(v, high[chain]);
    has_nan = has_nan | xsimd::isnan(v);
  };
  std::int64_t i = 0;
  for (; i + chains * lane_count <= count; i += chains * lane_count) {
    TENON_UNROLL
    for (int chain = 0; chain < chains; ++chain) include(chain, load(x + i + chain * lane_count));
  }
  for (; i < count; i += lane_count) include(0, load(x + i, count - i));
  const Floats lows = lesser(lesser(low[0], low[1]), lesser(low[2], low[3]));
  const Floats highs = greater(greater(high[0], high[1]), greater(high[2], high[3]));
  least = greatest = xsimd::any(has_nan) ? __builtin_nanf("") : 0;
  for (int lane = 0; lane < lane_count; ++lane) {
    if (lows.data[lane] < least) least = lows.data[lane];
    if (highs.data[lane] > greatest) greatest = highs.data[lane];
  }
}

void quantise_floats(const float* x, std::int64_t count, float scale, float zero_point,
                     std::byte* y) {
  for (std::int64_t i = 0; i < count; i += lane_count) {
    const Floats code =
        xsimd::nearbyint(quotient(load(x + i, count - i), Floats(scale))) + Floats(zero_point);
    // NaN becomes 0.
    store_bytes(y + i, xsimd::to_int(lesser(greater(code, Floats(0)), Floats(255))), count - i);
  }
}

}  // namespace

extern constinit const IntegerLoops integer_loops{
    {for_any_weights, for_small_weights, Activations::unsigned_bytes},
    strip_panels,
    multiply_block,
    find_extremes,
    quantise_floats};

}  // namespace tenon::detail::kernels::simd::TENON_ISA
