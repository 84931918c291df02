#include "cpu/attention/attention.hpp"

#include <bit>
#include <cmath>

namespace tenon::detail::kernels::simd {
namespace {

/// Scales a row of scores and applies a mask that the softmax's own loop cannot read.
template <class T>
void scale_and_mask(float* scores, std::int64_t count, float scale, const T* mask,
                    std::int64_t stride) {
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<T, bool>) {
      scores[i] = mask[i * stride] ? scores[i] * scale : -INFINITY;
    } else {
      scores[i] = scores[i] * scale + mask[i * stride];
    }
  }
}

bool has_contiguous_rows(const Operand& operand) {
  return operand.strides[3] == 1 || operand.shape[3] == 1;
}

/// No sum of a few numbers of this size can overflow.
constexpr std::int64_t far = std::int64_t{1} << 61;

std::int64_t number_for(const Frame& frame, const std::optional<Operand>& numbers,
                        std::int64_t sequence, std::int64_t otherwise) {
  if (!numbers) return otherwise;
  const auto* first = frame.at<const std::int64_t>(numbers->address);
  return std::clamp(first[sequence * numbers->strides[0]], -far, far);
}

/// It tests the bits, which vectorises.
bool is_finite_row(const float* row, std::int64_t count, std::int64_t stride) {
  constexpr std::int32_t exponent = 0x7F800000;
  std::int32_t found = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    found |= (std::bit_cast<std::int32_t>(row[i * stride]) & exponent) == exponent ? 1 : 0;
  }
  return found == 0;
}

}  // namespace

std::int64_t AttentionTiles::length(const Frame& frame, std::int64_t sequence) const {
  return std::clamp<std::int64_t>(number_for(frame, call_.lengths, sequence, far), 0, most_keys());
}

KeyRange AttentionTiles::seen(const Frame& frame, std::int64_t sequence, std::int64_t top,
                              std::int64_t count) const {
  const std::int64_t keys = length(frame, sequence);
  const std::int64_t position = number_for(frame, call_.starts, sequence, 0) + top;
  const KeyRange window{call_.behind < 0 ? 0 : position - std::min(call_.behind, far),
                        call_.ahead < 0 ? keys : position + count + std::min(call_.ahead, far)};
  return window.within({0, keys});
}

void AttentionTiles::spread_hidden_values(const Frame& frame, std::int64_t sequence,
                                          std::int64_t head) const {
  const KeyRange seen_by_all =
      seen(frame, sequence, 0, 1).within(seen(frame, sequence, queries() - 1, 1));
  const std::int64_t stride = call_.values.strides[3];
  for (std::int64_t key = 0, keys = length(frame, sequence); key < keys; ++key) {
    if (seen_by_all.contains(key)) continue;
    const float* value = row_of(call_.values, frame, sequence, head, key);
    if (is_finite_row(value, width(), stride)) continue;
    for (std::int64_t row = 0; row < group() * queries(); ++row) {
      if (seen(frame, sequence, row % queries(), 1).contains(key)) continue;
      float* y =
          row_of(call_.y, frame, sequence, head * group() + row / queries(), row % queries());
      for (std::int64_t i = 0; i < width(); ++i) y[i] += 0 * value[i * stride];
    }
  }
}

void AttentionTiles::weigh(const Frame& frame, const QueryRows& rows, const ScoreTile& tile,
                           SoftmaxSummary* summaries) const {
  const auto seen_by = [&](std::int64_t row) {
    return seen(frame, rows.sequence, rows.top + row, 1).within(tile.keys);
  };
  if (seen_by(0) == tile.keys && seen_by(rows.count - 1) == tile.keys) {
    return weigh_seen(frame, rows, tile, summaries);
  }
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const KeyRange own = seen_by(row);
    float* scores = tile.scores + row * tile.pitch;
    float* start = scores + (own.first - tile.keys.first);
    const bool is_nan = own.size() == 0 && summaries == nullptr && call_.zeroed == ZeroedRows::none;
    const float hidden = is_nan ? NAN : 0;
    std::fill(scores, start, hidden);
    std::fill(start + own.size(), scores + tile.keys.size(), hidden);
    weigh_seen(frame, {rows.sequence, rows.head, rows.top + row, 1}, {start, tile.pitch, own},
               summaries != nullptr ? summaries + row : nullptr);
  }
}

void AttentionTiles::weigh_seen(const Frame& frame, const QueryRows& rows, const ScoreTile& tile,
                                SoftmaxSummary* summaries) const {
  SoftmaxBlock block{.x = tile.scores,
                     .y = tile.scores,
                     .rows = rows.count,
                     .length = tile.keys.size(),
                     .stride = tile.pitch,
                     .scale = call_.scale,
                     .mask = nullptr,
                     .mask_stride = 0,
                     .zeroed = call_.zeroed,
                     .summaries = summaries};
  // A query that sees nothing in this part may see something in another.
  if (summaries != nullptr && block.zeroed == ZeroedRows::none) block.zeroed = ZeroedRows::blind;
  if (!call_.mask) return softmax_(block);

  const Operand& mask = *call_.mask;
  const auto mask_row = [&]<class T>(std::int64_t row) {
    return row_of<const T>(mask, frame, rows.sequence, rows.head, rows.top + row) +
           tile.keys.first * mask.strides[3];
  };
  if (mask.dtype == DType::f32 && has_contiguous_rows(mask)) {
    block.mask = mask_row.operator()<float>(0);
    block.mask_stride = mask.strides[2];
    return softmax_(block);
  }
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const auto apply = [&](const auto* from) {
      scale_and_mask(tile.scores + row * tile.pitch, block.length, call_.scale, from,
                     mask.strides[3]);
    };
    mask.dtype == DType::f32 ? apply(mask_row.operator()<float>(row))
                             : apply(mask_row.operator()<bool>(row));
  }
  block.scale = 1;
  softmax_(block);
}

void AttentionTiles::write_blind(const Frame& frame, const QueryRows& rows) const {
  // With no keys at all there are no weights that could be NaN, and an empty sum is 0.
  const bool is_nan = call_.zeroed == ZeroedRows::none && call_.keys.shape[2] > 0;
  for (std::int64_t row = rows.top; row < rows.top + rows.count; ++row) {
    std::fill_n(row_of(call_.y, frame, rows.sequence, rows.head, row), width(), is_nan ? NAN : 0);
  }
}

Step prepare(const AttentionCall& call, const Target& target, Scratch& scratch) {
  if (call.y.size() == 0) return [](const Frame&) {};
  // Packing a key and a value costs about as much as the micro-kernel saves on this many rows.
  constexpr std::int64_t break_even = 40;
  const std::int64_t queries = call.y.shape[2];
  const std::int64_t rows = queries * call.y.shape[1] / call.keys.shape[1];
  const bool can_stay = has_contiguous_rows(call.queries) && has_contiguous_rows(call.keys) &&
                        has_contiguous_rows(call.values);
  const bool stays = can_stay && (rows <= break_even || queries <= 2);
  Step attend =
      stays ? prepare_in_place(call, target, scratch) : prepare_packed(call, target, scratch);
  if (call.behind < 0 && call.ahead < 0) return attend;
  return
      [attend = std::move(attend), tiles = AttentionTiles(call, target.inner)](const Frame& frame) {
        attend(frame);
        for (std::int64_t i = 0; i < tiles.sequences() * tiles.key_heads(); ++i) {
          tiles.spread_hidden_values(frame, i / tiles.key_heads(), i % tiles.key_heads());
        }
      };
}

}  // namespace tenon::detail::kernels::simd
