#pragma once

#include <tenon/op/op.hpp>

namespace tenon::detail {

/// Writes one step to a cache, at a position that is data. Only a GPU runs it, as a WriteStepCall.
struct WriteStepAt {
  static constexpr auto sig =
      signature({.name = "WriteStepAt",
                 .types = {"T: any"},
                 .inputs = {"mutable cache: T", "step: T", "position: i64"}});
  std::int64_t axis = 0;
  static constexpr auto attrs = fields(field("axis", &WriteStepAt::axis));
};

}  // namespace tenon::detail
