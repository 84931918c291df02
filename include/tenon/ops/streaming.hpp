#pragma once

/// The operator that `in_blocks` adds to a graph, to keep a signal's past from block to block.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct History {
  static constexpr auto sig = signature(
      {.name = "History",
       .types = {"T: any"},
       .inputs = {"mutable memory: T // Like x, with room along the axis for all that is read.",
                  "x: T", "position: i64[] // Of the first step of x, in the whole signal."},
       .outputs = {"y: T"},
       .doc = "Notes a block of a signal, and gives what a causal window reads to compute that "
              "block. Steps that lie between the taps' blocks are left out, so that the taps are "
              "at most the length of x apart."});
  std::int64_t axis = 0;
  std::int64_t taps = 1;
  std::int64_t dilation = 1;
  std::int64_t delay = 0;
  std::int64_t spacing = 0;
  static constexpr auto attrs = fields(
      field("axis", &History::axis), field("taps", &History::taps, {.min = 1, .max = 1 << 30}),
      field("dilation", &History::dilation, {.min = 1, .max = 1 << 30}),
      field("delay", &History::delay,
            {.min = 0, .max = 1 << 30, .doc = "How far the last tap lags behind x."}),
      field("spacing", &History::spacing,
            {.min = 0,
             .max = 1 << 30,
             .doc = "If not 0, the taps are this far apart however short x is, and what lies "
                    "between their blocks is unspecified."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

inline constexpr auto streaming = operators<History>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::streaming)&);

}  // namespace tenon
