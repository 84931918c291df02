#pragma once

/// Runs a causal model on a signal that arrives in blocks. `docs/embedding.md` says which models
/// can.
///
///     Stream stream(graph, {.axis = "time"});
///     for (const Tensor& block : blocks) play(stream.run({block})[0]);

#include <tenon/runtime/compile.hpp>

namespace tenon {

namespace detail {
class StreamState;
}

namespace passes {

struct InBlocks {
  std::string axis;
  std::int64_t block;
  Graph operator()(Graph graph) const;
};

struct FeedingBack {
  std::string output;
  std::string input;
  Graph operator()(const Graph& graph) const;
};

}  // namespace passes

/// Turns a graph that is causal along the dimension of this name into one that takes `block` steps
/// at a time, and keeps their past in variables. Throws, naming the node, if it is not causal.
/// `block` must be a multiple of the model's stride.
inline passes::InBlocks in_blocks(std::string axis, std::int64_t block) {
  return {std::move(axis), block};
}

/// Replaces an output and an input by a variable of the input's name, which starts as zeros.
inline passes::FeedingBack feeding_back(std::string output, std::string input) {
  return {std::move(output), std::move(input)};
}

struct StreamOptions {
  /// The name of the dimension that blocks are cut along. Without one, all sizes are fixed.
  std::string axis{};
  /// A longer block is run in pieces. It is rounded up to a multiple of the model's stride.
  std::int64_t max_block = 512;
  /// It must be a CPU back end. With more threads, a run is no longer free of locks and system
  /// calls.
  Backend backend = cpu({.threads = 1});
  /// As in `CompileOptions`.
  bool optimise = true;
};

/// One signal on its way through a model, in blocks of any multiple of `stride()` steps. A copy has
/// a copy of the state, shares the plans and the weights, and may run on another thread.
class Stream {
 public:
  /// Compiles and binds all that the stream will need, so that no run has to.
  explicit Stream(Graph graph, const StreamOptions& options = {});
  Stream(const Stream& other);
  Stream(Stream&& other) noexcept;
  /// Copies the state. Between copies of one stream, it allocates nothing.
  Stream& operator=(const Stream& other);
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  const std::vector<NamedType>& inputs() const;
  const std::vector<NamedType>& outputs() const;
  /// The fewest input steps that give every layer a whole number of its own. It is 1 unless the
  /// model has strided windows.
  std::int64_t stride() const;
  /// The shape of an output, for a block of so many input steps.
  Ints output_shape(std::size_t output, std::int64_t steps) const;

  /// A block that is refused for its length leaves the state as it was.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  /// Writes to the caller's tensors. On one thread it makes no allocation, takes no lock and makes
  /// no system call.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs);
  /// Forgets the blocks so far, so that a new signal can start.
  void reset();

 private:
  std::unique_ptr<detail::StreamState> state_;
};

}  // namespace tenon
