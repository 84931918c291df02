#pragma once

/// The micro-kernel of matrix products and convolutions.

#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

inline constexpr int panel_vectors = register_count / 8;

/// The sums, one row of the panel and two temporaries fill the vector registers.
template <int Vectors>
inline constexpr int tallest_tile =
    smaller(most_tile_rows, (register_count - Vectors - 2) / Vectors);

template <int Rows, int Vectors, class T>
TENON_INLINE void add_outer_product(Vector<T> (&sums)[Rows][Vectors], const T* (&rows)[Rows],
                                    std::int64_t k, const T* panel) {
  Vector<T> weights[Vectors];
  TENON_UNROLL
  for (int v = 0; v < Vectors; ++v) weights[v] = Vector<T>::load_aligned(panel + v * width_of<T>);
  TENON_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Vector<T> value(rows[r][k]);
    TENON_UNROLL
    for (int v = 0; v < Vectors; ++v) accumulate(sums[r][v], value, weights[v]);
  }
}

// Neighbouring lanes of a *half* hold an even and an odd step of one column. Of every four columns,
// the first two are in one half and the last two in the other.
template <int Half>
constexpr int half_lane(int i) {
  return i / 4 * 4 + 2 * Half + i % 4 / 2 + i % 2 * width_of<float>;
}
template <int Step>
constexpr int step_lane(int i) {
  return i / 4 * 4 + i % 2 * 2 + Step + i % 4 / 2 * width_of<float>;
}

/// Two steps of a panel that is one vector wide.
template <int Rows>
TENON_INLINE void add_paired_products(Floats (&halves)[Rows][2], const float* (&rows)[Rows],
                                      std::int64_t k, const float* panel) {
  const Floats even = in_register(load(panel));
  const Floats odd = in_register(load(panel + width_of<float>));
  const Floats first = shuffle<half_lane<0>>(even, odd, float_lanes);
  const Floats second = shuffle<half_lane<1>>(even, odd, float_lanes);
  TENON_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Floats pair = broadcast_pair(rows[r] + k);
    halves[r][0] = multiply_add(pair, first, halves[r][0]);
    halves[r][1] = multiply_add(pair, second, halves[r][1]);
  }
}

template <int Rows>
TENON_INLINE void add_halves(Floats (&sums)[Rows][1], Floats (&halves)[Rows][2]) {
  TENON_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const auto& [first, second] = halves[r];
    sums[r][0] += shuffle<step_lane<0>>(first, second, float_lanes) +
                  shuffle<step_lane<1>>(first, second, float_lanes);
  }
}

template <int Rows, int Vectors, class T>
TENON_INLINE void start_sums(Vector<T> (&sums)[Rows][Vectors], const T* biases,
                             std::int64_t last_count) {
  TENON_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const std::int64_t count = v + 1 < Vectors ? width_of<T> : last_count;
    const Vector<T> bias = biases ? load(biases + v * width_of<T>, count) : Vector<T>(0);
    TENON_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r][v] = bias;
  }
}

/// Fetches a tile of the output or the residual while its sums are computed.
template <int Rows, int Vectors, class T>
TENON_INLINE void prefetch_tile(const T* corner, std::int64_t stride) {
  TENON_UNROLL
  for (int r = 0; r < Rows; ++r) {
    if (r > 0) advance(corner, stride);
    TENON_UNROLL
    for (int j = 0; j < Vectors * width_of<T>; j += line_bytes / sizeof(T))
      __builtin_prefetch(corner + j);
  }
}

template <int Rows, int Vectors, class T>
TENON_INLINE void prefetch_output(const Output<T>& output, std::int64_t at) {
  prefetch_tile<Rows, Vectors>(output.y + at, output.stride);
  if (output.residual != nullptr) prefetch_tile<Rows, Vectors>(output.residual + at, output.stride);
}

/// `ahead` is the next address to prefetch, and moves on by `pace` bytes for each row of the panel.
template <int Rows, int Vectors, class T>
TENON_INLINE void add_products(Vector<T> (&sums)[Rows][Vectors], const ProductBlock<T>& block,
                               std::int64_t first, std::uintptr_t& ahead, std::int64_t pace) {
  constexpr std::int64_t panel_width = Vectors * width_of<T>;
  constexpr int row_bytes = panel_width * sizeof(T);
  // A narrow row does too little in one step to carry a prefetch and the loop's own counting.
  constexpr int unroll = row_bytes <= line_bytes ? 4 : 1;
  // So few rows must be all that there are, and so pass over the weights at the pace of memory.
  constexpr int prefetched = Rows <= 3 ? unroll * row_bytes : 1;
  constexpr bool by_pairs = broadcasts_pairs && Vectors == 1 && sizeof(T) == 4;
  Floats halves[Rows][2];
  TENON_UNROLL
  for (auto& row : halves) row[0] = row[1] = Floats(0.0F);
  const std::int64_t step = block.step;
  const T* panel = block.panel;
  const T* const* starts = block.starts + (block.indirection.rows < block.rows ? 0 : first);
  const std::int64_t skipped = block.skip * step + first * block.indirection.stride;
  for (std::int64_t segment = 0; segment < block.segments;
       ++segment, starts += block.indirection.rows) {
    const T* rows[Rows];
    TENON_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = starts[r];
    const T* const end = panel + block.segment_length * panel_width;
    std::int64_t k = skipped;
    for (; unroll > 1 && step == 1 && end - panel >= unroll * panel_width;
         k += unroll, panel += unroll * panel_width, ahead += unroll * pace) {
      TENON_UNROLL
      for (int line = 0; line < prefetched; line += line_bytes) prefetch(ahead + line);
      TENON_UNROLL
      for (int u = 0; u < unroll; u += by_pairs ? 2 : 1) {
        if constexpr (by_pairs) {
          add_paired_products(halves, rows, k + u, panel + u * panel_width);
        } else {
          add_outer_product(sums, rows, k + u, panel + u * panel_width);
        }
      }
    }
    for (; panel != end; k += step, panel += panel_width, ahead += pace) {
      TENON_UNROLL
      for (int line = 0; line < prefetched / unroll; line += line_bytes) prefetch(ahead + line);
      add_outer_product(sums, rows, k, panel);
    }
  }
  if constexpr (by_pairs) {
    if (block.segment_length >= unroll) add_halves(sums, halves);
  }
}

/// Evenly spaced rows of one element times one vector. With nothing to sum, the set-up of an
/// ordinary tile would be most of the work.
template <int Rows, class T>
TENON_INLINE void multiply_outer(const ProductBlock<T>& block, std::int64_t first,
                                 std::int64_t last) {
  const Output<T> output = block.output;
  const std::int64_t columns = block.columns;
  const std::int64_t stride = block.indirection.stride;
  const Vector<T> weights = load(block.panel);
  const Vector<T> bias = output.bias ? load(output.bias, columns) : Vector<T>(0);
  for (const T* x = block.starts[0] + first * stride; first < last; first += Rows) {
    Vector<T> sums[Rows][1];
    TENON_UNROLL
    for (int r = 0; r < Rows; ++r) {
      sums[r][0] = multiply_add(Vector<T>(*x), weights, bias);
      advance(x, stride);
    }
    finish(sums, output, first * output.stride, columns);
  }
}

inline constexpr int plain_unroll = 4;

/// A chain is *plain* if its slices are parts of one contiguous segment, and leave no remainder of
/// columns or of unrolled steps. Returns its last slice if so, and otherwise null.
template <class T>
TENON_INLINE const ProductBlock<T>* end_of_plain_chain(const ProductBlock<T>& block) {
  if (block.step != 1 || block.columns % width_of<T> != 0) return nullptr;
  for (const ProductBlock<T>* slice = &block;; slice = slice->next) {
    if (slice->segments != 1 || slice->starts != block.starts) return nullptr;
    if (slice->segment_length == 0 || slice->segment_length % plain_unroll != 0) return nullptr;
    if (slice->next == nullptr) return slice;
  }
}

/// Gives the same bits as `multiply_tiles` on each slice of a plain chain, but sets a tile up only
/// once, and keeps its partial sums on the stack. Large products spend nearly all their time here.
template <int Rows, int Vectors, class T>
[[gnu::noinline]] void multiply_plain(const ProductBlock<T>& block, const Output<T>& output,
                                      std::int64_t first, std::int64_t last, std::uintptr_t ahead,
                                      std::int64_t pace) {
  constexpr std::int64_t panel_width = Vectors * width_of<T>;
  alignas(line_bytes) T partial[Rows * panel_width];
  for (; first < last; first += Rows) {
    const std::int64_t at = first * output.stride;
    Vector<T> sums[Rows][Vectors];
    start_sums(sums, block.resumes ? nullptr : output.bias, width_of<T>);
    if (block.is_cold) prefetch_output<Rows, Vectors>(output, at);
    const T* const* starts = block.starts + (block.indirection.rows < block.rows ? 0 : first);
    const T* rows[Rows];
    TENON_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = starts[r];
    std::int64_t k = block.skip + first * block.indirection.stride;
    const T* panel = block.panel;
    for (const ProductBlock<T>* slice = &block;; slice = slice->next) {
      const std::int64_t end = k + slice->segment_length;
      // The processor's own prefetcher would find the next tile's rows only after some misses.
      if (slice != &block && slice->next == nullptr && first + Rows + Rows <= block.rows) {
        const std::int64_t stride = block.indirection.stride;
        prefetch_tile<Rows, 2 * Vectors>(rows[0] + block.skip + (first + Rows) * stride, stride);
      }
      do {
        prefetch(ahead);
        TENON_UNROLL
        for (int u = 0; u < plain_unroll; ++u) {
          add_outer_product(sums, rows, k + u, panel + u * panel_width);
        }
        ahead += plain_unroll * pace;
        panel += plain_unroll * panel_width;
        k += plain_unroll;
      } while (k != end);
      if (slice != &block) {
        add_tile(sums, partial, panel_width, width_of<T>);
      } else if (block.resumes) {
        add_tile(sums, output.y + at, output.stride, width_of<T>);
      }
      if (slice->next == nullptr) break;
      finish(sums, Output<T>{partial, panel_width}, 0, width_of<T>);
      start_sums<Rows, Vectors, T>(sums, nullptr, width_of<T>);
    }
    finish(sums, output, at, width_of<T>);
  }
}

/// One slice of the rows from `first` up to `last`, in tiles of `Rows`.
template <int Rows, int Vectors, class T>
[[gnu::noinline]] void multiply_tiles(const ProductBlock<T>& block, std::int64_t first,
                                      std::int64_t last, std::uintptr_t ahead, std::int64_t pace) {
  if constexpr (Rows == most_tile_rows && Vectors == 1 && sizeof(T) == 4) {
    const bool is_outer = block.segments * block.segment_length == 1 && !block.resumes;
    if (is_outer && block.indirection.rows < block.rows)
      return multiply_outer<Rows>(block, first, last);
  }
  const std::int64_t last_count = block.columns - (Vectors - 1) * width_of<T>;
  for (; first < last; first += Rows) {
    const std::int64_t at = first * block.output.stride;
    Vector<T> sums[Rows][Vectors];
    start_sums(sums, block.resumes ? nullptr : block.output.bias, last_count);
    if (block.is_cold) prefetch_output<Rows, Vectors>(block.output, at);
    add_products(sums, block, first, ahead, pace);
    if (block.resumes) add_tile(sums, block.output.y + at, block.output.stride, last_count);
    finish(sums, block.output, at, last_count);
  }
}

/// Each sum takes its terms in the same order as in a tile, so the bits do not depend on the rows.
/// The processor's own prefetcher follows these streams best.
template <class T>
[[gnu::noinline]] void multiply_row(const ProductBlock<T>& block) {
  constexpr int vectors = panels_per_row * panel_vectors;
  Vector<T> sums[1][vectors];
  start_sums(sums, block.resumes ? nullptr : block.output.bias, width_of<T>);
  const std::int64_t step = block.step;
  const std::int64_t stride = block.panel_stride;
  const T* panel = block.panel;
  for (std::int64_t segment = 0; segment < block.segments; ++segment) {
    const T* x = block.starts[segment * block.indirection.rows] + block.skip * step;
    for (std::int64_t k = 0; k < block.segment_length; ++k, panel += panel_vectors * width_of<T>) {
      const Vector<T> value(x[k * step]);
      TENON_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const T* weights = panel + v / panel_vectors * stride + v % panel_vectors * width_of<T>;
        accumulate(sums[0][v], value, Vector<T>::load_aligned(weights));
      }
    }
  }
  if (block.resumes) add_tile(sums, block.output.y, block.output.stride, width_of<T>);
  finish(sums, block.output, 0, width_of<T>);
}

/// Tiles of every height would double the code, which only the most used products repay.
template <class T>
inline constexpr bool has_every_height =
    sizeof(T) == 4 && (sizeof(Floats) > 16 || register_count > 16);

/// Takes each tile of `height` rows through every slice of a chain. This loop is kept out of
/// `multiply_tiles`, where it would slow the short tiles of shallow products.
template <class T>
[[gnu::noinline]] void multiply_in_turn(const ProductBlock<T>& block, std::int64_t first,
                                        std::int64_t last, std::uintptr_t ahead, std::int64_t pace,
                                        decltype(&multiply_tiles<1, 1, T>) tiles,
                                        std::int64_t height) {
  for (; first < last; first += height) {
    for (const ProductBlock<T>* slice = &block; slice != nullptr; slice = slice->next) {
      tiles(*slice, first, first + height, ahead, pace);
      ahead += slice->segments * slice->segment_length * pace;
    }
  }
}

template <int Rows, int Vectors, class T>
TENON_INLINE void multiply_chain(const ProductBlock<T>& block, std::int64_t first,
                                 std::int64_t last, std::uintptr_t ahead, std::int64_t pace) {
  // A second copy of the loop repays its size only for the commonest tiles. Where a panel is wider
  // than a cache line, a tile has more arithmetic to hide its set-up behind.
  if constexpr (sizeof(T) == 4 && Vectors == panel_vectors && Rows + 1 >= tallest_tile<Vectors> &&
                Vectors * sizeof(Floats) == line_bytes) {
    if (const ProductBlock<T>* end = end_of_plain_chain(block)) {
      return multiply_plain<Rows, Vectors>(block, end->output, first, last, ahead, pace);
    }
  }
  if (block.next == nullptr) return multiply_tiles<Rows, Vectors>(block, first, last, ahead, pace);
  multiply_in_turn(block, first, last, ahead, pace, &multiply_tiles<Rows, Vectors, T>, Rows);
}

/// Where it can, it balances heights, as `for_each_tile` does.
template <class T>
void multiply(const ProductBlock<T>& block) {
  if (block.panel_stride != 0) return multiply_row(block);
  with_constant<panel_vectors>((block.columns + width_of<T> - 1) / width_of<T>, [&]<int Vectors>() {
    constexpr int tallest = tallest_tile<Vectors>;
    std::int64_t depth = block.segments * block.segment_length;
    for (const ProductBlock<T>* slice = block.next; slice != nullptr; slice = slice->next) {
      depth += slice->segments * slice->segment_length;
    }
    const std::int64_t tiles = (block.rows + tallest - 1) / tallest;
    const std::int64_t bytes = block.upcoming.bytes;
    const std::int64_t pace = bytes > 0 ? (bytes + tiles * depth - 1) / (tiles * depth) : 0;
    const auto run = [&]<int Most>(std::int64_t rows, std::int64_t first, std::int64_t last,
                                   std::int64_t tiles_before) {
      with_constant<Most>(rows, [&]<int Rows>() {
        multiply_chain<Rows, Vectors>(block, first, last,
                                      block.upcoming.address + tiles_before * depth * pace, pace);
      });
    };
    if constexpr (has_every_height<T>) {
      const std::int64_t height = (block.rows + tiles - 1) / tiles;
      const std::int64_t tall_tiles = block.rows - tiles * (height - 1);
      run.template operator()<tallest>(height, 0, tall_tiles * height, 0);
      if (tall_tiles == tiles) return;
      run.template operator()<tallest>(height - 1, tall_tiles * height, block.rows, tall_tiles);
    } else {
      const std::int64_t whole = block.rows / tallest * tallest;
      const std::int64_t paired = block.rows - (block.rows - whole) % 2;
      multiply_chain<tallest, Vectors>(block, 0, whole, block.upcoming.address, pace);
      run.template operator()<2>(2, whole, paired, whole / tallest);
      run.template operator()<2>(1, paired, block.rows, whole / tallest);
    }
  });
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
