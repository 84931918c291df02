#pragma once

/// A compiled graph, and the memory that one thread runs it in:
///
///     const Program program = compile(graph);
///     Context context(program);
///     context.run(inputs, outputs);

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tenon/core/tensor.hpp>

namespace tenon {

namespace detail {
class Plans;
class Storage;
}  // namespace detail

/// An input, output or variable as a caller sees it.
struct NamedType {
  std::string name;
  TensorType type;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// A graph made ready to run. It is cheap to copy, and threads can share one, each with a `Context`
/// of its own.
///
/// If sizes of its inputs are open, it has a plan for likely inputs, or makes one for the first.
/// That serves all others which pass the plan's guards, and any that do not get another.
class Program {
 public:
  explicit Program(std::shared_ptr<detail::Plans> plans) : plans_(std::move(plans)) {}

  const std::vector<NamedType>& inputs() const;
  const std::vector<NamedType>& outputs() const;
  const std::vector<NamedType>& variables() const;
  /// Returns the size of the arena, which each context allocates for intermediate tensors and the
  /// kernels' scratch space. Tensors of open sizes are not in it.
  std::int64_t arena_bytes() const;
  /// Names the nodes that were meant for a GPU but run on the CPU, because they have no kernel
  /// there.
  std::vector<std::string> fallbacks() const;
  /// Returns how many plans it has made so far.
  int plan_count() const;

  // Internal.
  detail::Plans& plans() const { return *plans_; }

 private:
  std::shared_ptr<detail::Plans> plans_;
};

/// Prints the plans that the program has: their guards, their memory and their instructions.
std::string to_string(const Program& program);

/// What one thread needs to run a program: an arena, and the variables.
class Context {
 public:
  struct StepTime {
    /// The node, as in `Conv+Relu "stem"`.
    std::string step;
    double seconds;
    /// Its arithmetic and its memory traffic. Those of a user's kernel or a subgraph are not
    /// counted.
    double flops = 0;
    std::int64_t bytes = 0;
  };

  explicit Context(Program program);
  /// Works in the caller's arena, which must have `program.arena_bytes()` bytes and be aligned to
  /// 64. An arena holds nothing between runs, so contexts that take turns may share one. The
  /// program must be for the CPU, and for inputs of fixed sizes.
  Context(Program program, std::span<std::byte> arena);
  Context(const Context&) = delete;
  Context(Context&& other) noexcept;
  Context& operator=(const Context&) = delete;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  const Program& program() const;
  /// Returns the memory that it holds now. With open sizes, that grows to the largest run so far.
  std::int64_t allocated_bytes() const;

  /// Takes the inputs in the program's order, and returns new tensors.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  NamedTensors run_named(const NamedTensors& inputs);
  /// Writes to the caller's tensors, which must overlap neither the inputs nor each other. It
  /// allocates nothing, but for the first two runs on a GPU, and when sizes without bounds change.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs);
  /// Runs once, timing each step.
  std::vector<StepTime> profile(const std::vector<Tensor>& inputs);

  /// Adds a run to `stream`, a `cudaStream_t`, on dense tensors that are in the GPU's memory.
  /// It waits only where the CPU has a part in the run.
  void enqueue(std::span<const void* const> inputs, std::span<void* const> outputs, void* stream);
  /// Returns when the enqueued runs are done. Throws if one of them failed.
  void wait();

  /// Returns a copy of the variable's current value.
  Tensor variable(std::string_view name) const;
  /// Copies `value`, which must have the variable's type and shape.
  void set_variable(std::string_view name, const Tensor& value);
  /// Gives all variables their initial values.
  void reset();

 private:
  std::unique_ptr<detail::Storage> storage_;
};

}  // namespace tenon
