/// The gradient of attention. It computes the scores of each block of queries again, so it needs
/// nothing from the forward pass. With P the weights and S the scores:
///
///     dP = dY V^T        dS = P (dP - mean), where the mean of each row is weighted by P
///     dV = P^T dY        dQ = dS K        dK = dS^T Q
///
/// If the scores have a formula, dS is first multiplied by its slope.
///
/// All blocks of a head add to the same dK and dV, so one task takes them in order. Where heads are
/// few, the blocks are dealt into *parts* with sums of their own, which are added afterwards. Only
/// the shapes decide on those, so the results do not depend on the number of threads.

#include <numeric>

#include "cpu/flex_attention/scores.hpp"

namespace tenon::detail::kernels::simd::flex {
namespace {

constexpr std::int64_t least_tasks = 8;

/// `sums[0]` is for the first key and the last query.
void add_diagonals(const LaneTile& terms, std::int64_t queries, float* sums) {
  for (std::int64_t diagonal = 0; diagonal < terms.keys + queries - 1; ++diagonal) {
    const std::int64_t lag = queries - 1 - diagonal;
    float sum = 0;
    for (std::int64_t key = std::max<std::int64_t>(-lag, 0);
         key < std::min(terms.keys, diagonal + 1); ++key) {
      sum += terms.numbers[key * terms.pitch + key + lag];
    }
    sums[diagonal] += sum;
  }
}

class Backward {
 public:
  Backward(const FlexAttentionCall& call, const Target& target, Scratch& scratch)
      : results_(call.score ? std::ssize(call.score->outputs) : 1),
        scores_(call, results_ + 1, target, scratch),
        heads_(call.keys.shape[0] * call.keys.shape[1]),
        units_(scores_.group() * scores_.blocks()),
        parts_(std::max<std::int64_t>(std::min(ceil_div(least_tasks, heads_), units_), 1)),
        moments_(2, scores_, scratch),
        query_sums_(call.queries.shape[3] + slopes(), scores_, scratch) {
    const std::int64_t lanes = block_queries(target.inner);
    const auto panels_of = [&](const Operand& operand) {
      const std::int64_t columns = round_up(operand.shape[3], target.inner.f32.width);
      return PerWorker<float>(scratch, scores_.workers(), checked_multiply(lanes, columns));
    };
    dy_columns_ = panels_of(call.y);
    dy_rows_ = panels_of(call.y);
    query_rows_ = panels_of(call.queries);
    for (const Operand& gradient : call.gradients) {
      const std::int64_t shared = is_shared(other_parts_.size()) ? gradient.size() : 0;
      other_parts_.emplace_back(scratch, Workers(), checked_multiply(parts_ - 1, shared));
      totals_.emplace_back(scratch, scores_.workers(), runs() > 1 ? shared / heads_ : 0);
    }
  }

  void operator()(const Frame& frame) const {
    scores_.survey(frame);
    scores_.workers().parallel_for(heads_ * parts_, [&](std::int64_t task, int worker) {
      add_part(frame, worker, task / parts_, task % parts_);
    });
    for (std::size_t i = 0; parts_ > 1 && i < gradients().size(); ++i) {
      if (is_shared(i)) join_parts(frame, i);
    }
  }

 private:
  /// The order of the call's gradients.
  static constexpr std::size_t of_queries = 0;
  static constexpr std::size_t of_keys = 1;
  static constexpr std::size_t of_values = 2;
  static constexpr std::size_t of_operands = 3;

  const std::vector<Operand>& gradients() const { return scores_.call().gradients; }
  std::int64_t slopes() const { return results_ - 1; }
  /// Whether several blocks add to the same elements of a gradient.
  bool is_shared(std::size_t i) const {
    return i >= of_operands ? gradients()[i].shape[2] == 1 : i != of_queries;
  }
  float* sums_of(const Frame& frame, std::size_t i, std::int64_t part) const {
    if (part == 0 || !is_shared(i)) return frame.at<float>(gradients()[i].address);
    return other_parts_[i].at(frame, 0) + (part - 1) * gradients()[i].size();
  }
  /// Where a block's first query is in the gradient of an operand.
  float* corner_of(const QueryBlock& block, std::size_t i, std::int64_t part) const {
    const Ints& strides = gradients()[i].strides;
    return sums_of(block.frame, i, part) + block.sequence * strides[0] + block.head * strides[1] +
           (is_shared(i) ? 0 : block.top * strides[2]);
  }

  /// How many runs of blocks a part takes. Beyond one, its sums move on into double precision.
  std::int64_t runs() const { return ceil_div(units_, parts_ * terms_in_run); }

  void add_part(const Frame& frame, int worker, std::int64_t head, std::int64_t part) const {
    const auto for_each_shared = [&](const auto& f) {
      for (std::size_t i = 0; i < gradients().size(); ++i) {
        const std::int64_t size = gradients()[i].size() / heads_;
        if (is_shared(i)) f(i, SumBlock<float>{sums_of(frame, i, part) + head * size, 1, size});
      }
    };
    for_each_shared([](std::size_t /*i*/, const SumBlock<float>& own) {
      std::fill_n(own.sums, own.columns, 0);
    });
    for (std::int64_t run = 0, unit = part; run < runs(); ++run) {
      for (std::int64_t n = 0; n < terms_in_run && unit < units_; ++n, unit += parts_) {
        add_block(scores_.block(frame, worker, head * units_ + unit), part);
      }
      for_each_shared([&](std::size_t i, const SumBlock<float>& own) {
        own.carry(totals_[i].at(frame, worker), run, runs());
      });
    }
  }

  void join_parts(const Frame& frame, std::size_t i) const {
    float* sums = sums_of(frame, i, 0);
    scores_.workers().parallel_ranges(gradients()[i].size(), parts_,
                                      [&](std::int64_t first, std::int64_t last, int /*worker*/) {
                                        for (std::int64_t part = 1; part < parts_; ++part) {
                                          const float* terms = sums_of(frame, i, part);
                                          for (std::int64_t at = first; at < last; ++at)
                                            sums[at] += terms[at];
                                        }
                                      });
  }

  void add_block(const QueryBlock& block, std::int64_t part) const {
    const FlexAttentionCall& call = scores_.call();
    const std::span<const KeyTile> tiles = scores_.compute(block);
    float* factors = find_moments(block, tiles);
    const float* means = factors + block.pitch;
    const float* dy = pack_rows(block, call.y, 1, dy_rows_);
    const float* queries = pack_rows(block, call.queries, call.scale, query_rows_);
    for (std::size_t i = of_operands; i < gradients().size(); ++i) {
      // Hidden tiles write nothing.
      const std::int64_t size = block.count * gradients()[i].shape[3];
      if (!is_shared(i)) std::fill_n(corner_of(block, i, part), size, 0);
    }

    // The sums are a row for each slope, and then dQ.
    const float* sums = query_sums_.over(block, tiles, [&](const KeyTile& tile, float* own) {
      LaneTile gradient = tile.plane(results_);
      scores_.loops().softmax_gradient(tile.scores, gradient.numbers, factors, means);
      add_to_keys(block, tile.first, tile.scores, dy, of_values, part);
      for (std::int64_t slope = 0; slope < slopes(); ++slope) {
        const LaneTile plane = tile.plane(1 + slope);
        scores_.loops().chain(plane, gradient.numbers, own + slope * block.pitch);
        if (of_operands + slope < gradients().size()) {
          add_by_keys(block, tile.first, plane, of_operands + slope, part);
        } else {
          gradient = plane;
        }
      }
      add_to_keys(block, tile.first, gradient, queries, of_keys, part);
      scores_.multiply(scores_.rows_for(block, tile, call.keys).transposed(), gradient.numbers,
                       block.pitch, {own + slopes() * block.pitch, block.pitch}, true);
    });
    for (std::size_t i = of_operands; i < gradients().size(); ++i) {
      add_by_queries(block, sums + (i - of_operands) * block.pitch, i, part);
    }
    std::fill_n(factors, block.count, call.scale);
    BlockScores::unpack_columns(block, sums + slopes() * block.pitch, factors,
                                gradients()[of_queries]);
  }

  /// Puts dP in the last plane of each tile. Returns two rows: the factors that make weights of the
  /// softmax's numerators, and the weighted means of dP.
  float* find_moments(const QueryBlock& block, std::span<const KeyTile> tiles) const {
    const FlexAttentionCall& call = scores_.call();
    float* dy = dy_columns_.at(block.frame, block.worker);
    BlockScores::pack_columns(block, call.y, 1, dy);
    float* moments = moments_.over(block, tiles, [&](const KeyTile& tile, float* sums) {
      float* gradient = tile.plane(results_).numbers;
      scores_.multiply(scores_.rows_for(block, tile, call.values), dy, block.pitch,
                       {gradient, block.pitch}, false);
      scores_.exponentiate(block, tile, sums);
      scores_.loops().add_products(tile.scores, gradient, sums + block.pitch);
    });
    invert_totals(block, moments);
    for (std::int64_t i = 0; i < block.pitch; ++i) moments[block.pitch + i] *= moments[i];
    return moments;
  }

  /// Calls `f(left, columns, start)` for each panel of a block's packed rows of this size.
  template <class F>
  void for_each_panel(const QueryBlock& block, std::int64_t size, const F& f) const {
    const std::int64_t widest = block_queries(scores_.inner());
    for (std::int64_t left = 0; left < size; left += widest) {
      f(left, std::min(widest, size - left), left * block.count);
    }
  }

  const float* pack_rows(const QueryBlock& block, const Operand& operand, float factor,
                         const PerWorker<float>& space) const {
    float* panels = space.at(block.frame, block.worker);
    const std::int64_t size = operand.shape[3];
    for_each_panel(block, size, [&](std::int64_t left, std::int64_t columns, std::int64_t start) {
      const std::int64_t width = round_up(columns, scores_.inner().f32.width);
      pack_panel(block.in(operand) + left, panels + start, {block.count, size, columns, 1, width});
      for (float& x : std::span(panels + start, block.count * width)) x *= factor;
    });
    return panels;
  }

  /// Adds the product of a tile with a block's packed rows to dK or dV.
  void add_to_keys(const QueryBlock& block, std::int64_t first_key, const LaneTile& tile,
                   const float* panels, std::size_t i, std::int64_t part) const {
    const Ints& strides = gradients()[i].strides;
    const std::int64_t size = gradients()[i].shape[3];
    float* sums = sums_of(block.frame, i, part) + block.sequence * strides[0] +
                  block.head / scores_.group() * strides[1] + first_key * size;
    for_each_panel(block, size, [&](std::int64_t left, std::int64_t columns, std::int64_t start) {
      scores_.multiply({tile.numbers, tile.keys, tile.pitch, block.count, 1}, panels + start,
                       columns, {sums + left, size}, true);
    });
  }

  /// Adds a tile of terms to the gradient of an operand, if that varies with the key.
  void add_by_keys(const QueryBlock& block, std::int64_t first_key, const LaneTile& terms,
                   std::size_t i, std::int64_t part) const {
    const std::int64_t keys = gradients()[i].shape[3];
    if (keys == 1) return;
    float* corner = corner_of(block, i, part) + first_key;
    if (keys != scores_.call().keys.shape[2]) {
      const std::int64_t later_queries = scores_.call().y.shape[2] - block.top - block.count;
      return add_diagonals(terms, block.count, corner + later_queries);
    }
    if (is_shared(i)) {
      for (std::int64_t key = 0; key < terms.keys; ++key) {
        const float* row = terms.numbers + key * terms.pitch;
        corner[key] += std::reduce(row, row + block.count);
      }
      return;
    }
    for (std::int64_t row = 0; row < block.count; ++row) {
      for (std::int64_t key = 0; key < terms.keys; ++key) {
        corner[row * keys + key] = terms.numbers[key * terms.pitch + row];
      }
    }
  }

  /// Adds each query's sum of the terms to the gradient of any other operand.
  void add_by_queries(const QueryBlock& block, const float* sums, std::size_t i,
                      std::int64_t part) const {
    if (gradients()[i].shape[3] != 1) return;
    if (is_shared(i)) {
      *corner_of(block, i, part) += std::reduce(sums, sums + block.count);
    } else {
      std::copy_n(sums, block.count, corner_of(block, i, part));
    }
  }

  /// Of the score's formula: the score and its slopes.
  std::int64_t results_;
  BlockScores scores_;
  /// Of the keys, in all sequences.
  std::int64_t heads_;
  /// The blocks that read one of those heads.
  std::int64_t units_;
  std::int64_t parts_;
  TileSums moments_;
  TileSums query_sums_;
  PerWorker<float> dy_columns_;
  PerWorker<float> dy_rows_;
  PerWorker<float> query_rows_;
  /// For each gradient, the sums of all parts but the first, which has the gradient itself.
  std::vector<PerWorker<float>> other_parts_;
  std::vector<PerWorker<double>> totals_;
};

}  // namespace

Step prepare_gradient(const FlexAttentionCall& call, const Target& target, Scratch& scratch) {
  return Backward(call, target, scratch);
}

}  // namespace tenon::detail::kernels::simd::flex
