#pragma once

#include <cstdint>
#include <cstring>

#include <tenon/core/primitive.hpp>
#include <tenon/core/recycled.hpp>

namespace tenon::detail {

/// One step of a formula. It is plain data, so that it can be copied to a device.
///
/// Every value is held in one of four lanes: f32, f64, i64 or u64. An arithmetic instruction's
/// arguments are in its own lane, and a truth value is 0 or 1 in any lane.
struct Instruction {
  Primitive primitive = Primitive::literal;
  DType lane = DType::f32;
  /// `cast` converts its argument, which may be in any lane, to this type and then to `lane`.
  DType through = DType::f32;
  /// The positions of earlier instructions. For `load`, the first is the input to read, which is
  /// converted from its own type to `lane`.
  std::int32_t arguments[3]{};
  /// The bytes of a `literal`, in the type of its lane.
  std::uint64_t bits = 0;

  template <class Lane>
  TENON_FN Lane literal() const {
    Lane value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
  template <class Lane>
  static Instruction literal(Lane value) {
    Instruction instruction{.lane = dtype_of<Lane>};
    std::memcpy(&instruction.bits, &value, sizeof value);
    return instruction;
  }

  friend auto operator<=>(const Instruction&, const Instruction&) = default;
};

/// A straight-line program on real scalars, each instruction defining one value.
struct Formula {
  RecycledVector<Instruction> code;
  /// For each output, the instruction whose value is converted to its type and stored.
  RecycledVector<int> results;
};

}  // namespace tenon::detail
