#pragma once

/// A stage as the interpreter runs it: loops over blocks, and in them actions on whole blocks. For
/// `y[i] = sum(j, f(x[i], x[j]))`:
///
///     loop i:  read x[i];  fill the sum with 0
///              loop j:  read x[j];  run the segment `sum += f`
///              write y[i]
///
/// Axes are numbered as `Blocking` ranks them.

#include <variant>

#include "loops/blocking.hpp"
#include "loops/machine.hpp"

namespace tenon::detail::loops {

/// The current block of one value.
struct Buffer {
  DType lane;
  /// The first has adjacent elements, unless the buffer is `wide`.
  std::vector<int> axes;
  /// In bytes, by axis.
  std::vector<std::int64_t> strides;
  /// In a task's memory.
  std::int64_t offset = 0;
  std::int64_t elements = 1;
  /// Each element is a machine's width of partial results, for a reduction along the lanes.
  bool is_wide = false;
};

/// Moves a block between a buffer and an array.
struct Transfer {
  enum class Kind : std::uint8_t { read, set, add };

  /// The position along one axis of the array.
  struct Position {
    std::int64_t size;
    /// In bytes.
    std::int64_t stride;
    Boundary boundary;
    std::int64_t constant;
    /// Axes and their coefficients.
    std::vector<std::pair<int, std::int64_t>> terms{};
    /// The buffer of an i64 to add, or -1.
    int computed = -1;
    /// The coefficient of the lanes.
    std::int64_t step = 0;
    /// Whether it is the same throughout a block, and whether `computed` differs between lanes.
    bool is_uniform = true;
    bool is_scattered = false;
  };

  Kind kind;
  int array;
  DType dtype;
  int buffer;
  std::vector<Position> positions{};
  /// In elements of the array, from one lane to the next.
  std::int64_t lane_stride = 0;
  /// For a run of elements, in the transfer's direction.
  kernels::Conversion move = nullptr;
  /// Not empty if the buffer can be the array's own memory, where a block is within range. These
  /// are then its strides.
  std::vector<std::int64_t> strides_in_place{};
};

/// Makes a buffer the array's own memory. It stands for a transfer that can never be out of range.
struct Point {
  int buffer;
  int array;
  /// In bytes: that of the first block, and how it changes with the start of each axis.
  std::int64_t offset = 0;
  List<std::pair<int, std::int64_t>, max_rank> steps{};
  /// The step of a ring is `turn` plus the position of the `time` axis, if there is one.
  std::int64_t ring_stride = 0;
  std::int64_t turn = 0;
  int time = -1;
  /// What to prefetch, as a distance from the block and a length.
  std::int64_t ahead = 0;
  std::int64_t bytes_ahead = 0;
};

/// Gives a buffer the positions of its axis.
struct Enumerate {
  int buffer;
  int axis;
};

struct Convert {
  int to;
  int from;
  /// If there is a second, the first goes to a narrower type.
  kernels::Conversion first;
  kernels::Conversion second;
};

struct Fill {
  int buffer;
  std::uint64_t bits;
};

/// Combines the partial results of a wide buffer.
struct Fold {
  int to;
  int from;
  Primitive primitive;
};

/// Adds a buffer of f32 to one of f64.
struct Carry {
  int to;
  int from;
};

/// Arithmetic in one lane on blocks of the same axes, which is one run of the machine.
struct Segment {
  DType lane;
  /// The lanes, the rows and then the others.
  std::vector<int> axes;
  std::vector<Operation> code{};
  /// The buffer of each strand, or minus one less the number of a tile that is kept for later.
  std::vector<int> operands{};
};

struct Action;

struct BlockLoop {
  /// It is one of those around all statements, so a task runs only its own share of it.
  bool is_outer = false;
  bool needs_trips = false;
  bool backwards = false;
  int axis = 0;
  /// The buffer of its count, or -1 if that is the axis's extent.
  int count = -1;
  std::vector<Action> body;
};

/// Runs its body at every so many visits.
struct Periodically {
  /// A buffer of one i64.
  int counter;
  std::int64_t period;
  std::vector<Action> body;
};

struct Action : std::variant<Point, Periodically, Transfer, Enumerate, Convert, Fill, Fold, Carry,
                             Segment*, BlockLoop> {
  using variant::variant;
};

struct Schedule {
  Blocking blocking;
  std::vector<Buffer> buffers;
  std::vector<std::unique_ptr<Segment>> segments;
  std::vector<Action> actions;
  /// What the buffers take.
  std::int64_t bytes = 0;
  /// The most tiles that a segment keeps, and the most operands that one has.
  int kept_tiles = 0;
  int operands = 0;
};

Schedule schedule_stage(const Program& program, const Stage& stage, Blocking blocking,
                        const std::vector<Placement>& placements, const Machines& machines);

}  // namespace tenon::detail::loops
