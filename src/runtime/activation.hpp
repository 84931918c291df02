#pragma once

/// One plan as one context runs it: its buffers, the sizes of its tensors, and its bindings. The
/// plans inside its instructions have activations of their own. A run goes:
///
///     lend(...);  set_input(...);  bind();  set_output(...);  run();

#include "plan/branches.hpp"
#include "runtime/binding/bind.hpp"
#include "runtime/machine.hpp"

namespace tenon::detail {

class Activation {
 public:
  /// A body is given the sizes of the plan around it.
  Activation(std::shared_ptr<const Plan> plan, Machine& machine, SizeValues* sizes = nullptr);
  Activation(const Activation&) = delete;
  Activation& operator=(const Activation&) = delete;
  ~Activation();

  const Plan& plan() const { return *plan_; }

  /// Gives it the `Plan::Memory::bytes` that it needs of one memory.
  void lend(int memory, std::byte* workspace);
  /// The address of an input, an output or a variable.
  std::byte*& address(const Place& place) { return tables_[place.memory][place.address.buffer]; }
  /// Throws if the plan has other fixed sizes for it.
  void set_extent(std::size_t input, DType dtype, const Ints& shape);
  /// Takes the extents of all inputs, if the plan's guards admit them. It changes nothing
  /// otherwise.
  bool accepts(std::span<const Tensor> inputs);

  /// Binds what can be bound before the run, unless the inputs have the extents that they had. A
  /// body may also use sizes of the plan around it that none of its inputs has.
  void bind() {
    if (!is_bound_ || (&sizes_ != &own_sizes_ && sizes_ != own_sizes_)) bind_ahead();
  }
  bool is_bound() const { return is_bound_; }
  /// After `bind`: binds the bodies of branches and loops too, which a run otherwise does as it
  /// reaches them. For the host only.
  void bind_bodies();
  /// Keeps the present bindings for good, and with them the forms of the weights that they use.
  void keep_bindings();
  /// Sets aside the memory that binding takes for sizes among those of the kept bindings.
  void reserve();
  bool is_reserved() const { return is_reserved_; }
  /// For `Storage::touch_memory`.
  void touch_slots() const;
  const Extent& input_extent(std::size_t i) const { return input_extents_[i]; }
  /// After `bind` for an output that is sized ahead, and otherwise after the run.
  const Extent& output_extent(std::size_t i) const { return output_extents_[i]; }
  /// Where the run has left an output that is not sized ahead.
  const std::byte* result(std::size_t i) const;

  /// Lets `run` take independent instructions side by side. No input may then overlap an output.
  /// Each branch needs scratch space of its own, for which it `may_allocate` more than it was lent.
  void allow_forks(bool may_allocate);
  void run();
  /// `run`, one instruction at a time.
  void run_instruction(std::size_t i);
  void finish();
  const Binding& binding(std::size_t instruction) const { return *states_[instruction].binding; }

  /// The memory of a device that does all of a run without the host. Such a run can be captured and
  /// replayed, as a CUDA graph is.
  std::optional<int> sole_device() const { return sole_device_; }
  /// Runs with equal signatures add the same work to that device's queue. One is made of the
  /// run's buffers and of its bindings' serials, so sizes that come again get theirs again.
  std::span<std::byte* const> signature(int memory) {
    std::ranges::copy(tables_[memory], signature_.begin());
    return signature_;
  }

 private:
  friend class Invocation;

  /// The sizes that a binding was made for, and the values of its deferred attributes.
  using Key = RecycledVector<std::int64_t>;
  struct Remembered {
    Key key;
    std::shared_ptr<const Binding> binding;
    std::byte* serial;
    bool is_kept = false;
  };
  struct State {
    const Binding* binding = nullptr;
    /// The most recently used first.
    RecycledVector<Remembered> recent;
    OpenLowering lowering;
    std::vector<std::unique_ptr<Activation>> bodies;
    /// For the values that a loop passes from one iteration to the next.
    std::vector<Slot> slots;
  };

  struct BoundFork : Fork {
    /// About what all its steps take. It is 0 if they are better run in turn.
    std::int64_t cycles = 0;
    /// Where each branch's part of the scratch space starts, and then where the last ends.
    std::array<std::int64_t, most_branches + 1> scratch{};
  };

  void bind_fork(BoundFork& fork);
  void run_side_by_side(const BoundFork& fork);
  void bind_ahead();
  void bind_instruction(std::size_t i);
  void read_sizes(const PlanInstruction& instruction);
  void write_key(const PlanInstruction& instruction);
  std::shared_ptr<const Binding> new_binding(std::size_t i);
  void reserve_scratch(std::int64_t bytes);
  void adopt(State& state, const Binding& binding);
  Extent extent_of(const Place& place) const;
  std::optional<Extent> stated_extent(const PlanInstruction& instruction,
                                      const Place& output) const;
  /// Notes the extent of an open tensor, and makes room for it.
  std::byte* produce(const Place& place, const Extent& extent, std::int64_t kept = 0);
  void read(const Address& address, int memory, void* to, std::int64_t bytes) const;
  bool runs_alone_on(int memory) const;
  void find_sole_device();

  std::shared_ptr<const Plan> plan_;
  Machine& machine_;
  /// Bindings, and all that it takes to make them, live here.
  Recycler recycler_;
  /// In a body, a copy of the sizes that it was last bound for.
  SizeValues own_sizes_;
  SizeValues& sizes_;
  /// Where `accepts` works them out.
  SizeValues proposed_sizes_;
  std::vector<Extent> extents_;
  std::vector<Extent> input_extents_;
  std::vector<Extent> output_extents_;
  std::vector<State> states_;
  std::vector<Slot> slots_;
  Key key_;
  bool is_bound_ = false;
  bool is_reserved_ = false;
  std::optional<int> sole_device_;
  std::byte* serial_;
  std::vector<std::byte*> signature_;

  const kernels::Workers* workers_ = nullptr;
  std::vector<BoundFork> forks_;
  bool may_allocate_for_forks_ = false;
  /// A table of the host's buffers for each branch.
  std::vector<std::byte*> branch_tables_;

  // By memory.
  std::vector<Slot> scratch_;
  std::vector<std::vector<std::byte*>> tables_;
  std::vector<Frame> frames_;
};

/// What the `Control` of an instruction works with.
class Invocation {
 public:
  Invocation(Activation& caller, std::size_t instruction)
      : caller_(caller),
        instruction_(caller.plan().instructions[instruction]),
        state_(caller.states_[instruction]) {}

  const Frame& frame() const { return caller_.frames_[instruction_.memory]; }
  const Limits& limits() const { return caller_.machine_.target().registry.limits(); }
  Slot& slot(std::size_t i) const { return state_.slots[i]; }
  /// Gives a body its workspace, which is at this offset in the scratch of each memory.
  Activation& body(std::size_t i, std::span<const std::int64_t> offsets) const;

  /// The value of a scalar. On a device, the host waits for it.
  template <class T>
  T read(const Address& address) const {
    T value{};
    caller_.read(address, instruction_.memory, &value, sizeof value);
    return value;
  }
  template <class T>
  T read(const std::byte* data) const {
    T value{};
    copy(reinterpret_cast<std::byte*>(&value), data, sizeof value);
    if (frame().queue != nullptr) frame().queue->wait();
    return value;
  }
  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) const {
    caller_.machine_.copy(instruction_.memory, to, from, bytes);
  }
  std::byte* reserve(Slot& slot, std::int64_t bytes) const {
    return slot.reserve(caller_.machine_, instruction_.memory, bytes);
  }

  /// Null if it is for the run to tell.
  const Extent* expected(std::size_t output) const {
    const std::optional<Extent>& extent = state_.binding->outputs[output];
    return extent ? &*extent : nullptr;
  }
  /// That which the last call of `output` gave one that is not expected.
  const Extent& produced(std::size_t output) const {
    return caller_.extents_[instruction_.outputs[output].extent];
  }
  std::int64_t evaluate(const Dim& dim) const {
    return detail::evaluate(Shape{dim}, caller_.sizes_)[0];
  }
  /// Returns where to write an output. If it has to move, its first `kept` bytes move with it.
  /// Throws if another extent is expected.
  std::byte* output(std::size_t i, const Extent& extent, std::int64_t kept = 0) const;

 private:
  Activation& caller_;
  const PlanInstruction& instruction_;
  Activation::State& state_;
};

}  // namespace tenon::detail
