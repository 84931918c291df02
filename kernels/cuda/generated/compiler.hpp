#pragma once

/// Compiles printed kernels with NVRTC. Starting the compiler costs more than most kernels do. So
/// preparing a step only adds its kernel to a list, and the whole list is compiled as one program
/// when the first of them is needed.

#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "cuda/generated/disk_cache.hpp"
#include "cuda/nvidia/driver.hpp"

namespace tenon::detail::kernels::cuda {

class Gpu;

struct KernelSource {
  /// What profilers call it, such as "map".
  std::string_view kind;
  /// The file in `cuda/headers` that it needs.
  std::string_view header;
  /// The size of its blocks, which the text sees as `threads`.
  int threads;
  /// Defines `struct Parameters` and `__device__ void run(const Parameters&)`. It gets a namespace
  /// of its own.
  std::string text;
  /// It is compiled only when it is launched, and not with the others.
  bool is_rare = false;

  friend auto operator<=>(const KernelSource&, const KernelSource&) = default;
};

/// It keeps each kernel for as long as it lives. Threads may use it at once.
class Compiler {
 public:
  /// Null until the kernel has been compiled.
  using Slot = std::atomic<CUfunction>;
  using Kernel = std::pair<const KernelSource, Slot>;

  explicit Compiler(const Gpu& gpu) : gpu_(gpu), cache_(DiskCache::usual_folder()) {}

  /// Equal sources give the same kernel.
  Kernel& add(KernelSource source);
  CUfunction function_of(Kernel& kernel);
  /// Compiles the list now. No module can be loaded while a stream is being captured.
  void finish();

  /// How many different kernels have been added.
  std::size_t size();

 private:
  void load(std::span<Kernel* const> kernels);
  std::string cubin_of(const std::string& source) const;

  const Gpu& gpu_;
  DiskCache cache_;
  std::mutex mutex_;
  std::map<KernelSource, Slot> kernels_;
  std::vector<Kernel*> waiting_;
  std::vector<std::shared_ptr<CUmod_st>> modules_;
};

}  // namespace tenon::detail::kernels::cuda
