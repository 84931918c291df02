// Matrix products and convolutions. Each output pixel, or *row*, is a sum over *taps*, each of
// which reads `depth` elements of x. A printed struct `S` gives the sizes:
//
//     y[line * y_line + row * y_row + column] = bias[column] + the sum over tap and k of
//         x[line * x_line + row * x_row + taps[tap] + k * x_step] * weights[tap, k, column]
//
// If it `is_depthwise`, x is read at `column` too. The weights are packed in *panels* of `panel`
// columns, each with its biases first.
//
// Few columns would leave a vector half empty. Then `fold` neighbours along the depth lie side by
// side in the panel, and their partial sums are added at the end.

/// The `Fold` elements at `x`, over and over.
template <class V, int Fold, class T>
TENON_HELPER V repeated(const T* x) {
  if constexpr (Fold == 1)
    return load<V, 0>(x);
  else if constexpr (Fold == width_of<V>)
    return load<V>(x);
  else if constexpr (Fold == 2) {
    // As an integer, the pair is sure to keep its bits.
    using Pairs = Vector<u64, width_of<V> / 2>;
    return bit_cast<V>(splat<Pairs>(bit_cast<u64>(load<Vector<T, 2>>(x))));
  }
#ifdef __AVX512F__
  else if constexpr (width_of<V> == 16)
    return _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(x));
#endif
  else {
    const auto four = load<Vector<T, 4>>(x);
    return __builtin_shufflevector(four, four, 0, 1, 2, 3, 0, 1, 2, 3);
  }
}

/// Every other lane of `a` and then of `b`, from lane `I`.
template <int I, class V>
TENON_HELPER V alternate(V a, V b) {
  if constexpr (width_of<V> == 4) {
    return __builtin_shufflevector(a, b, I, I + 2, I + 4, I + 6);
  } else if constexpr (width_of<V> == 8) {
    return __builtin_shufflevector(a, b, I, I + 2, I + 4, I + 6, I + 8, I + 10, I + 12, I + 14);
  } else {
    return __builtin_shufflevector(a, b, I, I + 2, I + 4, I + 6, I + 8, I + 10, I + 12, I + 14,
                                   I + 16, I + 18, I + 20, I + 22, I + 24, I + 26, I + 28, I + 30);
  }
}

/// Adds up each `Fold` neighbouring lanes of `Count` vectors, and leaves the totals at the front.
template <int Fold, int Count, class V>
TENON_HELPER void unfold(V* sums) {
  if constexpr (Fold > 1) {
    TENON_UNROLLED
    for (int i = 0; i < Count; i += 2) {
      const V a = sums[i], b = sums[least(i + 1, Count - 1)];
      sums[i / 2] = alternate<0>(a, b) + alternate<1>(a, b);
    }
    unfold<Fold / 2, (Count + 1) / 2>(sums);
  }
}

/// `Finish` is the epilogue. It is called with sums, their index in y, and their column.
template <class S, class Finish>
struct Product {
  using T = typename S::T;
  static constexpr int panel_width = S::panel * S::fold;
  static constexpr i64 panel_size = panel_width + S::panel * S::taps * S::depth;
  static constexpr int width = is_real<T> ? least(panel_width, widest<T>) : 1;
  using V = Vector<T, width>;
  /// Such weights come from memory, so each tile fetches a part of what the next strip will need.
  static constexpr bool is_large = S::rows > 4 && (S::columns * S::taps * S::depth > 1 << 16);

  const T* x;
  const i64* taps;
  const T* weights;
  T* y;
  /// Of y's first element, for the epilogue.
  i64 first_index, first_column;
  Finish finish;

  /// Where the weights of a row's vector `v` start.
  static constexpr i64 weights_of(i64 v) {
    return v * width / panel_width * panel_size + v * width % panel_width;
  }

  template <int Rows, int Vectors>
  TENON_HELPER static void add_step(V* sums, const T* from, const T* w) {
    V factors[Vectors];
    TENON_UNROLLED
    for (int v = 0; v < Vectors; ++v) factors[v] = load<V>(w + weights_of(v));
    TENON_UNROLLED
    for (int i = 0; i < Rows * Vectors; ++i) {
      const T* row = from + i / Vectors * S::x_row;
      const V factor =
          S::is_depthwise ? load<V>(row + i % Vectors * width) : repeated<V, S::fold>(row);
      sums[i] = op::fma(factor, factors[i % Vectors], sums[i]);
    }
  }

  /// The error of a running sum grows with its length, so a long one is summed in runs.
  template <int Rows, int Vectors>
  TENON_HELPER void add_terms(V* sums, const T* from, const T* w, i64 ahead) const {
    constexpr i64 run = 256;
    constexpr bool is_long = S::taps * S::depth > run * S::fold;
    V totals[Rows * Vectors];
    TENON_UNROLLED
    for (int i = 0; i < Rows * Vectors; ++i) {
      sums[i] = load<V>(w + weights_of(i % Vectors));
      totals[i] = V{};
    }
    for (i64 tap = 0, pending = 0; tap < S::taps; ++tap) {
      const T* next = from + (S::taps == 1 ? 0 : taps[tap]);
      for (i64 start = 0; start < S::depth; start += run) {
        const i64 count = S::depth <= run ? S::depth : least(run, S::depth - start);
#pragma GCC unroll 2
        for (i64 k = 0; k < count; k += S::fold, next += S::fold * S::x_step) {
          add_step<Rows, Vectors>(sums, next, w += panel_width);
          if constexpr (is_large) __builtin_prefetch(w + ahead, 0, 2);
        }
        if (!is_long || (pending += count) < run) continue;
        pending = 0;
        TENON_UNROLLED
        for (int i = 0; i < Rows * Vectors; ++i)
          totals[i] = op::add(totals[i], sums[i]), sums[i] = V{};
      }
    }
    TENON_UNROLLED
    for (int i = 0; i < Rows * Vectors && is_long; ++i) sums[i] = op::add(sums[i], totals[i]);
  }

  /// A tile is as many results as the registers hold.
  template <int Rows, int Vectors, i64 Columns>
  TENON_HELPER void tile(i64 line, i64 row, i64 first_vector) const {
    const i64 column = first_vector * width / S::fold;
    const i64 index = line * S::y_line + row * S::y_row + column;
    V sums[Rows * Vectors];
    add_terms<Rows, Vectors>(
        sums, x + line * S::x_line + row * S::x_row + (S::is_depthwise ? column : 0),
        weights + weights_of(first_vector), weights_of(Vectors + row / Rows % Vectors));
    unfold<S::fold, Rows * Vectors>(sums);

    const auto put = [&](auto results, i64 r, i64 c) TENON_INLINED {
      const i64 own = index + r * S::y_row + c;
      store(y + own, finish(results, first_index + own, first_column + column + c));
    };
    constexpr int held = Vectors * width / S::fold;
    // A vector may hold several rows, if they follow each other in y.
    if constexpr (held == Columns &&
                  (held % width == 0 || (held == S::y_row && Rows * held % width == 0))) {
      TENON_UNROLLED
      for (int i = 0; i < Rows * held; i += width) put(sums[i / width], i / held, i % held);
    } else {
      T results[Rows * Vectors * width];
      TENON_UNROLLED
      for (int i = 0; i < Rows * held; i += width) store(results + i, sums[i / width]);
      for (int r = 0; r < Rows; ++r) {
        in_vectors<T, Columns, width>([&](auto like, i64 c) TENON_INLINED {
          put(load<decltype(like)>(results + r * held + c), r, c);
        });
      }
    }
  }

  /// All rows of some columns, whose weights then stay in the cache.
  template <int Vectors, i64 Columns>
  TENON_HELPER void strip(i64 first_vector) const {
    constexpr i64 most = least(16, greatest(1, vector_registers * 3 / 4 / Vectors));
    constexpr int rows = ceil_div(S::rows, ceil_div(S::rows, most));
    for (i64 line = 0; line < S::lines; ++line) {
      for (i64 row = 0; row + rows <= S::rows; row += rows)
        tile<rows, Vectors, Columns>(line, row, first_vector);
      if constexpr (S::rows % rows > 0)
        tile<S::rows % rows, Vectors, Columns>(line, S::rows - S::rows % rows, first_vector);
    }
  }

  TENON_HELPER void run() const {
    constexpr int vectors = S::rows == 1 ? 8 : S::rows < 4 ? 4 : vector_registers / 8;
    constexpr i64 columns = vectors * width / S::fold;
    constexpr i64 rest = S::columns % columns;
    if constexpr (S::columns >= columns) {
      for (i64 i = 0; i < S::columns / columns; ++i) strip<vectors, columns>(i * vectors);
    }
    if constexpr (rest > 0)
      strip<ceil_div(rest * S::fold, width), rest>(S::columns / columns * vectors);
  }
};

template <class S, class T, class Finish>
TENON_HELPER void product(const T* x, const i64* taps, const T* weights, T* y, i64 index,
                          i64 column, Finish finish) {
  Product<S, Finish>{x, taps, weights, y + index, index, column, finish}.run();
}
