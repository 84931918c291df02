/// Attention for a few queries, as in decoding. Its time goes into reading the keys and values, so
/// it reads them once, where they lie, for all the heads that share them.
///
/// The keys are cut into parts of a fixed length, so that threads have work to share even where
/// heads are few. Each part gets a softmax of its own, and the parts' outputs are then joined by
/// their peaks and totals. This is known as flash decoding.

#include <cmath>

#include "cpu/attention/attention.hpp"
#include "cpu/attention/in_place_loops.hpp"
#include "engine/long_sums.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// A part is one run of a long sum. The runs are added up in double precision.
constexpr std::int64_t part_keys = longest_run;

const InPlaceLoops& loops_in_place([[maybe_unused]] const Target& target) {
#if defined(__x86_64__)
  if (&target.inner == &avx512_loops) return avx512::in_place_loops;
  if (&target.inner == &avx2_loops) return avx2::in_place_loops;
#endif
#if defined(__x86_64__) || defined(__aarch64__)
  return baseline::in_place_loops;
#else
  fail("this processor has no tuned kernels");
#endif
}

class InPlaceAttention {
 public:
  InPlaceAttention(const AttentionCall& call, const Target& target, Scratch& scratch)
      : tiles_(call, target.inner),
        loops_(&loops_in_place(target)),
        heads_(tiles_.sequences() * tiles_.key_heads()),
        rows_(tiles_.group() * tiles_.queries()),
        workers_(target.workers.for_cost(cost(tiles_.most_keys()))),
        scores_(scratch, workers_, rows_ * part_keys),
        vectors_(scratch, workers_, rows_),
        joined_(scratch, workers_, tiles_.width()) {
    const std::int64_t parts = ceil_div(tiles_.most_keys(), part_keys);
    const std::int64_t rows = parts > 1 ? checked_multiply(heads_ * rows_, parts) : 0;
    outputs_ = PerWorker<float>(scratch, Workers(), checked_multiply(rows, tiles_.width()));
    summaries_ = PerWorker<SoftmaxSummary>(scratch, Workers(), rows);
  }

  void operator()(const Frame& frame) const {
    std::int64_t longest = 0;
    for (std::int64_t sequence = 0; sequence < tiles_.sequences(); ++sequence) {
      longest = std::max(longest, tiles_.seen(frame, sequence, 0, tiles_.queries()).size());
    }
    const std::int64_t parts = std::max<std::int64_t>(ceil_div(longest, part_keys), 1);
    const Workers team = workers_.for_cost(cost(longest));
    team.parallel_for(heads_ * parts, [&](std::int64_t task, int worker) {
      attend(frame, head_of(frame, task / parts, parts), task % parts, worker);
    });
    if (parts == 1) return;
    const std::int64_t join_cost = parts * rows_ * tiles_.width();
    team.parallel_ranges(heads_, join_cost, [&](std::int64_t first, std::int64_t last, int worker) {
      for (std::int64_t i = first; i < last; ++i) {
        const Head head = head_of(frame, i, parts);
        for (std::int64_t row = 0; row < rows_ && head.parts > 1; ++row) {
          join(frame, head, row, joined_.at(frame, worker));
        }
      }
    });
  }

 private:
  /// One head of the keys and values. Its rows are the queries of all the heads that share it.
  struct Head {
    std::int64_t sequence;
    std::int64_t index;
    KeyRange seen;
    std::int64_t parts;
    /// Where its first part's first row is among the outputs and the summaries.
    std::int64_t slot;
  };

  /// Fetching a key and a value takes longer than a few rows' arithmetic.
  std::int64_t cost(std::int64_t keys) const {
    return tiles_.cost(keys) + heads_ * keys * (tiles_.size() + tiles_.width()) / 2;
  }

  Head head_of(const Frame& frame, std::int64_t number, std::int64_t most_parts) const {
    const std::int64_t sequence = number / tiles_.key_heads();
    const KeyRange seen = tiles_.seen(frame, sequence, 0, tiles_.queries());
    return {sequence, number % tiles_.key_heads(), seen, ceil_div(seen.size(), part_keys),
            number * most_parts * rows_};
  }
  QueryRows member(const Head& head, std::int64_t i) const {
    return {head.sequence, head.index * tiles_.group() + i, 0, tiles_.queries()};
  }
  float* row_in(const Operand& operand, const Frame& frame, const Head& head,
                std::int64_t row) const {
    return AttentionTiles::row_of(operand, frame, head.sequence,
                                  member(head, row / tiles_.queries()).head,
                                  row % tiles_.queries());
  }

  void attend(const Frame& frame, const Head& head, std::int64_t part, int worker) const {
    if (head.parts == 0 && part == 0) {
      for (std::int64_t i = 0; i < tiles_.group(); ++i) tiles_.write_blind(frame, member(head, i));
    }
    if (part >= head.parts) return;
    const AttentionCall& call = tiles_.call();
    const std::int64_t first = head.seen.first + part * part_keys;
    const KeyRange keys{first, std::min(first + part_keys, head.seen.last)};
    float* scores = scores_.at(frame, worker);
    float** vectors = vectors_.at(frame, worker);
    const auto block_of = [&](const Operand& operand) {
      return InPlaceBlock{AttentionTiles::row_of(operand, frame, head.sequence, head.index, first),
                          keys.size(),
                          operand.shape[3],
                          operand.strides[2],
                          rows_,
                          scores,
                          part_keys,
                          vectors};
    };
    for (std::int64_t r = 0; r < rows_; ++r) vectors[r] = row_in(call.queries, frame, head, r);
    loops_->score_keys(block_of(call.keys));

    const bool is_whole = head.parts == 1;
    const std::int64_t slot = head.slot + part * rows_;
    for (std::int64_t i = 0; i < tiles_.group(); ++i) {
      const std::int64_t top = i * tiles_.queries();
      tiles_.weigh(frame, member(head, i), {scores + top * part_keys, part_keys, keys},
                   is_whole ? nullptr : summaries_.at(frame, 0) + slot + top);
    }

    for (std::int64_t r = 0; r < rows_; ++r) {
      vectors[r] = is_whole ? row_in(call.y, frame, head, r)
                            : outputs_.at(frame, 0) + (slot + r) * tiles_.width();
    }
    loops_->mix_values(block_of(call.values));
  }

  /// A row's output is the mean of its parts' outputs, each weighted by its share of the softmax.
  void join(const Frame& frame, const Head& head, std::int64_t row, double* sums) const {
    const std::int64_t width = tiles_.width();
    const SoftmaxSummary* summaries = summaries_.at(frame, 0) + head.slot + row;
    float peak = -INFINITY;
    for (std::int64_t i = 0; i < head.parts; ++i) peak = std::max(peak, summaries[i * rows_].peak);
    const auto share_of = [&](std::int64_t part) {
      const SoftmaxSummary& own = summaries[part * rows_];
      return own.total == 0 ? 0 : own.total * std::exp(double{own.peak} - peak);
    };
    double total = 0;
    for (std::int64_t i = 0; i < head.parts; ++i) total += share_of(i);
    const ZeroedRows zeroed = tiles_.call().zeroed;
    const bool vanishes =
        total == 0 ? zeroed != ZeroedRows::none : std::isnan(total) && zeroed == ZeroedRows::nan;

    std::fill_n(sums, width, 0);
    for (std::int64_t i = 0; i < head.parts; ++i) {
      const double share = vanishes ? 0 : share_of(i) / total;
      const float* output = outputs_.at(frame, 0) + (head.slot + i * rows_ + row) * width;
      for (std::int64_t j = 0; j < width; ++j) sums[j] += share * output[j];
    }
    std::transform(sums, sums + width, row_in(tiles_.call().y, frame, head, row),
                   [](double sum) { return static_cast<float>(sum); });
  }

  AttentionTiles tiles_;
  const InPlaceLoops* loops_;
  /// Of the keys, in all sequences.
  std::int64_t heads_;
  std::int64_t rows_;
  Workers workers_;
  PerWorker<float> scores_;
  PerWorker<float*> vectors_;
  PerWorker<double> joined_;
  /// These two hold something for each head, part and row, and the workers share them.
  PerWorker<float> outputs_;
  PerWorker<SoftmaxSummary> summaries_;
};

}  // namespace

Step prepare_in_place(const AttentionCall& call, const Target& target, Scratch& scratch) {
  return InPlaceAttention(call, target, scratch);
}

}  // namespace tenon::detail::kernels::simd
