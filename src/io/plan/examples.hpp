#pragma once

/// A saved program cannot make another plan, so it is given those that inputs are likely to need.

#include <tenon/runtime/compile.hpp>

namespace tenon::detail::saved {

/// Shapes for all inputs, that between them reach the usual guards: batches of one and of more, and
/// other sizes that are 1, round, odd, equal or different. A decoder's past may also be empty. The
/// model need not take them all. There are none if the rank of an input is unknown.
std::vector<std::vector<Ints>> likely_examples(const std::vector<NamedType>& inputs,
                                               const std::map<std::string, std::int64_t>& bounds);

}  // namespace tenon::detail::saved
