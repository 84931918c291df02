#pragma once

/// The operators through which a decoder reaches its cache. `cache.hpp` says where they come from.

#include <tenon/op/record.hpp>

#include "op/lowering.hpp"

namespace tenon::detail {

/// The steps that a cache holds: those of the past, and perhaps as many more as `added` has.
struct ReadSteps {
  static constexpr auto sig =
      signature({.name = "ReadSteps",
                 .types = {"T: any"},
                 .inputs = {"cache: T", "unread past: u8", "unread added?: T"},
                 .outputs = {"steps: T"}});
  std::int64_t axis = 0;
  static constexpr auto attrs = fields(field("axis", &ReadSteps::axis));

  void infer(Inference& types) const {
    Shape steps = types.input(0);
    steps[axis] = Dim();
    types.refine_output(0, steps);
    steps[axis] =
        types.input(1)[1].extent() + (types.has_input(2) ? types.input(2)[axis].extent() : 0);
    require(is_at_least(types.input(0)[axis].extent(), steps[axis].extent()).value_or(true),
            "the cache has no room for ", steps[axis], " steps");
    types.refine_output(0, steps);
  }
  void lower(Lowering& node) const {
    node.copy(sliced(node.input(0), axis, 0, node.output(0).shape[axis]), node.output(0));
  }
};

/// Writes steps to a cache, after the past or else from its start.
struct WriteSteps {
  static constexpr auto sig =
      signature({.name = "WriteSteps",
                 .types = {"T: any"},
                 .inputs = {"mutable cache: T", "steps: T", "unread past: u8"}});
  std::int64_t axis = 0;
  bool appends = false;
  static constexpr auto attrs =
      fields(field("axis", &WriteSteps::axis), field("appends", &WriteSteps::appends));

  void infer(Inference& types) const {
    Shape steps = types.input(0);
    steps[axis] = Dim();
    types.refine_input(1, steps);
  }
  void lower(Lowering& node) const {
    const std::int64_t start = appends ? node.input(2).shape[1] : 0;
    const std::int64_t count = node.input(1).shape[axis];
    const std::int64_t tokens = node.input(2).shape[1] + node.input(2).shape[2];
    require(start + count == tokens, "a cache must keep one step for each token, but this has ",
            start + count, " for ", tokens);
    require(start + count <= node.input(0).shape[axis], "the cache has no room for ", start + count,
            " steps");
    node.copy(node.input(1), sliced(node.input(0), axis, start, count));
  }
};

}  // namespace tenon::detail
