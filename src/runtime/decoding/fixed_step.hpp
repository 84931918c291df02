#pragma once

#include <tenon/runtime/compile.hpp>

#include "runtime/decoding/cache.hpp"
#include "runtime/storage.hpp"

namespace tenon::detail {

/// A decoder's step of one token on a GPU, as a plan of fixed sizes. It is the same work for every
/// length of the past, and so one CUDA graph. `split_step.hpp` says how.
class FixedStep {
 public:
  /// It shares the weights and the cache of `general`, which takes any sizes. `inputs` are those of
  /// some step.
  FixedStep(const Storage& general, std::span<const Tensor> inputs, std::vector<InputRole> roles,
            std::int64_t capacity);

  /// Whether the inputs that are left to the caller have the sizes that it was made for.
  bool is_for(std::span<const Tensor> inputs) const;
  /// Those are copied to the GPU only in the first run, and in the first after this.
  void forget_inputs() { has_others_ = false; }
  /// Returns the logits. If the decoder or this length has no such plan, it does nothing, and
  /// returns none.
  std::span<const float> run(const std::vector<Tensor>& inputs);

 private:
  Graph for_one_token(const Graph& decoder) const;

  std::vector<InputRole> roles_;
  std::vector<TensorType> types_;
  std::optional<Context> host_;
  std::vector<Tensor> host_results_;
  SizeValues sizes_;
  std::optional<Storage> device_;
  std::vector<std::size_t> sources_;
  Tensor logits_;
  bool has_others_ = false;
};

}  // namespace tenon::detail
