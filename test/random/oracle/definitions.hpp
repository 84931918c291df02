#pragma once

/// Operators that the oracle defines itself, rather than through their parts or their calls. Either
/// they have neither, or their parts would lose a relation between numbers: that no element of a
/// row exceeds the row's maximum, for example.

#include <optional>

#include <tenon/op/op.hpp>

#include "bounds.hpp"
#include "sum.hpp"

namespace tenon::test {

/// The operator's one output, or nothing if it has no definition here.
std::optional<Bounds> by_definition(const Op& op, const Ports& ports,
                                    const std::vector<const Bounds*>& inputs, KeptSums& kept);

/// For any other operator in kernel form, which all back ends share. The kernel is trusted, and
/// only what goes into it is in doubt.
std::vector<Bounds> by_own_kernel(const Op& op, const Ports& ports,
                                  const std::vector<const Bounds*>& inputs);

}  // namespace tenon::test
