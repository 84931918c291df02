#pragma once

#include "cuda/device/kernels.hpp"
#include "cuda/gpu.hpp"
#include "engine/engines.hpp"

namespace tenon::detail::kernels::cuda {

/// The most shared memory that every GPU gives a block without being asked.
inline constexpr int max_shared_bytes = 48 << 10;

/// The grid of a launch.
struct Geometry {
  /// A launch may have fewer. Every kernel loops until its work is done.
  std::int64_t blocks;
  int threads;
  /// If it is over `max_shared_bytes`, it must be the same for all launches of the kernel.
  int shared_bytes = 0;
};

/// A context's queue on a GPU.
class Stream final : public Queue {
 public:
  explicit Stream(std::shared_ptr<const Gpu> gpu);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() override;

  static Stream& of(const Frame& frame) { return static_cast<Stream&>(*frame.queue); }

  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) override;
  void lend(const std::function<void(void* stream)>& launch) override;
  void replay(std::span<std::byte* const> buffers, const Work& work) override;
  void splice_into(void* stream, const Work& work) override;
  void wait() override;

  void zero(std::byte* data, std::int64_t bytes);

  void launch(CUfunction kernel, const void* parameters, const Geometry& geometry);
  template <class Kernel>
  void launch(const Kernel& kernel, const Geometry& geometry) {
    static_assert(kernel_index<Kernel> < std::ssize(kernel_names));
    launch(gpu_->kernel(kernel_index<Kernel>), &kernel, geometry);
  }
  /// With a thread for each of `count` indices.
  template <class Kernel>
  void launch(const Kernel& kernel, std::int64_t count) {
    launch(kernel, Geometry{ceil_div(count, Kernel::max_threads), Kernel::max_threads});
  }

  CUstream handle() const { return stream_.get(); }
  /// In host memory that kernels can write.
  IndexFault* fault() const { return fault_.get(); }

 private:
  struct Recording {
    std::vector<std::byte*> buffers;
    /// Null until the buffers come a second time.
    Owned<CUgraphExec> graph{};
  };

  bool is_capturing() const;
  /// Returns null if the capture fails.
  Owned<CUgraphExec> record(const Work& work);
  /// Makes later work wait for any launches of a graph in which the caller has captured a run.
  void follow_callers_graph();
  /// Makes the later work of one stream wait for the earlier work of another.
  void order(CUstream earlier, CUstream later);

  std::shared_ptr<const Gpu> gpu_;
  Owned<CUstream> stream_;
  /// For `order`.
  Owned<CUevent> event_;
  /// Marks the end of the latest spliced work, even where a caller's graph runs that elsewhere.
  Owned<CUevent> finished_;
  bool is_in_callers_graph_ = false;
  std::shared_ptr<IndexFault> fault_;
  /// The most recently used first.
  std::vector<Recording> recordings_;
};

}  // namespace tenon::detail::kernels::cuda
