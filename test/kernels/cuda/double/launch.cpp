/// Runs the kernels' own source over the geometry of each launch. That checks indexing, not races.

#include <atomic>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

#include <dlfcn.h>
#include <unistd.h>

#include "counts.hpp"
#include "cuda/device/kernels.hpp"
#include "device.hpp"
#include "twins/threads.hpp"

namespace {

using namespace tenon::detail::kernels::cuda;
using tenon::test::gpu::Work;

template <class Kernel>
Work bind(const void* parameters, unsigned blocks, unsigned threads, unsigned shared_bytes) {
  return [=, kernel = *static_cast<const Kernel*>(parameters)] {
    std::vector<std::byte> shared(shared_bytes);
    // Backwards, since nothing may rely on the order of blocks.
    for (std::int64_t block = std::int64_t{blocks} - 1; block >= 0; --block) {
      std::ranges::fill(shared, std::byte{0xff});
      kernel({block, blocks, static_cast<int>(threads), shared.data()});
    }
  };
}

/// Opens what the double of NVRTC has made. Returns null for anything else.
void* open_printed(const void* image) {
  char* end = nullptr;
  const std::streamsize size = std::strtol(static_cast<const char*>(image), &end, 10);
  // For a name that it has seen before, `dlopen` would give the earlier module.
  static std::atomic<int> count = 0;
  std::string path = std::filesystem::temp_directory_path() /
                     ("tenon-module-" + std::to_string(++count) + "-XXXXXX");
  close(mkstemp(path.data()));
  std::ofstream(path, std::ios::binary).write(end + 1, size);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::filesystem::remove(path);
  return library;
}

}  // namespace

struct CUfunc_st {
  unsigned max_threads;
  std::function<Work(const void* parameters, unsigned blocks, unsigned threads,
                     unsigned shared_bytes)>
      bind_launch;
  unsigned max_shared_bytes = 48U << 10U;
};
struct CUmod_st {
  /// Null for the image that nvcc made.
  void* printed = nullptr;
  std::deque<CUfunc_st> functions{};
};

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr std::uint32_t fatbin_magic = 0xba55ed50;
  if (!tenon::test::gpu::has_current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  if (std::memcmp(image, &fatbin_magic, sizeof fatbin_magic) != 0) {
    void* printed = open_printed(image);
    if (printed == nullptr) return CUDA_ERROR_INVALID_IMAGE;
    *module = new CUmod_st{printed};
    return CUDA_SUCCESS;
  }
  // A test sets this to stand for a GPU without machine code, under an older driver.
  if (std::getenv("TENON_DOUBLE_REFUSES_PTX") != nullptr) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  *module = new CUmod_st;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  if (module->printed != nullptr) dlclose(module->printed);
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  if (module->printed != nullptr) {
    const auto* entry = static_cast<const tenon::test::gpu::Entry*>(dlsym(module->printed, name));
    if (entry == nullptr) return CUDA_ERROR_NOT_FOUND;
    const auto bind_entry = [entry](const void* parameters, unsigned blocks, unsigned /*threads*/,
                                    unsigned shared_bytes) -> Work {
      const auto* bytes = static_cast<const std::byte*>(parameters);
      return [=, copy = std::vector(bytes, bytes + entry->parameter_bytes)] {
        run_grid(*entry, copy.data(), blocks, shared_bytes);
      };
    };
    *function = &module->functions.emplace_back(CUfunc_st{entry->threads, bind_entry});
    return CUDA_SUCCESS;
  }
#define TENON_FUNCTION(name, ...) {__VA_ARGS__::max_threads, &bind<__VA_ARGS__>},
  static CUfunc_st functions[] = {TENON_CUDA_KERNELS(TENON_FUNCTION)};
  const auto* found = std::ranges::find(kernel_names, std::string_view(name));
  if (found == std::end(kernel_names)) return CUDA_ERROR_NOT_FOUND;
  *function = &functions[found - kernel_names];
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  int major = 0;
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  // Those of sm_86 and sm_75, which have least.
  const int most = (major >= 8 ? 99 : 64) << 10;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 || value > most)
    return CUDA_ERROR_INVALID_VALUE;
  function->max_shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** /*extra*/) {
  if (!tenon::test::gpu::has_current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  const bool is_linear = grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1;
  if (!is_linear || grid_x == 0 || grid_x > 0x7fffffff || block_x == 0 ||
      block_x > function->max_threads || shared_bytes > function->max_shared_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  ++tenon_double_calls.launches;
  tenon::test::gpu::enqueue(stream,
                            function->bind_launch(parameters[0], grid_x, block_x, shared_bytes));
  return CUDA_SUCCESS;
}
