#pragma once

/// Support for indexed bodies, which give an output's element from its position:
///
///     auto element(auto index, auto x) const { return x(index[1], index[0]); }
///
/// The body is called once, with symbolic arguments, and what it does is turned into nodes.

#include <array>
#include <span>
#include <vector>

#include <tenon/core/shape.hpp>
#include <tenon/op/traced.hpp>

namespace tenon {

class AnyValue;

namespace detail {

class IndexedTrace;

/// An input as an indexed body sees it. It records which elements are read.
class TracedTensor {
 public:
  TracedTensor(IndexedTrace& trace, int input) : trace_(&trace), input_(input) {}

  /// Takes one integer expression for each axis. A negative one counts from the end.
  template <std::convertible_to<Traced>... Position>
  Traced operator()(const Position&... position) const {
    return read(std::array<Traced, sizeof...(Position)>{position...});
  }
  std::int64_t size(int axis) const;

 private:
  Traced read(std::span<const Traced> position) const;

  IndexedTrace* trace_;
  int input_;
};

using ElementFunction = Traced (*)(const void* descriptor, const Traced* index,
                                   const TracedTensor* inputs);

/// Adds the slices, picks and formulas that compute every element of `output`.
void compose_indexed(ElementFunction element, const void* descriptor, const TensorType& output,
                     const std::vector<AnyValue>& inputs, std::vector<AnyValue>& outputs);

}  // namespace detail
}  // namespace tenon
