#pragma once

/// The shapes that an operator is tried on.

#include <tenon/kit/sample.hpp>
#include <tenon/op/op.hpp>

namespace tenon::detail::kit {

/// A sample that the checker may try.
struct Candidate {
  enum class Kind : std::uint8_t {
    /// The user gave the sample, so the operator must take it.
    given,
    /// The checker made the sample up, so the operator may refuse it with an Error.
    guessed,
    /// The sample is guessed too, and has a single element or nearly so.
    tiny
  };

  Sample inputs;
  Kind kind = Kind::guessed;
};

/// Returns the given samples, and then variants of them with awkward sizes. If none is given, it
/// makes some from the signature.
std::vector<Candidate> candidates(const Op& op, const std::vector<Sample>& given);

/// Returns a sample in which each named dimension has this size, and `...` stands for two axes of
/// it. A port that declares no shape gets `undeclared`.
Sample uniform_sample(const Op& op, std::int64_t size, const Ints& undeclared);

}  // namespace tenon::detail::kit
