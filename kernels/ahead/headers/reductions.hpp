// Reductions, scans and pooling. The printer chooses the type `Wide` that terms are combined in,
// and gives the result for no terms as `none`.

template <class To, class From>
TENON_HELPER To lanes_as(From x) {
  if constexpr (width_of<From> == 1) {
    return To(x);
  } else {
    return __builtin_convertvector(x, To);
  }
}

/// Reads elements of the type `T` into a scalar or a vector.
template <class V, class T>
TENON_HELPER V load_as(const T* from) {
  return lanes_as<V>(load<Vector<T, width_of<V>>>(from));
}
template <class V, class T>
TENON_HELPER void store_as(T* to, V v) {
  store(to, lanes_as<Vector<T, width_of<V>>>(v));
}

/// Only f32 has primitives on vectors.
template <class T, class Wide>
constexpr int reducing_width = is_same<T, f32> ? widest<Wide> : 1;

/// `count` terms, `Stride` apart. Four totals take turns, so that none waits for another.
template <class V, i64 Count, i64 Stride, class T, class Combine>
TENON_HELPER V combined(const T* x, Lane<V> none, const Combine& combine) {
  V a = splat<V>(none), b = a, c = a, d = a;
  for (i64 i = 0; i < Count / 4; ++i, x += 4 * Stride) {
    a = combine(a, load_as<V>(x));
    b = combine(b, load_as<V>(x + Stride));
    c = combine(c, load_as<V>(x + 2 * Stride));
    d = combine(d, load_as<V>(x + 3 * Stride));
  }
  for (i64 i = 0; i < Count % 4; ++i) a = combine(a, load_as<V>(x + i * Stride));
  return Count < 4 ? a : combine(combine(a, b), combine(c, d));
}

/// Combines the middle axis of `x[Outer, Count, Inner]`, and divides by `Divisor`.
template <class Wide, i64 Outer, i64 Count, i64 Inner, i64 Divisor, class T, class Combine>
TENON_HELPER void reduce(const T* x, T* y, Wide none, const Combine& combine) {
  constexpr int width = reducing_width<T, Wide>;
  const auto put = [](T* to, auto total) TENON_INLINED {
    store_as(to, Divisor == 1 ? total : op::div(total, splat<decltype(total)>(Divisor)));
  };
  for (i64 o = 0; o < Outer; ++o, x += Count * Inner, y += Inner) {
    if constexpr (Inner == 1 && Count >= 2 * width) {
      constexpr i64 rest = Count % width;
      Wide lanes[width];
      store(lanes, combined<Vector<Wide, width>, Count / width, width>(x, none, combine));
      put(y, combine(combined<Wide, width, 1>(lanes, none, combine),
                     combined<Wide, rest, 1>(x + Count - rest, none, combine)));
    } else {
      in_vectors<Wide, Inner, width>([&](auto like, i64 i) TENON_INLINED {
        put(y + i, combined<decltype(like), Count, Inner>(x + i, none, combine));
      });
    }
  }
}

/// The running totals along the middle axis of `x[Outer, Count, Inner]`.
template <class Wide, i64 Outer, i64 Count, i64 Inner, bool IsExclusive, bool IsReversed, class T,
          class Combine>
TENON_HELPER void scan(const T* x, T* y, Wide none, const Combine& combine) {
  for (i64 o = 0; o < Outer; ++o, x += Count * Inner, y += Count * Inner) {
    in_vectors<Wide, Inner, reducing_width<T, Wide>>([&](auto like, i64 i) TENON_INLINED {
      auto total = splat<decltype(like)>(none);
      for (i64 step = 0; step < Count; ++step) {
        const i64 own = (IsReversed ? Count - 1 - step : step) * Inner + i;
        const auto next = combine(total, load_as<decltype(like)>(x + own));
        store_as(y + own, IsExclusive ? total : next);
        total = next;
      }
    });
  }
}

/// A window along one axis.
struct Slide {
  i64 size, results, taps, stride, dilation, pad_begin, pad_end;

  constexpr i64 start(i64 result) const { return result * stride - pad_begin; }
  /// How many of a window's taps lie before this position.
  constexpr i64 taps_before(i64 result, i64 position) const {
    return least(taps, ceil_div(greatest(position - start(result), 0), dilation));
  }
};

/// Pools `x[batch, depth, height, width, channels]`.
template <i64 Batch, i64 Channels, bool IsMean, bool CountsPadding, class Wide, class T,
          class Combine>
TENON_HELPER void pool(const Slide* slides, const T* x, T* y, Wide none, const Combine& combine) {
  const Slide d = slides[0], h = slides[1], w = slides[2];
  for (i64 line = 0; line < Batch * d.results * h.results; ++line) {
    const i64 i = line / h.results % d.results, j = line % h.results;
    const T* image = x + line / (d.results * h.results) * d.size * h.size * w.size * Channels;
    const i64 a0 = d.taps_before(i, 0), a1 = d.taps_before(i, d.size);
    const i64 b0 = h.taps_before(j, 0), b1 = h.taps_before(j, h.size);
    for (i64 k = 0; k < w.results; ++k, y += Channels) {
      const i64 c0 = w.taps_before(k, 0), c1 = w.taps_before(k, w.size);
      const i64 count = !CountsPadding ? (a1 - a0) * (b1 - b0) * (c1 - c0)
                                       : d.taps_before(i, d.size + d.pad_end) *
                                             h.taps_before(j, h.size + h.pad_end) *
                                             w.taps_before(k, w.size + w.pad_end);
      in_vectors<Wide, Channels, reducing_width<T, Wide>>([&](auto like,
                                                              i64 channel) TENON_INLINED {
        using V = decltype(like);
        V total = splat<V>(none);
        for (i64 a = a0; a < a1; ++a) {
          for (i64 b = b0; b < b1; ++b) {
            const i64 row = (d.start(i) + a * d.dilation) * h.size + h.start(j) + b * h.dilation;
            for (i64 c = c0; c < c1; ++c) {
              const i64 pixel = row * w.size + w.start(k) + c * w.dilation;
              total = combine(total, load_as<V>(image + pixel * Channels + channel));
            }
          }
        }
        store_as(y + channel, IsMean ? op::div(total, splat<V>(greatest(count, 1))) : total);
      });
    }
  }
}
