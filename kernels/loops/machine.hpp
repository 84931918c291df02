#pragma once

/// The arithmetic of a loop program runs on an *accumulator machine*. Its accumulator is a tile of
/// vector registers, and each operation combines that with operands in memory:
///
///     load x;  sub x0;  square_add r2;  reciprocal_root;  mul m;  accumulate energy
///
/// So choosing an operation costs little beside doing it, and few values are ever stored.

#include "portable/block_loop.hpp"

namespace tenon::detail::loops {

/// With `a` for the accumulator, and `b` and `c` for the operands.
enum class Code : std::uint8_t {
  load,
  /// b = a
  store,
  /// b = primitive(b, a)
  accumulate,
  /// b += a c
  accumulate_product,
  /// a = primitive(...), where `a` is argument number `side` and the operands are the others.
  apply,
  square,
  /// a = a a + b
  square_add,
  /// a = a b + c
  multiply_add,
  /// a = b c + a
  add_product,
  /// a = (b - c)^2 + a
  add_distance,
  reciprocal_root
};

/// One number for a `switch` to jump on.
constexpr int opcode(Code code, Primitive primitive = Primitive::load, int side = 0) {
  if (code == Code::accumulate)
    return primitive == Primitive::add ? 11 : 12 + int{primitive == Primitive::max};
  return code == Code::apply ? 14 + 3 * static_cast<int>(primitive) + side : static_cast<int>(code);
}

struct Operation {
  Code code;
  Primitive primitive = Primitive::load;
  std::uint8_t side = 0;
  int b = 0;
  int c = 0;
  int number = opcode(code, primitive, side);
};

/// A matrix that operations read or write. Distances are in bytes.
struct Strand {
  std::byte* data;
  /// From one row to the next, and from one lane to the next.
  std::int64_t row;
  std::int64_t lane;
  /// From one of a tile's four groups of lanes to the next, if they are in successive rows and if
  /// they follow each other in one row.
  std::int64_t group[2];
  /// One number serves all the lanes of a row.
  bool is_scalar;
};

/// Operations to run on every element of a matrix.
struct MachineRun {
  const Operation* begin;
  const Operation* end;
  const Strand* strands;
  std::int64_t rows;
  std::int64_t lanes;
  /// For the primitives that a machine has no code of its own for.
  kernels::BlockLoop apply;
  /// Some strand is the same in every row, so a tile gains by having several. Others are better
  /// long, for the sake of the prefetcher.
  bool shares_rows = false;
};

struct Machine {
  static constexpr int groups = 4;

  /// The lanes in a group. A strand that does not move along the lanes holds that many: a tile
  /// that is kept for later, or the partial results of a reduction along the lanes.
  std::int64_t width;
  void (*run)(const MachineRun&);
  /// Combines each `width` numbers of `from` into one of `to`.
  void (*fold)(Primitive primitive, void* to, const void* from, std::int64_t count);
  kernels::BlockLoop apply;
};

/// What an instruction set has for loop programs.
struct VectorMachines {
  Machine f32;
  Machine f64;
  void (*add_widely)(double* to, const float* from, std::int64_t count);
};

class Machines {
 public:
  /// Without `vectors`, all lanes get the plain machine that integers always do.
  Machines(const kernels::BlockLoops& loops, const VectorMachines* vectors);

  const Machine& of(DType lane) const;
  decltype(VectorMachines::add_widely) add_widely() const { return reals_.add_widely; }

 private:
  VectorMachines reals_;
  Machine i64_;
  Machine u64_;
};

}  // namespace tenon::detail::loops
