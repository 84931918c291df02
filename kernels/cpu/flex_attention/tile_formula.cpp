#include "cpu/flex_attention/tile_formula.hpp"

#include <numeric>

namespace tenon::detail::kernels::simd::flex {
namespace {

/// The elements that the interpreter takes at a time, which stay in the L1 cache.
constexpr std::int64_t chunk = 512;
constexpr std::int64_t copy_bytes = chunk * sizeof(std::int64_t) + alignment;

std::int64_t keys_per_chunk(const QueryBlock& block) {
  return std::min(chunk / block.pitch, tile_keys);
}

/// Calls `f` with a null pointer to the elements' type.
template <class F>
decltype(auto) with_element(DType dtype, const F& f) {
  if (dtype == DType::f32) return f(static_cast<const float*>(nullptr));
  if (dtype == DType::i64) return f(static_cast<const std::int64_t*>(nullptr));
  return f(static_cast<const std::uint8_t*>(nullptr));
}

template <class T>
Interval range_of(const T* corner, std::int64_t rows, std::int64_t stride, std::int64_t columns) {
  T low = *corner;
  T high = *corner;
  bool has_nan = false;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const T x = corner[row * stride + column];
      low = std::min(low, x);
      high = std::max(high, x);
      if constexpr (std::is_floating_point_v<T>) has_nan = has_nan || std::isnan(x);
    }
  }
  if constexpr (std::is_floating_point_v<T>) return has_nan ? Interval{} : Interval{low, high};
  return of_integers(static_cast<double>(low), static_cast<double>(high));
}

/// Lanes beyond the last query repeat it, so that they show no key that it does not see.
template <class From, class To>
void transpose_into(To* to, const From* from, const Ints& strides, std::int64_t keys,
                    std::int64_t queries, std::int64_t pitch) {
  const std::int64_t query_stride = strides[2];
  const std::int64_t key_stride = strides[3];
  for (std::int64_t lane = 0; lane < pitch; ++lane) {
    const From* row = from + std::min(lane, queries - 1) * query_stride;
    for (std::int64_t key = 0; key < keys; ++key) {
      to[key * pitch + lane] = static_cast<To>(row[key * key_stride]);
    }
  }
}

}  // namespace

const FlexLoops& loops_of([[maybe_unused]] const Target& target) {
#if defined(__x86_64__)
  if (&target.inner == &avx512_loops) return avx512::flex_loops;
  if (&target.inner == &avx2_loops) return avx2::flex_loops;
#endif
#if defined(__x86_64__) || defined(__aarch64__)
  return baseline::flex_loops;
#else
  fail("this processor has no tuned kernels");
#endif
}

TileFormula::TileFormula(const MapCall& map, bool is_mask, const Target& target,
                         const Workers& workers, Scratch& scratch)
    : formula_(map.formula),
      inputs_(map.inputs.begin(), map.inputs.end()),
      loops_(&loops_of(target)),
      block_queries_(block_queries(target.inner)),
      workers_(workers),
      intervals_(scratch, workers, std::ssize(inputs_) + std::ssize(formula_.code)),
      copies_(scratch, workers, std::ssize(inputs_) * copy_bytes),
      buffers_(scratch, workers, 1 + std::ssize(inputs_) + std::ssize(formula_.results)),
      is_narrow_(scratch, Workers(), 1),
      narrow_(interpreter(in_f32(formula_), DType::f32, target, scratch)),
      wide_(interpreter(formula_, DType::i64, target, scratch)) {
  const Ints sides{1, 1, block_queries_, tile_keys};
  for (Input& input : inputs_) {
    if (!is_mask && input.operand.dtype == DType::f32) continue;
    for (int axis = 0; axis < 4; ++axis) {
      input.cells.push_back(input.varies(axis) ? ceil_div(input.operand.shape[axis], sides[axis])
                                               : 1);
    }
    input.ranges = {scratch, Workers(), product(input.cells)};
  }
}

MapInterpreter TileFormula::interpreter(const Formula& formula, DType integers,
                                        const Target& target, Scratch& scratch) const {
  MapCall call;
  call.formula = formula;
  int buffer = 0;
  for (const Input& input : inputs_) {
    const DType dtype = input.operand.dtype == DType::i64 ? integers : DType::f32;
    call.inputs.push_back({{.buffer = ++buffer}, dtype, {chunk}});
  }
  while (call.outputs.size() < formula.results.size()) {
    call.outputs.push_back({{.buffer = ++buffer}, DType::f32, {chunk}});
  }
  return {call, target.loops, workers_, scratch};
}

Interval TileFormula::range_in(const Frame& frame, const Input& input, std::int64_t cell) const {
  const Operand& operand = input.operand;
  std::array<std::int64_t, 4> counts{1, 1, block_queries_, tile_keys};
  std::int64_t offset = 0;
  for (int axis = 3; axis >= 0; cell /= input.cells[axis--]) {
    const std::int64_t first = cell % input.cells[axis] * counts[axis];
    offset += first * operand.strides[axis];
    counts[axis] = input.varies(axis) ? std::min(counts[axis], operand.shape[axis] - first) : 1;
  }
  return with_element(operand.dtype, [&]<class T>(const T* /*type*/) {
    return range_of(frame.at<const T>(operand.address) + offset, counts[2], operand.strides[2],
                    counts[3]);
  });
}

void TileFormula::survey(const Frame& frame) const {
  Interval* whole = intervals_.at(frame, 0);
  bool fits = true;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    whole[i] = {};
    if (input.cells.empty()) continue;
    Interval* ranges = input.ranges.at(frame, 0);
    const std::int64_t cells = product(input.cells);
    const std::int64_t cost =
        (input.varies(2) ? block_queries_ : 1) * (input.varies(3) ? tile_keys : 1);
    workers_.for_cost(cells * cost)
        .parallel_ranges(cells, cost, [&](std::int64_t first, std::int64_t last, int /*worker*/) {
          for (; first < last; ++first) ranges[first] = range_in(frame, input, first);
        });
    whole[i] = std::accumulate(ranges + 1, ranges + cells, ranges[0], hull);
    fits = fits && (input.operand.dtype != DType::i64 || whole[i].fits_f32());
  }
  Interval* values = whole + inputs_.size();
  bound(formula_, whole, values);
  *is_narrow_.at(frame, 0) = fits && is_exact_in_f32(formula_, values);
}

Interval TileFormula::bounds(const QueryBlock& block, std::int64_t first_key) const {
  const std::array position{block.sequence, block.head, block.top / block_queries_,
                            first_key / tile_keys};
  Interval* own = intervals_.at(block.frame, block.worker);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Ints& cells = inputs_[i].cells;
    std::int64_t cell = 0;
    for (int axis = 0; axis < 4; ++axis) {
      if (cells[axis] > 1) cell = cell * cells[axis] + position[axis];
    }
    own[i] = inputs_[i].ranges.at(block.frame, 0)[cell];
  }
  Interval* values = own + inputs_.size();
  bound(formula_, own, values);
  return values[formula_.results[0]];
}

std::byte* TileFormula::copy_of(const QueryBlock& block, std::size_t input) const {
  return copies_.at(block.frame, block.worker) + input * copy_bytes;
}

void TileFormula::stage(const QueryBlock& block, std::size_t input, std::int64_t first_key,
                        std::int64_t keys) const {
  const Operand& operand = inputs_[input].operand;
  with_element(operand.dtype, [&]<class T>(const T* /*type*/) {
    const T* from = block.in<const T>(operand) + first_key * operand.strides[3];
    if constexpr (std::is_same_v<T, std::int64_t>) {
      if (!*is_narrow_.at(block.frame, 0)) {
        auto* to = reinterpret_cast<T*>(copy_of(block, input));
        return transpose_into(to, from, operand.strides, keys, block.count, block.pitch);
      }
    }
    auto* to = reinterpret_cast<float*>(copy_of(block, input));
    if (inputs_[input].varies(2)) {
      return transpose_into(to, from, operand.strides, keys, block.count, block.pitch);
    }
    std::array<float, tile_keys> by_key;  // NOLINT(*-member-init): the next line fills it.
    transpose_into(by_key.data(), from, operand.strides, keys, 1, 1);
    loops_->spread({to, keys, block.pitch}, by_key.data());
  });
}

void TileFormula::start(const QueryBlock& block) const {
  std::byte** buffers = buffers_.at(block.frame, block.worker);
  buffers[0] = block.frame.at(Address{});
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    buffers[1 + i] = copy_of(block, i);
    // What is the same for all keys is copied only once.
    if (!input.is_products() && !input.varies(3)) {
      stage(block, i, 0, std::min(keys_per_chunk(block), input.operand.shape[3]));
    }
  }
}

void TileFormula::run(const QueryBlock& block, std::int64_t first_key, const LaneTile& tile) const {
  const MapInterpreter& interpreter = *is_narrow_.at(block.frame, 0) ? narrow_ : wide_;
  std::byte** buffers = buffers_.at(block.frame, block.worker);
  std::byte** results = buffers + 1 + inputs_.size();
  const std::int64_t most = keys_per_chunk(block);
  for (std::int64_t done = 0; done < tile.keys; done += most) {
    const std::int64_t keys = std::min(most, tile.keys - done);
    for (std::int64_t i = 0; i < std::ssize(formula_.results); ++i) {
      results[i] = reinterpret_cast<std::byte*>(tile.numbers + (i * tile_keys + done) * tile.pitch);
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].is_products()) {
        buffers[1 + i] = results[0];
      } else if (inputs_[i].varies(3)) {
        stage(block, i, first_key + done, keys);
      }
    }
    interpreter.run(Frame{buffers}, 0, keys * tile.pitch, block.worker);
  }
}

}  // namespace tenon::detail::kernels::simd::flex
