#pragma once

/// All that most programs need. Kernel-form operators add `op/kernel.hpp`, and users of xtensor or
/// DLPack add `core/xtensor.hpp` or `core/dlpack.hpp`.

#if __cplusplus < 202002L
#error "Tenon needs C++20: compile with -std=c++20"
#else
#include <tenon/graph/optional_inputs.hpp>
#include <tenon/graph/rebuild.hpp>
#include <tenon/graph/repeat.hpp>
#include <tenon/graph/symbol.hpp>
#include <tenon/graph/traversal.hpp>
#include <tenon/io/array_file.hpp>
#include <tenon/io/cpp.hpp>
#include <tenon/io/datum.hpp>
#include <tenon/io/graph_file.hpp>
#include <tenon/io/metadata.hpp>
#include <tenon/io/mxnet.hpp>
#include <tenon/io/onnx.hpp>
#include <tenon/io/plan_file.hpp>
#include <tenon/io/tensor_file.hpp>
#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/cuda.hpp>
#include <tenon/runtime/generator.hpp>
#include <tenon/runtime/half_precision.hpp>
#include <tenon/runtime/model.hpp>
#include <tenon/runtime/quantise.hpp>
#include <tenon/runtime/stream.hpp>
#include <tenon/train/lbfgs.hpp>
#include <tenon/train/training.hpp>
#include <tenon/train/transforms.hpp>
#include <tenon/version.hpp>
#endif
