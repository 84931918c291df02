#include "cpu/flex_attention/scores.hpp"

namespace tenon::detail::kernels::simd::flex {

BlockScores::BlockScores(const FlexAttentionCall& call, std::int64_t planes, const Target& target,
                         Scratch& scratch)
    : call_(call),
      inner_(&target.inner),
      loops_(&loops_of(target)),
      workers_(
          target.workers.for_cost((call.queries.size() + call.y.size()) / 16 * call.keys.shape[2])),
      planes_(planes) {
  if (call.score) score_.emplace(*call.score, false, target, workers_, scratch);
  if (call.mask) mask_.emplace(*call.mask, true, target, workers_, scratch);
  const std::int64_t pitch =
      std::min(block_queries(*inner_), round_up(call.y.shape[2], inner_->f32.width));
  const std::int64_t tiles = ceil_div(call.keys.shape[2], tile_keys);
  queries_ = {scratch, workers_, checked_multiply(call.queries.shape[3], pitch)};
  peaks_ = {scratch, workers_, pitch};
  seen_ = {scratch, workers_, tile_keys * pitch};
  tiles_ = {scratch, workers_, tiles};
  numbers_ = {scratch, workers_, checked_multiply(tiles, planes * tile_keys * pitch)};
}

void BlockScores::survey(const Frame& frame) const {
  if (call_.keys.shape[2] == 0 || blocks() * group() == 0) return;
  if (score_) score_->survey(frame);
  if (mask_) mask_->survey(frame);
}

QueryBlock BlockScores::block(const Frame& frame, int worker, std::int64_t number) const {
  const Ints& shape = call_.y.shape;
  const std::int64_t head = number / blocks();
  const std::int64_t top = number % blocks() * block_queries(*inner_);
  const std::int64_t count = std::min(block_queries(*inner_), shape[2] - top);
  return {frame,
          worker,
          head / shape[1],
          head % shape[1],
          top,
          count,
          round_up(count, inner_->f32.width)};
}

std::optional<const float*> BlockScores::seen_in(const QueryBlock& block,
                                                 const KeyTile& tile) const {
  if (!mask_) return nullptr;
  const Interval bounds = mask_->bounds(block, tile.first);
  if (bounds.is_true()) return nullptr;
  if (bounds.is_false()) return std::nullopt;
  float* seen = seen_.at(block.frame, block.worker);
  mask_->run(block, tile.first, {seen, tile.scores.keys, block.pitch});
  // The bounds are not always tight.
  const bool shows_any =
      std::any_of(seen, seen + tile.scores.keys * block.pitch, [](float x) { return x != 0; });
  return shows_any ? std::optional<const float*>(seen) : std::nullopt;
}

std::span<const KeyTile> BlockScores::compute(const QueryBlock& block) const {
  const std::int64_t keys = call_.keys.shape[2];
  if (keys == 0) return {};
  if (score_) score_->start(block);
  if (mask_) mask_->start(block);
  float* queries = queries_.at(block.frame, block.worker);
  pack_columns(block, call_.queries, call_.scale, queries);
  const std::span peaks(peaks_.at(block.frame, block.worker), block.pitch);
  std::ranges::fill(peaks, -INFINITY);

  KeyTile* tiles = tiles_.at(block.frame, block.worker);
  std::size_t count = 0;
  float* numbers = numbers_.at(block.frame, block.worker);
  for (std::int64_t first = 0; first < keys; first += tile_keys) {
    const KeyTile tile{first, {numbers, std::min(tile_keys, keys - first), block.pitch}};
    const std::optional<const float*> seen = seen_in(block, tile);
    if (!seen) continue;
    multiply(rows_for(block, tile, call_.keys), queries, block.pitch, {numbers, block.pitch},
             false);
    if (score_) score_->run(block, first, tile.scores);
    loops_->find_peaks(tile.scores, *seen, peaks.data());
    tiles[count++] = tile;
    numbers = tile.plane(planes_).numbers;
  }
  // Otherwise a query that sees no key would subtract -infinity from -infinity.
  std::ranges::replace(peaks, -INFINITY, 0.0F);
  return {tiles, count};
}

void BlockScores::exponentiate(const QueryBlock& block, const KeyTile& tile, float* totals) const {
  loops_->exponentiate(tile.scores, peaks_.at(block.frame, block.worker), totals);
}

Matrix BlockScores::rows_for(const QueryBlock& block, const KeyTile& tile,
                             const Operand& operand) const {
  const Ints& strides = operand.strides;
  return {block.frame.at<const float>(operand.address) + block.sequence * strides[0] +
              block.head / group() * strides[1] + tile.first * strides[2],
          tile.scores.keys, strides[2], operand.shape[3], strides[3]};
}

void BlockScores::pack_columns(const QueryBlock& block, const Operand& operand, float factor,
                               float* panel) {
  const std::int64_t size = operand.shape[3];
  pack_panel(block.in(operand), panel, {size, 1, block.count, size, block.pitch});
  for (float& x : std::span(panel, size * block.pitch)) x *= factor;
}

void BlockScores::unpack_columns(const QueryBlock& block, const float* panel, const float* factors,
                                 const Operand& operand) {
  const std::int64_t size = operand.shape[3];
  float* rows = block.in(operand);
  pack_panel(panel, rows, {block.count, 1, size, block.pitch, size});
  for (std::int64_t row = 0; row < block.count; ++row) {
    const float factor = factors[row];
    for (float& x : std::span(rows + row * size, size)) x *= factor;
  }
}

void BlockScores::multiply(const Matrix& left, const float* panel, std::int64_t columns,
                           const Output<float>& y, bool adds) const {
  if (left.rows == 0) return;
  std::array<const float*, most_tile_rows> starts{};
  const std::int64_t listed = std::min(left.rows, most_tile_rows);
  for (std::int64_t i = 0; i < listed; ++i) starts[i] = left.corner + i * left.row_stride;
  inner_->f32.multiply({.starts = starts.data(),
                        .step = left.column_stride,
                        .segments = 1,
                        .segment_length = left.columns,
                        .rows = left.rows,
                        .indirection = {listed, listed < left.rows ? left.row_stride : 0},
                        .columns = columns,
                        .panel = panel,
                        .resumes = adds,
                        .upcoming = {reinterpret_cast<std::uintptr_t>(panel), 0},
                        .output = y});
}

}  // namespace tenon::detail::kernels::simd::flex
