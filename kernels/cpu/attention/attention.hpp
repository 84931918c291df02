#pragma once

/// Attention is computed in tiles of queries and keys, so the scores never exist whole. A tile
/// takes three steps: the product with the keys, a softmax, and the product with the values.
///
/// Many queries repay packing the keys and values for the micro-kernel of matrix products. A few,
/// as in decoding, do not, and read them in place. This is what the two ways share.

#include "cpu/simd.hpp"

namespace tenon::detail::kernels::simd {

/// The keys from `first` up to `last`.
struct KeyRange {
  std::int64_t first;
  std::int64_t last;

  std::int64_t size() const { return last - first; }
  bool contains(std::int64_t key) const { return key >= first && key < last; }
  /// The part that lies in `bounds`. Even an empty result lies in them.
  KeyRange within(const KeyRange& bounds) const {
    const std::int64_t start = std::clamp(first, bounds.first, bounds.last);
    return {start, std::clamp(last, start, bounds.last)};
  }
  friend bool operator==(const KeyRange&, const KeyRange&) = default;
};

/// Consecutive queries of one head.
struct QueryRows {
  std::int64_t sequence;
  std::int64_t head;
  std::int64_t top;
  std::int64_t count;
};

/// The scores of some queries. Each row starts with that of the first of `keys`.
struct ScoreTile {
  float* scores;
  std::int64_t pitch;
  KeyRange keys;
};

class AttentionTiles {
 public:
  AttentionTiles(const AttentionCall& call, const InnerLoops& inner)
      : call_(call), softmax_(inner.softmax) {}

  const AttentionCall& call() const { return call_; }
  std::int64_t sequences() const { return call_.y.shape[0]; }
  std::int64_t key_heads() const { return call_.keys.shape[1]; }
  /// How many heads of the queries share one of the keys.
  std::int64_t group() const { return call_.y.shape[1] / key_heads(); }
  std::int64_t queries() const { return call_.y.shape[2]; }
  std::int64_t size() const { return call_.keys.shape[3]; }
  std::int64_t width() const { return call_.y.shape[3]; }
  /// The most keys that any run reads.
  std::int64_t most_keys() const { return call_.mask ? call_.mask->shape[3] : call_.keys.shape[2]; }
  /// The cost, as `Workers` counts it, if each query sees this many keys.
  std::int64_t cost(std::int64_t keys) const { return call_.y.size() / 8 * keys; }

  template <class T = float>
  static T* row_of(const Operand& operand, const Frame& frame, std::int64_t sequence,
                   std::int64_t head, std::int64_t row) {
    return frame.at<T>(operand.address) + sequence * operand.strides[0] +
           head * operand.strides[1] + row * operand.strides[2];
  }

  /// The keys that any of `count` queries from `top` may see, by the length and the window.
  KeyRange seen(const Frame& frame, std::int64_t sequence, std::int64_t top,
                std::int64_t count) const;

  /// Turns products into weights, which are 0 for the keys that a query does not see. If the tile
  /// is only a part of its rows, it needs `summaries`, one for each row.
  void weigh(const Frame& frame, const QueryRows& rows, const ScoreTile& tile,
             SoftmaxSummary* summaries = nullptr) const;

  /// Writes the outputs of queries for which there is no key to see.
  void write_blind(const Frame& frame, const QueryRows& rows) const;

  /// A weight of 0 times a value that is not finite is NaN, but tiles skip most keys that a window
  /// hides. This writes those NaNs, for one head of the keys, once its outputs are there.
  void spread_hidden_values(const Frame& frame, std::int64_t sequence, std::int64_t head) const;

 private:
  std::int64_t length(const Frame& frame, std::int64_t sequence) const;
  /// `weigh`, for queries that see all of the tile's keys.
  void weigh_seen(const Frame& frame, const QueryRows& rows, const ScoreTile& tile,
                  SoftmaxSummary* summaries) const;

  AttentionCall call_;
  void (*softmax_)(const SoftmaxBlock&);
};

[[gnu::cold]] Step prepare_packed(const AttentionCall& call, const Target& target,
                                  Scratch& scratch);
/// The last axis of the queries, the keys and the values must be contiguous.
[[gnu::cold]] Step prepare_in_place(const AttentionCall& call, const Target& target,
                                    Scratch& scratch);

}  // namespace tenon::detail::kernels::simd
