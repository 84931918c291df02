#pragma once

/// A back end for intervals: each engine call as the plain loops that define it.

#include <map>

#include "bounds.hpp"
#include "engine/calls.hpp"
#include "sum.hpp"

namespace tenon::test {

/// The buffers that the calls of one node address, with an interval for each number.
class CallMemory {
 public:
  /// The operand through which calls reach the tensor. A half type appears as f32.
  detail::Operand bind(Bounds& tensor);

  /// In row-major order.
  Intervals read(const detail::Operand& operand);
  void write(const detail::Operand& operand, const Intervals& numbers);

 private:
  Interval* start_of(const detail::Operand& operand, const std::vector<std::int64_t>& offsets);

  std::vector<Bounds*> tensors_;
  /// The scratch space, as an array for each size of number.
  std::map<int, Intervals> scratch_;
};

/// `method` is what a convolution may use, if its shape suits that.
void run_call(const detail::Call& call, CallMemory& memory, KeptSums& kept, Sum::Method method);

/// The positions along an axis that an index may mean. Throws if it is certainly out of range.
std::vector<std::int64_t> positions_meant(const Interval& index, std::int64_t size);

}  // namespace tenon::test
