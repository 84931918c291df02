// Moving elements, and reading arrays at computed positions.

/// `y[o, j] = x[o, indices[j]]`, for elements of `Bytes`. False if an index is out of range.
template <i64 Outer, i64 Size, i64 Count, i64 Bytes>
TENON_HELPER bool gather(const void* x, const i64* indices, void* y) {
  for (i64 o = 0; o < Outer; ++o) {
    for (i64 j = 0; j < Count; ++j) {
      const i64 index = indices[j] < 0 ? indices[j] + Size : indices[j];
      if (u64(index) >= u64(Size)) return false;
      __builtin_memcpy(at<u8>(y, (o * Count + j) * Bytes), at<u8>(x, (o * Size + index) * Bytes),
                       Bytes);
    }
  }
  return true;
}

/// The adjoint of `gather`. It adds to `sums`, which may be of a wider type.
template <i64 Outer, i64 Size, i64 Count, i64 Inner, class T, class Wide>
TENON_HELPER bool scatter(const T* x, const i64* indices, Wide* sums) {
  for (i64 o = 0; o < Outer; ++o) {
    for (i64 j = 0; j < Count; ++j, x += Inner) {
      const i64 index = indices[j] < 0 ? indices[j] + Size : indices[j];
      if (u64(index) >= u64(Size)) return false;
      Wide* row = sums + (o * Size + index) * Inner;
      for (i64 i = 0; i < Inner; ++i) row[i] = op::add(row[i], Wide(x[i]));
    }
  }
  return true;
}

/// The same as `memcpy`, and quicker to start.
TENON_HELPER void copy_bytes(u8* to, const u8* from, i64 bytes) {
  using Word = Vector<u32, widest<u32>>;
  i64 i = 0;
#pragma GCC unroll 4
  for (; i + vector_bytes <= bytes; i += vector_bytes)
    store(at<u32>(to, i), load<Word>(at<u32>(from, i)));
  for (; i + 4 <= bytes; i += 4) __builtin_memcpy(to + i, from + i, 4);
  for (; i < bytes; ++i) to[i] = from[i];
}

/// The last `Capacity` steps of a signal, each of `Step` bytes. The first tap of a causal window
/// reads `Past` steps before the block, and each other one a `Dilation` later.
template <i64 Step, i64 Block, i64 Capacity, i64 Past, i64 Dilation>
struct Ring {
  u8* memory;
  i64 now;

  /// Notes a block, which starts at this position in the whole signal.
  TENON_HELPER Ring(u8* own, const u8* x, i64 position)
      : memory(own), now((position % Capacity + Capacity) % Capacity) {
    const i64 fitting = least(Block, Capacity - now);
    copy_bytes(memory + now * Step, x, fitting * Step);
    copy_bytes(memory, x + fitting * Step, (Block - fitting) * Step);
  }

  TENON_HELPER i64 start_of(i64 tap) const {
    return (now + Capacity - Past + tap * Dilation) % Capacity;
  }

  TENON_HELPER void copy(i64 tap, i64 length, u8* to) const {
    const i64 start = start_of(tap);
    const i64 first = least(length, Capacity - start);
    copy_bytes(to, memory + start * Step, first * Step);
    copy_bytes(to + first * Step, memory, (length - first) * Step);
  }

  /// Notes a block of each signal, and copies out `Length` steps from each of `Parts` taps.
  template <i64 Signals, i64 Parts, i64 Length, i64 Spacing>
  TENON_HELPER static void copy_window(void* rings, const void* x, i64 position, void* window) {
    for (i64 i = 0; i < Signals; ++i) {
      const Ring ring(at<u8>(rings, i * Capacity * Step), at<u8>(x, i * Block * Step), position);
      u8* y = at<u8>(window, i * ((Parts - 1) * Spacing + Length) * Step);
      for (i64 part = 0; part < Parts; ++part) ring.copy(part, Length, y + part * Spacing * Step);
    }
  }

  /// Notes a block, and says how far each tap's own block is from `window`. Only one that wraps
  /// around the ring's end is copied there. The state and the arena are parts of one object.
  template <i64 Taps, class T>
  TENON_HELPER static void find_taps(T* own, const T* x, i64 position, T* window, i64* offsets) {
    const Ring ring(at<u8>(own, 0), at<u8>(x, 0), position);
    for (i64 tap = 0; tap < Taps; ++tap) {
      const bool wraps = ring.start_of(tap) + Block > Capacity;
      T* from = wraps ? at<T>(window, tap * Block * Step) : at<T>(own, ring.start_of(tap) * Step);
      if (wraps) ring.copy(tap, Block, at<u8>(from, 0));
      offsets[tap] = from - window;
    }
  }
};

/// A loop program goes on with zeros after an error, and reports it at its end.
struct Fault {
  static constexpr i64 no_terms = -1;

  bool has_happened = false;
  i64 index = 0;
  i64 extent = 0;
};

enum class Boundary { checked, strict, zero, clamp, wrap, reflect };

/// An element of a dense array, which is found axis by axis: `Place().at(i, 4).at(j, 8)`.
struct Place {
  /// If not, reading gives zero and writing does nothing.
  bool exists = true;
  i64 offset = 0;

  /// For a position that is known to be within range.
  TENON_HELPER Place at(i64 position, i64 size) const {
    return {exists, i64(u64(offset) * size + position)};
  }

  template <Boundary Rule>
  TENON_HELPER Place at(i64 position, i64 size, Fault& fault) const {
    i64 inside = position;
    if (Rule == Boundary::checked && position < 0) inside += size;
    if (Rule > Boundary::zero && size > 0 && u64(position) >= u64(size))
      inside = folded<Rule>(position, size);
    const bool is_inside = u64(inside) < u64(size);
    if (Rule != Boundary::zero && exists && !is_inside) fault.has_happened = true;
    return Place{exists && is_inside, offset}.at(inside, size);
  }

  template <class L, class T>
  TENON_HELPER L read(const T* array) const {
    return exists ? convert<L>(array[offset]) : 0;
  }
  template <class L, class T>
  TENON_HELPER void set(T* array, L value) const {
    if (exists) array[offset] = convert<T>(value);
  }
  template <class L, class T>
  TENON_HELPER void add(T* array, L value) const {
    set(array, op::add(read<L>(array), value));
  }
  /// There is only one thread.
  template <class L, class T>
  TENON_HELPER void add_atomically(T* array, L value) const {
    add(array, value);
  }

  template <Boundary Rule>
  static i64 folded(i64 position, i64 size) {
    if (Rule == Boundary::clamp || size == 1) return position < 0 ? 0 : size - 1;
    const i64 period = Rule == Boundary::wrap ? size : 2 * size - 2;
    const i64 phase = position % period + (position % period < 0 ? period : 0);
    return phase < size ? phase : period - phase;
  }
};
