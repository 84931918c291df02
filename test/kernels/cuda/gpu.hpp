#pragma once

#include <tenon/runtime/cuda.hpp>

#include "support/support.hpp"

namespace tenon::test {

/// The back end that the tests share: a GPU, or the double in its place.
const Backend& gpu();
const Backend& gpu_without_cudnn();

inline bool is_double() { return to_string(gpu()).find("test double") != std::string::npos; }

/// Runs twice, so that the results come from a replay wherever the plan can be recorded.
Tensors run_on_gpu(const Graph& g, const Tensors& inputs, const CompileOptions& options = {gpu()});

}  // namespace tenon::test
