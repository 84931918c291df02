#pragma once

#include "loops/schedule.hpp"

namespace tenon::detail::loops {

/// What a segment must do.
struct SegmentTask {
  /// Stores a value, or combines it with what the buffer has.
  struct Sink {
    Id value;
    int buffer;
    std::optional<Primitive> combination{};
    /// The value is a product, which is added without being rounded.
    bool is_product = false;

    Ids needs(const Program& program) const {
      return is_product ? program[value].arguments : Ids{value};
    }
  };

  std::vector<Sink> sinks{};
  /// The buffers of the values that it does not compute itself.
  std::map<Id, int> given{};
};

/// The values that one operation of the machine makes `id` from. A product that is added, and the
/// root in `1 / sqrt(x)`, are part of that operation. This depends on the expression alone, so a
/// value rounds alike wherever it is computed.
Ids operands_of(const Program& program, Id id);

/// Writes the segment's code, and returns how many tiles that keeps.
int generate_code(const Program& program, const SegmentTask& task, Segment& segment);

}  // namespace tenon::detail::loops
