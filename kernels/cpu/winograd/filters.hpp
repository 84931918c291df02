#pragma once

/// The forms of the filters that Winograd's method reads.

#include "cpu/winograd/geometry.hpp"

namespace tenon::detail::kernels::simd::winograd {

struct Filters {
  /// Where the filters' points come from their taps, the taps of a block of channels lie together.
  Packing packing;
  Address taps{};
  /// Unused if they come from the taps.
  Address points{};
  /// See `GuardTables`.
  Address guard{};
};

/// Makes them once, from a constant that lies as `layout` says. Returns nothing if its values rule
/// the method out.
[[gnu::cold]] std::optional<Filters> constant_filters(const Address& weights,
                                                      const MatrixLayout& layout,
                                                      const Geometry& size, const Target& target);

/// Returns their places in scratch space, and the step that makes them there at each run.
[[gnu::cold]] std::pair<Filters, Step> changing_filters(const Address& weights,
                                                        const MatrixLayout& layout,
                                                        const Geometry& size, const Target& target,
                                                        Scratch& scratch);

}  // namespace tenon::detail::kernels::simd::winograd
