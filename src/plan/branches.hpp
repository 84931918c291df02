#pragma once

/// Finds the instructions that may run at the same time, such as the three products of an
/// attention layer or the heads of a detector. It goes by their places in memory, so tensors that
/// take turns in the arena keep their order.

#include <array>

#include "plan/plan.hpp"

namespace tenon::detail {

/// Consecutive instructions in several *branches*, of which none touches what another writes.
struct Fork {
  static constexpr int most_instructions = 32;
  static constexpr int most_branches = 8;

  std::size_t first;
  int count = 0;
  int branches = 0;
  /// By instruction, from the first.
  std::array<std::uint8_t, most_instructions> branch_of{};
};

/// In their order. They hold only calls on the host that have no effects and are bound ahead.
std::vector<Fork> find_forks(const Plan& plan);

/// Whether two tensors may share bytes. One of open sizes may fill its buffer.
bool overlap(const Place& a, const Place& b);

}  // namespace tenon::detail
