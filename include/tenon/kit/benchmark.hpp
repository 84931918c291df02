#pragma once

/// Times an operator, and sets its speed beside the machine's memory bandwidth and arithmetic peak:
///
///     std::cout << to_string(benchmark_operator(Elu{})) << '\n';

#include <tenon/kit/sample.hpp>
#include <tenon/op/registry.hpp>
#include <tenon/runtime/backend.hpp>

namespace tenon {

struct BenchmarkOptions {
  /// By default the inputs follow from the signature, with about a million elements in the largest.
  Sample inputs{};
  /// Supplies the operator's properties, such as kernels.
  Registry registry{};
  Backend backend = cpu({.threads = 1});
  /// The dtype of each port that allows it. The others get single precision, or else i64, if they
  /// can.
  DType dtype = DType::f32;
  /// The inputs from this one on are constants, as weights are.
  std::optional<int> first_constant{};
  /// The floating-point operations in one run. Tenon counts them for every body but a kernel.
  std::optional<double> flops{};
  /// How long to measure for.
  double seconds = 0.5;
};

struct BenchmarkResult {
  /// The operator with its types and shapes.
  std::string name;
  std::string backend;
  /// The median time of one run.
  double seconds = 0;
  /// The size of the inputs and outputs together.
  double bytes = 0;
  /// Each primitive counts as one operation, even `exp`, and a multiply-add as two.
  double flops = 0;
  /// What the back end reaches in the same minute, in a copy of as many bytes and in a product of
  /// two f32 matrices.
  double peak_bytes_per_second = 0;
  double peak_flops_per_second = 0;
};

/// Returns one line, with GB/s and GFLOP/s beside their peaks.
std::string to_string(const BenchmarkResult& result);

BenchmarkResult benchmark_operator(const Op& op, const BenchmarkOptions& options = {});

}  // namespace tenon
