#pragma once

/// Gives built-in operators a property from a header of its own, as a user's library would.

#include <tenon/ops/activation.hpp>

namespace tenon::test {

struct Cost {
  int cycles;
};

inline constexpr auto costs = with<ops::Tanh>(Cost{20}) | with_all(ops::activation, Cost{1});

}  // namespace tenon::test
