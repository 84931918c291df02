#pragma once

/// The templates of a new project's files, other than its descriptor. `fill` replaces each `@key@`.

#include <string_view>

namespace tenon::scaffold::templates {

inline constexpr std::string_view build =
    R"(# meson setup build && meson test -C build --verbose && build/@op@_bench
project(
  '@library@',
  'cpp',
  meson_version: '>=1.0.1',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'warning_level=2'],
)

tenon = dependency('tenon')
# For a program that uses the operator.
@library@_dep = declare_dependency(include_directories: '.', dependencies: tenon)
@cuda_build@
doctest = dependency('doctest', required: false)
# Debian's has no file for pkg-config.
if doctest.found() or meson.get_compiler('cpp').has_header('doctest/doctest.h')
  tests = executable('@op@_test', '@op@_test.cpp', dependencies: [@library@_dep, doctest])
  test('@op@', tests, timeout: 300)
else
  warning('doctest is not installed, so there are no tests: install it, then meson setup --wipe')
endif

benchmark('@op@', executable('@op@_bench', '@op@_bench.cpp', dependencies: @library@_dep))
)";

inline constexpr std::string_view cuda_build = R"(
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if nvcc.found()
  cxx = meson.get_compiler('cpp')
  toolkit = import('fs').parent(import('fs').parent(nvcc.full_path()))
  # Meson's own CUDA support tracks no headers.
  launch = custom_target(
    input: '@op@_cuda.cu',
    output: '@op@_cuda.o',
    depfile: '@op@_cuda.d',
    command: [
      [nvcc, '-std=c++20', '-O2', '--expt-relaxed-constexpr', '-Xcompiler=-fPIC'],
      # Otherwise a call to a host function is a warning, and the kernel compiles to nothing.
      '-Werror=all-warnings',
      ['-I', tenon.get_variable(pkgconfig: 'includedir')],
      ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    ],
  )
  @library@_dep = declare_dependency(
    sources: launch,
    compile_args: '-D@macro@',
    dependencies: [
      @library@_dep,
      cxx.find_library('cudart_static', dirs: toolkit / 'lib64'),
      cxx.find_library('rt'),
    ],
  )
endif
)";

inline constexpr std::string_view options =
    R"(option('cuda', type: 'feature', description: 'Compile the CUDA kernel with nvcc')
)";

inline constexpr std::string_view kernels = R"(#pragma once

@cuda_include@#include <tenon/op/kernel.hpp>

#include "@op@.hpp"

namespace @project@::@library@ {

struct @name@OnCpu {
  void operator()([[maybe_unused]] const @name@& op@views@) const {
@body@  }
};

@registry@
}  // namespace @project@::@library@
)";

inline constexpr std::string_view cpu_registry =
    R"(/// A graph finds the kernel through this: `tenon::Graph g(registry());`
inline auto registry() {
  return tenon::operators<@name@> | tenon::cpu_kernel<@name@>(@name@OnCpu{});
}
)";

inline constexpr std::string_view cuda_registry = R"(tenon::CudaKernelFor<@name@> cuda_launch();

/// A graph finds the kernels through this: `tenon::Graph g(registry());`
inline auto registry() {
  const auto on_cpu = tenon::operators<@name@> | tenon::cpu_kernel<@name@>(@name@OnCpu{});
#ifdef @macro@
  return on_cpu | cuda_launch();
#else
  return on_cpu;
#endif
}
)";

inline constexpr std::string_view cuda =
    R"(// Optional: with -Dcuda=disabled, a GPU hands this operator to the CPU.

#include <tenon/op/cuda_kernel.hpp>

#include "@op@.hpp"

namespace @project@::@library@ {
namespace {

// Specialise it for a combination of types that runs better with another size.
template <class... Pointers>
constexpr int block_size = 256;

@template@__global__ void kernel(std::int64_t count@pointers@) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  // BEGIN CUDA body: write element i, and then remove the first line of the launch below.
  // END CUDA body
}

struct Launch {
  void operator()([[maybe_unused]] const @name@& op, cudaStream_t stream@device_views@) const {
    tenon::require(false, "the CUDA body of @name@ has not been written: see @op@_cuda.cu");
    const std::int64_t count = @count@;
    constexpr int threads = block_size<@elements@>;
    const auto blocks = static_cast<unsigned>((count + threads - 1) / threads);
    kernel<<<blocks, threads, 0, stream>>>(count@arguments@);
  }
};

}  // namespace

tenon::CudaKernelFor<@name@> cuda_launch() { return tenon::cuda_kernel<@name@>(Launch{}); }

}  // namespace @project@::@library@
)";

inline constexpr std::string_view test = R"(#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <tenon/kit/check.hpp>
#include <tenon/runtime/cuda.hpp>

#include "@header@"
@shape_test@
TEST_CASE("@name@ computes the right values") {
  // Set .reference to compare with code of your own, and .samples if random inputs will not do.
  tenon::CheckOptions options{@registry_option@};
  try {
    options.backends.push_back(tenon::cuda());
  } catch (const tenon::Error& error) {
    MESSAGE("Not on a GPU: ", std::string(error.what()));
  }
  const tenon::CheckReport report = tenon::check_operator(@qualified@{}, options);
  MESSAGE(to_string(report));
  CHECK(report.ok());
}
)";

inline constexpr std::string_view shape_test = R"(
TEST_CASE("@name@ refuses an input of the wrong rank") {
  const auto add_with = [](int input, int rank) {
    const tenon::Op op = tenon::Op(@qualified@{}).with_types({@chosen@});
    tenon::Graph g;
    std::vector<tenon::AnyValue> inputs;
    for (int i = 0; i < op.input_count().value_or(op.sig().inputs.size()); ++i) {
      const tenon::TensorType type{{}, i == input ? tenon::Shape::of_rank(rank) : tenon::Shape::unknown()};
      inputs.push_back(g.@leaf@(op.input_name(i), type));
    }
    g.add_node(op, inputs);
  };
@refusals@}
)";

inline constexpr std::string_view bench = R"(#include <iostream>

#include <tenon/kit/benchmark.hpp>

#include "@header@"

int main() try {
  // Set .inputs for sizes of your own.
  const tenon::BenchmarkOptions options{@registry_option@};
  std::cout << to_string(tenon::benchmark_operator(@qualified@{}, options)) << '\n';
} catch (const tenon::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
)";

}  // namespace tenon::scaffold::templates
