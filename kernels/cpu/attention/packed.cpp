/// Attention for many queries. A worker packs the keys and values of one head, and then takes a
/// block of queries at a time, with only the keys that the block sees.

#include <utility>

#include "cpu/attention/attention.hpp"
#include "cpu/slices.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// How many queries have their scores at one time.
constexpr std::int64_t query_block = 24;

/// A matrix in a worker's scratch space, packed for the micro-kernel. Its size is known only in a
/// run, so the panels have a fixed width, which takes no division to find. The last may be
/// narrower.
struct PackedMatrix {
  float* panels;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t vector_width;
  std::int64_t panel_width;

  /// The width of the panel that starts at this column, with its padding.
  std::int64_t width_at(std::int64_t left) const {
    return std::min(panel_width, (columns - left + vector_width - 1) & -vector_width);
  }

  void fill(const float* source, std::int64_t row_stride, std::int64_t column_stride) const {
    for (std::int64_t left = 0; left < columns; left += panel_width) {
      pack_panel(source + left * column_stride, panels + left * depth,
                 {depth, row_stride, std::min(panel_width, columns - left), column_stride,
                  width_at(left)});
    }
  }
};

class PackedAttention {
 public:
  PackedAttention(const AttentionCall& call, const Target& target, Scratch& scratch)
      : tiles_(call, target.inner),
        inner_(&target.inner),
        workers_(target.workers.for_cost(tiles_.cost(tiles_.most_keys()))),
        keys_(scratch, workers_, packed_size(tiles_.size(), tiles_.most_keys())),
        values_(scratch, workers_, packed_size(tiles_.most_keys(), tiles_.width())),
        scores_(scratch, workers_, checked_multiply(query_block, pitch(tiles_.most_keys()))),
        held_(scratch, workers_, 1),
        totals_(ceil_div(std::max(tiles_.most_keys(), tiles_.size()), longest_run),
                query_block * panel_width(), workers_, scratch) {}

  void operator()(const Frame& frame) const {
    for (int worker = 0; worker < workers_.count(); ++worker) *held_.at(frame, worker) = -1;
    const std::int64_t blocks = tiles_.group() * ceil_div(tiles_.queries(), query_block);
    const std::int64_t heads = tiles_.sequences() * tiles_.key_heads();
    const std::int64_t parts = heads >= std::int64_t{4} * workers_.count() ? 1 : blocks;
    workers_.parallel_for(heads * parts, [&](std::int64_t task, int worker) {
      const Head head = packed_head(frame, task / parts, worker);
      for (std::int64_t i = task % parts; i < blocks; i += parts) {
        const std::int64_t top = i / tiles_.group() * query_block;
        const QueryRows rows{head.sequence, head.index * tiles_.group() + i % tiles_.group(), top,
                             std::min(query_block, tiles_.queries() - top)};
        attend(frame, head, rows, worker);
      }
    });
  }

 private:
  /// One head of the keys and values. Only the keys that some query sees are packed.
  struct Head {
    std::int64_t sequence;
    std::int64_t index;
    KeyRange packed;
    PackedMatrix keys;
    PackedMatrix values;
  };
  /// The left side of a product.
  struct Rows {
    std::array<const float*, query_block> starts{};
    std::int64_t count;
    std::int64_t step;

    Rows(const float* first, std::int64_t count, std::int64_t stride, std::int64_t step)
        : count(count), step(step) {
      for (std::int64_t i = 0; i < count; ++i) starts[i] = first + i * stride;
    }
  };

  /// The distance between rows of scores. An odd number of cache lines spreads them over the cache.
  static std::int64_t pitch(std::int64_t keys) { return (ceil_div(keys, 16) | 1) * 16; }

  std::int64_t panel_width() const {
    return std::int64_t{inner_->panel_vectors} * inner_->f32.width;
  }
  std::int64_t packed_size(std::int64_t depth, std::int64_t columns) const {
    return checked_multiply(depth, round_up(columns, inner_->f32.width));
  }
  PackedMatrix matrix(float* panels, std::int64_t depth, std::int64_t columns) const {
    return {panels, depth, columns, inner_->f32.width, panel_width()};
  }

  /// Packs a head, counted through all sequences, unless this worker holds it already.
  Head packed_head(const Frame& frame, std::int64_t number, int worker) const {
    const std::int64_t sequence = number / tiles_.key_heads();
    const KeyRange seen = tiles_.seen(frame, sequence, 0, tiles_.queries());
    const Head head{sequence, number % tiles_.key_heads(), seen,
                    matrix(keys_.at(frame, worker), tiles_.size(), seen.size()),
                    matrix(values_.at(frame, worker), seen.size(), tiles_.width())};
    if (std::exchange(*held_.at(frame, worker), number) != number) {
      const auto source = [&](const Operand& operand) {
        return AttentionTiles::row_of(operand, frame, sequence, head.index, seen.first);
      };
      const AttentionCall& call = tiles_.call();
      head.keys.fill(source(call.keys), call.keys.strides[3], call.keys.strides[2]);
      head.values.fill(source(call.values), call.values.strides[2], call.values.strides[3]);
    }
    return head;
  }

  void attend(const Frame& frame, const Head& head, const QueryRows& rows, int worker) const {
    const KeyRange seen = tiles_.seen(frame, rows.sequence, rows.top, rows.count);
    if (seen.size() == 0) return tiles_.write_blind(frame, rows);
    const auto corner = [&](const Operand& operand) {
      return AttentionTiles::row_of(operand, frame, rows.sequence, rows.head, rows.top);
    };
    const AttentionCall& call = tiles_.call();
    const std::int64_t stride = pitch(head.packed.size());
    const std::int64_t first = seen.first - head.packed.first;
    float* scores = scores_.at(frame, worker);

    const Rows queries(corner(call.queries), rows.count, call.queries.strides[2],
                       call.queries.strides[3]);
    multiply(frame, queries, head.keys, {0, tiles_.size()}, {first, first + seen.size()},
             {scores, stride}, worker);
    tiles_.weigh(frame, rows, {scores + first, stride, seen});
    multiply(frame, Rows(scores, rows.count, stride, 1), head.values, {first, first + seen.size()},
             {0, tiles_.width()}, {corner(call.y), call.y.strides[2]}, worker);
  }

  /// The product with the rows of `right` in `depth`, for each panel that has some of `columns`.
  /// It is summed in slices, as every long product is.
  void multiply(const Frame& frame, const Rows& rows, const PackedMatrix& right, KeyRange depth,
                KeyRange columns, const Output<float>& y, int worker) const {
    const std::int64_t slices = std::max<std::int64_t>(ceil_div(depth.size(), longest_run), 1);
    const std::int64_t slice_length = ceil_div(depth.size(), slices);
    const std::int64_t start = columns.first - columns.first % right.panel_width;
    for (std::int64_t left = start; left < columns.last; left += right.panel_width) {
      const std::int64_t width = right.width_at(left);
      const SumBlock<float> sums{y.y + left, rows.count, std::min(width, right.columns - left),
                                 y.stride};
      for (std::int64_t i = 0; i < slices; ++i) {
        const std::int64_t skip = depth.first + i * slice_length;
        const float* weights = right.panels + left * right.depth + skip * width;
        const std::int64_t length = std::min(slice_length, depth.last - skip);
        const std::int64_t next_bytes = i + 1 < slices ? length * width * size_of(DType::f32) : 0;
        const float* upcoming = next_bytes > 0 ? weights + length * width : weights;
        inner_->f32.multiply({.starts = rows.starts.data(),
                              .step = rows.step,
                              .skip = skip,
                              .segments = 1,
                              .segment_length = length,
                              .rows = rows.count,
                              .columns = sums.columns,
                              .panel = weights,
                              .resumes = i > 0,
                              .upcoming = {reinterpret_cast<std::uintptr_t>(upcoming), next_bytes},
                              .output = {sums.sums, y.stride}});
        totals_.after(i + 1, slices, sums, frame, worker);
      }
    }
  }

  AttentionTiles tiles_;
  const InnerLoops* inner_;
  Workers workers_;
  PerWorker<float> keys_;
  PerWorker<float> values_;
  PerWorker<float> scores_;
  /// The head whose keys and values a worker has packed.
  PerWorker<std::int64_t> held_;
  SliceTotals totals_;
};

}  // namespace

Step prepare_packed(const AttentionCall& call, const Target& target, Scratch& scratch) {
  return PackedAttention(call, target, scratch);
}

}  // namespace tenon::detail::kernels::simd
