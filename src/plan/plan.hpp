#pragma once

/// A plan: a graph as a list of instructions on places in memory.
///
/// It is data. Its sizes may be open, and then it serves all inputs that pass its guards. To run,
/// an instruction needs a *binding*: the kernels' steps for particular sizes. One whose sizes are
/// all constants is bound once, with the plan. The others are bound by each context as sizes
/// change.

#include <tenon/op/op.hpp>

#include "core/fork.hpp"
#include "core/size_table.hpp"
#include "engine/operand.hpp"

namespace tenon::detail {

struct Binding;
struct Plan;

/// The position of the host's memory among a program's memories. Those of devices follow it.
inline constexpr int host_memory = 0;

// A step addresses memory by the number of a buffer and an offset, and each memory has its own
// buffers. These come first, and then the inputs, the outputs, the variables and the slots.

/// What one instruction needs while it runs.
inline constexpr int scratch_buffer = 0;
/// The intermediate tensors of fixed sizes.
inline constexpr int arena_buffer = 1;
inline constexpr int first_input_buffer = 2;

/// The element type and the sizes that a tensor has in one run.
struct Extent {
  DType dtype = DType::f32;
  Ints shape{};

  std::int64_t bytes() const { return checked_multiply(product(shape), size_of(dtype)); }
  TensorType type() const { return {dtype, shape}; }
  friend bool operator==(const Extent&, const Extent&) = default;
};

/// A tensor, and where it is.
struct Place {
  TensorType type;
  Address address;
  int memory = host_memory;
  /// If its sizes are open, this is its position in a run's table of extents, and otherwise -1.
  int extent = -1;
  /// Its type gives its sizes before any instruction that reads data has run.
  bool is_sized_ahead = true;
  /// It stays set when a bound instruction lets go of the constant.
  bool is_constant = false;

  bool is_open() const { return extent >= 0; }
};

struct PlanInstruction {
  enum class Kind : std::uint8_t {
    /// Calls of a back end's engines, or a user's kernel, with any transfers around them.
    call,
    read_sizes,
    branch,
    loop,
    tiles
  };
  /// Where a deferred attribute comes from.
  struct Attribute {
    Place place;
    /// The `Sizes` that gives it, if no data has to be read.
    std::optional<Op> sizes;
  };

  Kind kind = Kind::call;
  /// As in `Conv+Relu "stem"`.
  std::string label;
  /// The position of its back end, and of the memory that holds its operands.
  int device = 0;
  int memory = host_memory;
  std::vector<std::optional<Place>> inputs{};
  std::vector<Attribute> attributes{};
  std::vector<Place> outputs{};
  /// The two branches, the body of a loop, or the bodies for a whole tile and for the last.
  std::vector<std::shared_ptr<const Plan>> bodies{};

  /// One with fixed sizes has its binding. Unless it is to be saved, it then drops its operator and
  /// its constants. An operator never keeps the graphs that have become `bodies`.
  std::shared_ptr<const Binding> binding{};
  std::shared_ptr<const Op> op{};
  /// It must run even if its outputs are empty.
  bool has_effects = false;
  /// Its shape rule would find nothing that the guards have not.
  bool is_checked_by_guards = false;
  /// For a loop: whether its body may end it early.
  bool can_break = false;

  bool is_open() const { return binding == nullptr; }
};

struct NamedPlace {
  std::string name;
  Place place;
};

struct Plan {
  /// What a run needs of one memory at once.
  struct Memory {
    std::int64_t arena_bytes = 0;
    std::int64_t scratch_bytes = 0;

    std::int64_t bytes() const { return arena_bytes + scratch_bytes; }
  };

  std::vector<NamedPlace> inputs;
  /// One that is sized ahead is written into the caller's memory. Any other is left where it was
  /// computed, for the caller to copy.
  std::vector<NamedPlace> outputs;
  std::vector<NamedPlace> variables;
  /// One for each variable, which is null for zeros.
  std::vector<Tensor> initial_values;
  std::vector<PlanInstruction> instructions;
  /// How many of the first instructions can be bound before any runs.
  std::size_t bound_ahead = 0;

  std::vector<Memory> memories;
  /// Tensors of open sizes take turns in *slots*: buffers that grow as they must.
  int slot_count = 0;
  int extent_count = 0;

  /// Null if no size is an expression. A body uses that of the plan around it.
  std::shared_ptr<const SizeTable> sizes;
  /// The input and the axis of each of the table's input sizes.
  std::vector<std::pair<int, int>> size_axes;

  /// The labels of the nodes that were placed on a device, but run on the host.
  std::vector<std::string> fallbacks;
  /// For a branch that is invalid for its inputs: the error to give if it is taken.
  std::string failure;

  /// The first binding of each open instruction. It keeps packed weights alive for later contexts.
  mutable Guarded<std::vector<std::shared_ptr<const Binding>>> first_bindings;

  int first_output_buffer() const { return first_input_buffer + static_cast<int>(inputs.size()); }
  int first_variable_buffer() const {
    return first_output_buffer() + static_cast<int>(outputs.size());
  }
  int first_slot_buffer() const {
    return first_variable_buffer() + static_cast<int>(variables.size());
  }

  /// Whether the plan serves these inputs. If so, `values` has what follows from their sizes.
  bool admits(std::span<const Tensor> tensors, SizeValues& values) const;
};

/// Prints the sizes, the memory and the instructions. `note` adds to an instruction's line.
std::string to_string(const Plan& plan, std::string (*note)(const PlanInstruction&));

}  // namespace tenon::detail
