#pragma once

#include "core/fork.hpp"
#include "runtime/storage.hpp"

namespace tenon::bindings {

/// A program that threads share, as a `Model` is. Unlike that, it lets its caller provide the
/// outputs once their sizes are known, and runs open sizes on a GPU's own memory.
class Runner {
 public:
  /// Returns the memory for an output.
  using Allocate = std::function<std::byte*(std::size_t output, const detail::Extent& extent)>;

  explicit Runner(Program program) : program_(std::move(program)) {}

  const Program& program() const { return program_; }

  void run(std::span<const Tensor> inputs, const Allocate& allocate) const;
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  /// Neither the inputs nor the results have elements.
  std::vector<Tensor> infer(std::span<const Tensor> inputs) const;
  /// The tensors' elements are on the GPU.
  void enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, void* stream) const;
  void wait() const;

 private:
  struct Worker {
    std::unique_ptr<detail::Storage> storage;
    bool has_enqueued = false;
  };

  /// Takes an idle worker, and binds it. One whose run fails is not given back.
  Worker take(std::span<const Tensor> inputs) const;
  void give_back(Worker worker) const { idle_.lock()->push_back(std::move(worker)); }
  const detail::Extent& extent_ahead(const detail::Storage& storage, std::size_t output) const;
  std::byte* checked_output(std::size_t i, const detail::Extent& extent,
                            const Tensor& output) const;

  Program program_;
  mutable detail::Guarded<std::vector<Worker>> idle_;
};

}  // namespace tenon::bindings
