/// A weight in a block is (code - zero point) scale. The usual choice of scale puts the block's
/// extreme weights on the extreme codes. That is one of the candidates here. The others stretch or
/// shrink the block a little, so that its weights fall nearer to codes. Each candidate decides the
/// codes, least squares then gives the best scale for those, and the smallest error wins.

#include "runtime/quantising/rounding.hpp"

#include <array>
#include <cmath>

namespace tenon::detail {
namespace {

/// Rows are read this many at a time, so that a transposed matrix is read in whole cache lines.
constexpr std::int64_t rows_at_once = 16;
constexpr int candidate_count = 16;

/// Sums of squares. Each task has its own, so that the total does not depend on the threads.
struct SquaredError {
  double change = 0;
  double weights = 0;

  void add(double weight, double rounded) {
    change += (rounded - weight) * (rounded - weight);
    weights += weight * weight;
  }
};

double relative_error(const std::vector<SquaredError>& parts) {
  SquaredError all;
  for (const SquaredError& part : parts) {
    all.change += part.change;
    all.weights += part.weights;
  }
  return all.change == 0 ? 0 : std::sqrt(all.change / all.weights);
}

/// The integer in the range that is nearest to `x`, and `low` for NaN. Unlike `std::clamp` and
/// `std::nearbyint`, this is vectorised on every processor.
float nearest_within(float x, float low, float high) {
  // Floats of this size have no fraction.
  constexpr float shift = 0x1.8p23F;
  const float whole = (x + shift) - shift;
  const float raised = whole > low ? whole : low;
  return raised < high ? raised : high;
}

/// Ways to turn weights into codes: code = round(weight * factor) + zero point.
struct Candidates {
  std::array<float, candidate_count> factors;
  std::array<float, candidate_count> zero_points;
};

/// `low` and `high` are the ends of the block's range, which includes 0.
Candidates symmetric_candidates(float low, float high, float top_code) {
  // There is one more code below the zero point than above it. The sign of the scale gives that one
  // to the side with the largest weight.
  const float middle = (top_code + 1) / 2;
  const float peak = -low > high ? low : high;
  Candidates all{};
  for (int i = 0; i < candidate_count; ++i) {
    all.factors[i] = -(middle + static_cast<float>(i - 9) / 8) / peak;
    all.zero_points[i] = middle;
  }
  return all;
}

Candidates offset_candidates(float low, float high, float top_code) {
  Candidates all{};
  for (int i = 0; i < candidate_count; ++i) {
    // Each factor is tried with both zero points that come close to centring the range.
    const int step = i / 2 - 4;
    const float stretch = static_cast<float>(step) * 0.3F;
    all.factors[i] = (top_code + stretch) / (high - low);
    const float centred = -low * all.factors[i] - stretch / 2;
    all.zero_points[i] = nearest_within(centred + (i % 2 == 0 ? -0.49F : 0.51F), 0, top_code);
  }
  return all;
}

struct BlockScale {
  float scale;
  float zero_point;
};

BlockScale best_scale(std::span<const float> block, float top_code, bool has_zero_point) {
  float low = 0;
  float high = 0;
  for (const float weight : block) {
    low = std::min(low, weight);
    high = std::max(high, weight);
  }
  // The search runs on weights of at most 1, so that no square overflows or underflows.
  const float unit = std::max(high, -low);
  if (unit == 0) return {0, (top_code + 1) / 2};
  const Candidates tried = (has_zero_point ? offset_candidates : symmetric_candidates)(
      low / unit, high / unit, top_code);

  // With q for a code less its zero point, and d for the rest of the weight in the same units.
  std::array<float, candidate_count> dd{};
  std::array<float, candidate_count> dq{};
  std::array<float, candidate_count> qq{};
  for (const float weight : block) {
    const float x = weight / unit;
    for (int i = 0; i < candidate_count; ++i) {
      const float exact = x * tried.factors[i];
      const float q = nearest_within(exact, -tried.zero_points[i], top_code - tried.zero_points[i]);
      dd[i] += (exact - q) * (exact - q);
      dq[i] += (exact - q) * q;
      qq[i] += q * q;
    }
  }
  std::array<float, candidate_count> errors{};
  for (int i = 0; i < candidate_count; ++i) {
    errors[i] = (dd[i] - dq[i] * dq[i] / qq[i]) / (tried.factors[i] * tried.factors[i]);
  }
  const auto best = std::ranges::min_element(errors) - errors.begin();
  return {(1 + dq[best] / qq[best]) / tried.factors[best] * unit, tried.zero_points[best]};
}

/// Sets element `i` of a row of zeroed bytes, each of which holds one code or two.
void put_code(std::uint8_t* row, std::int64_t i, int bits, float code) {
  row[i * bits / 8] |= static_cast<int>(code) << (i * bits % 8);
}

/// Stores a scale in its tensor's type, and returns what that has made of it.
float put_scale(const Tensor& scales, std::int64_t i, float scale) {
  if (scales.dtype() == DType::f16) return scales.values<f16>()[i] = f16(scale);
  if (scales.dtype() == DType::bf16) return scales.values<bf16>()[i] = bf16(scale);
  return scales.values<float>()[i] = scale;
}

SquaredError round_row(std::span<const float> weights, std::int64_t row,
                       const QuantiseOptions& options, const RoundedWeights& into) {
  const int bits = options.bits;
  const std::int64_t block_size = options.block_size;
  const auto top_code = static_cast<float>((1 << bits) - 1);
  const std::int64_t blocks = into.scales.shape()[1];
  const auto row_of = [&](const Tensor& bytes) {
    return bytes.values<std::uint8_t>().data() + row * (bytes.size() / bytes.shape()[0]);
  };
  std::uint8_t* codes = row_of(into.values);
  SquaredError error;
  for (std::int64_t b = 0; b < blocks; ++b) {
    const std::int64_t first = b * block_size;
    const std::span<const float> block = weights.subspan(first, block_size);
    const auto [exact_scale, zero] = best_scale(block, top_code, options.zero_points);
    const float scale = put_scale(into.scales, row * blocks + b, exact_scale);
    if (options.zero_points) put_code(row_of(into.zero_points), b, bits, zero);
    for (std::int64_t i = 0; i < block_size; ++i) {
      const float q = scale == 0 ? 0 : nearest_within(block[i] / scale, -zero, top_code - zero);
      put_code(codes, first + i, bits, q + zero);
      error.add(block[i], q * scale);
    }
  }
  return error;
}

template <class T>
void read_rows(const WeightMatrix& matrix, std::int64_t first, std::int64_t count, float* to) {
  const T* from = matrix.stored.values<T>().data();
  const std::int64_t rows = matrix.rows();
  const std::int64_t length = matrix.row_length();
  if (!matrix.is_transposed) {
    std::copy_n(from + first * length, count * length, to);
    return;
  }
  for (std::int64_t k = 0; k < length; ++k) {
    for (std::int64_t r = 0; r < count; ++r) to[r * length + k] = from[k * rows + first + r];
  }
}

}  // namespace

void WeightMatrix::read(std::int64_t first, std::int64_t count, float* to) const {
  if (stored.dtype() == DType::f16) return read_rows<f16>(*this, first, count, to);
  if (stored.dtype() == DType::bf16) return read_rows<bf16>(*this, first, count, to);
  read_rows<float>(*this, first, count, to);
}

bool have_same_rows(const WeightMatrix& a, const WeightMatrix& b) {
  if (a.is_transposed == b.is_transposed) return a.stored == b.stored;
  const Ints& other = b.stored.shape();
  if (other.size() != 2 || a.stored.shape() != Ints{other[1], other[0]}) return false;
  std::vector<float> of_a;
  std::vector<float> of_b;
  for (std::int64_t first = 0; first < a.rows() && of_a == of_b; first += rows_at_once) {
    const std::int64_t count = std::min(rows_at_once, a.rows() - first);
    of_a.resize(count * a.row_length());
    of_b.resize(of_a.size());
    a.read(first, count, of_a.data());
    b.read(first, count, of_b.data());
  }
  return of_a == of_b;
}

RoundedWeights round_to_halves(const Tensor& weights, const kernels::Workers& workers) {
  constexpr std::int64_t part = 1 << 16;
  const Tensor halves = Tensor::uninitialised(DType::f16, weights.shape());
  const std::span<const float> from = weights.values<float>();
  const std::span<f16> to = halves.values<f16>();
  std::vector<SquaredError> errors(ceil_div(weights.size(), part));
  workers.parallel_for(std::ssize(errors), [&](std::int64_t task, int /*worker*/) {
    SquaredError error;
    for (std::int64_t i = task * part; i < std::min(weights.size(), (task + 1) * part); ++i) {
      to[i] = f16(from[i]);
      error.add(from[i], to[i]);
    }
    errors[task] = error;
  });
  return {.values = halves, .error = relative_error(errors)};
}

RoundedWeights round_to_blocks(const WeightMatrix& matrix, DType scale_type,
                               const QuantiseOptions& options, const kernels::Workers& workers) {
  const std::int64_t rows = matrix.rows();
  const std::int64_t length = matrix.row_length();
  const std::int64_t blocks = ceil_div(length, options.block_size);
  RoundedWeights result{Tensor(DType::u8, {rows, blocks, options.block_size * options.bits / 8}),
                        Tensor(scale_type, {rows, blocks}),
                        options.zero_points
                            ? Tensor(DType::u8, {rows, ceil_div(blocks * options.bits, 8)})
                            : Tensor()};
  std::vector<SquaredError> errors(rows);
  workers.parallel_for(ceil_div(rows, rows_at_once), [&](std::int64_t task, int /*worker*/) {
    const std::int64_t first = task * rows_at_once;
    const std::int64_t count = std::min(rows_at_once, rows - first);
    std::vector<float> weights(count * length);
    matrix.read(first, count, weights.data());
    // Zeros fill up the last block. Every candidate has a code for them.
    std::vector<float> padded(blocks * options.block_size);
    for (std::int64_t r = 0; r < count; ++r) {
      std::copy_n(weights.begin() + r * length, length, padded.begin());
      errors[first + r] = round_row(padded, first + r, options, result);
    }
  });
  result.error = relative_error(errors);
  return result;
}

}  // namespace tenon::detail
