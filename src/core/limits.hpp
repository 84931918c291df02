#pragma once

/// Enforces the `Limits` of a registry.

#include <tenon/core/limits.hpp>
#include <tenon/core/shape.hpp>

namespace tenon::detail {

using Limit = std::int64_t Limits::*;

inline constexpr std::pair<std::string_view, Limit> limit_names[] = {
    {"rank", &Limits::rank},
    {"nesting", &Limits::nesting},
    {"call_depth", &Limits::call_depth},
    {"nodes", &Limits::nodes},
    {"loop_trips", &Limits::loop_trips},
    {"folded_bytes", &Limits::folded_bytes},
    {"table_bytes", &Limits::table_bytes},
    {"memory_bytes", &Limits::memory_bytes}};

/// Throws, naming the limit, if `needed` is past it.
void check_limit(const Limits& limits, Limit limit, std::int64_t needed);

/// Throws if a constant of this type, which is about to be generated, would exceed `table_bytes`.
inline void check_table(const Limits& limits, DType dtype, const Ints& shape) {
  check_limit(limits, &Limits::table_bytes, TensorType{dtype, shape}.byte_size());
}

/// Throws if the sizes are so large that arithmetic on them could overflow. A size of 0 does not
/// excuse the others, since strides ignore it.
void check_extent(const Limits& limits, const Shape& shape);

}  // namespace tenon::detail
