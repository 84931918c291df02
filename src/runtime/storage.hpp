#pragma once

#include "runtime/activation.hpp"
#include "runtime/plans.hpp"

namespace tenon::detail {

/// What a `Context` is: the variables, an activation of each recent plan, and the copies that a
/// device needs of the caller's tensors. A run goes:
///
///     bind(inputs);  fill in given();  run_from_host(...);  take_result(...)
class Storage {
 public:
  /// It may be given the host's arena, and another's variables, which must be like its own.
  explicit Storage(Program program, std::byte* arena = nullptr, const Storage* sibling = nullptr);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() { machine_.shut_down(); }

  const Program& program() const { return program_; }
  /// The bytes that it holds, apart from variables that it shares.
  std::int64_t allocated_bytes() const { return machine_.allocated(); }

  /// Checks the inputs, and chooses and binds a plan for them. A program whose inputs have fixed
  /// sizes is bound from the start.
  void bind(std::span<const Tensor> inputs);
  /// Prepares for runs that allocate nothing. The first inputs choose the plan, and the others span
  /// the sizes that it will get. They need no elements. It gives up on those that the plan refuses.
  void reserve(std::span<const std::vector<Tensor>> rehearsals);
  /// Writes to the present plan's working memory on the host, so that no run meets a page fault
  /// there.
  void touch_memory() const;
  Activation& activation() const { return *running_.front().activation; }
  /// Where the caller has the inputs and then the outputs of the next run. A device keeps its copy
  /// of an input that is null here, from the run before.
  std::span<std::byte*> given() { return given_; }

  /// Calls `work` between copying inputs to their devices and outputs back, and waits for it all.
  void run_from_host(const Queue::Work& work);
  /// For inputs and outputs that are on their device already.
  void enqueue(void* stream);
  void run_plan();
  /// Copies an output that was not sized ahead to the host.
  void take_result(std::size_t output, std::byte* to) const;
  void wait() const { machine_.wait(); }

  void read_variable(std::size_t variable, std::byte* to) const;
  void write_variable(std::size_t variable, const std::byte* from) const;
  void reset_variable(std::size_t variable) const;
  void reset_variables() const;
  /// Both are on the host.
  void copy_variables(const Storage& from) const;

 private:
  struct Running {
    /// By memory.
    std::vector<std::shared_ptr<std::byte>> workspaces;
    std::unique_ptr<Activation> activation;
  };
  struct Stored {
    int memory;
    std::int64_t bytes;
    std::shared_ptr<std::byte> data;
    /// Null for zeros.
    Tensor initial;
  };
  /// An input or an output in the present binding.
  struct Port {
    const Place* place = nullptr;
    std::int64_t bytes = 0;
    /// Its copy on a device.
    Slot staged;
  };

  void add_variables(const Storage* sibling);
  void activate(std::shared_ptr<const Plan> plan, std::byte* arena = nullptr);
  void choose_plan(std::span<const Tensor> inputs);
  void bind_plan(std::span<const Tensor> inputs);
  void bind_ports();
  void check_overlap();

  Program program_;
  /// It comes before all that it allocates.
  Machine machine_;
  std::vector<Stored> variables_;
  /// The present one first, and then the others from the most recently used.
  std::vector<Running> running_;
  std::vector<Port> ports_;
  bool are_ports_bound_ = false;
  std::vector<std::byte*> given_;
  /// The positions in `given_`, for `check_overlap` to sort. A run must not allocate them.
  std::vector<std::size_t> by_address_;
};

}  // namespace tenon::detail
