#include "cuda/stream.hpp"

#include <utility>

#include "cuda/operators/refusal.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// Enough to fill any GPU, and far below the limit of a grid.
constexpr std::int64_t max_blocks = std::int64_t{1} << 20;
/// Enough for a caller who takes turns among some sizes and sets of buffers.
constexpr std::size_t max_recordings = 64;

}  // namespace

Stream::Stream(std::shared_ptr<const Gpu> gpu)
    : gpu_(std::move(gpu)),
      stream_(gpu_->make_stream()),
      event_(gpu_->make_event()),
      finished_(gpu_->make_event()) {
  const Current driver = gpu_->current();
  void* fault = nullptr;
  driver->cuMemAllocHost(&fault, sizeof(IndexFault));
  fault_ = gpu_->own(new (fault) IndexFault{}, driver->cuMemFreeHost);
}

Stream::~Stream() {
  const Driver& driver = Driver::open();
  if (is_in_callers_graph_) driver.cuStreamWaitEvent.unchecked(handle(), finished_.get(), 0);
  driver.cuStreamSynchronize.unchecked(handle());
}

void Stream::copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (bytes == 0) return;
  follow_callers_graph();
  gpu_->current()->cuMemcpyAsync(device_pointer(to), device_pointer(from), bytes, handle());
}

void Stream::zero(std::byte* data, std::int64_t bytes) {
  gpu_->current()->cuMemsetD8Async(device_pointer(data), 0, bytes, handle());
}

void Stream::launch(CUfunction kernel, const void* parameters, const Geometry& geometry) {
  const auto blocks = static_cast<unsigned>(std::min(geometry.blocks, max_blocks));
  void* arguments[] = {const_cast<void*>(parameters)};
  const Current driver = gpu_->current();
  if (geometry.shared_bytes > max_shared_bytes) {
    driver->cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               geometry.shared_bytes);
  }
  driver->cuLaunchKernel(kernel, blocks, 1, 1, geometry.threads, 1, 1, geometry.shared_bytes,
                         handle(), arguments, nullptr);
}

void Stream::lend(const std::function<void(void* stream)>& launch) {
  const Current current = gpu_->current();
  launch(handle());
}

bool Stream::is_capturing() const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  gpu_->current()->cuStreamIsCapturing(handle(), &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// The first run on some buffers is never captured. That spares a caller whose buffers always
/// differ, and lets the libraries load their kernels and allocate, which a capture may forbid.
void Stream::replay(std::span<std::byte* const> buffers, const Work& work) {
  const Current driver = gpu_->current();
  follow_callers_graph();
  // A graph that the caller is capturing cannot hold the launch of another.
  if (!gpu_->records_graphs() || is_capturing()) return work();

  const auto found = std::ranges::find_if(recordings_, [&](const Recording& each) {
    return std::ranges::equal(each.buffers, buffers);
  });
  if (found == recordings_.end()) {
    if (recordings_.size() == max_recordings) recordings_.pop_back();
    recordings_.insert(recordings_.begin(), {{buffers.begin(), buffers.end()}});
    return work();
  }
  std::rotate(recordings_.begin(), found, found + 1);
  Owned<CUgraphExec>& graph = recordings_.front().graph;
  if (!graph) graph = record(work);
  if (!graph) return work();
  driver->cuGraphLaunch(graph.get(), handle());
}

Owned<CUgraphExec> Stream::record(const Work& work) {
  gpu_->compiler().finish();
  const std::scoped_lock lock(gpu_->handle_mutex());
  const Current driver = gpu_->current();
  CUgraph graph = nullptr;
  // In the default mode, an allocation on any other thread would spoil the capture.
  driver->cuStreamBeginCapture(handle(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  // Another thread can still spoil it. An error that has another cause comes again in a plain run.
  bool is_whole = true;
  try {
    work();
  } catch (...) {
    is_whole = false;
  }
  if (driver->cuStreamEndCapture.unchecked(handle(), &graph) != CUDA_SUCCESS) return nullptr;
  const Owned<CUgraph> captured = gpu_->own(graph, driver->cuGraphDestroy);
  if (!is_whole) return nullptr;
  CUgraphExec executable = nullptr;
  driver->cuGraphInstantiate(&executable, graph, 0);
  return gpu_->own(executable, driver->cuGraphExecDestroy);
}

/// The work stays on this stream, so runs that share an arena never overlap, and nothing here
/// depends on how long the caller's stream lives. But if the caller is capturing, the work will run
/// wherever the graph is launched. The graph then gets nodes that wait for `finished_` and record
/// it.
void Stream::splice_into(void* stream, const Work& work) {
  const Current driver = gpu_->current();
  order(static_cast<CUstream>(stream), handle());
  const bool is_captured = is_capturing();
  std::unique_lock lock(gpu_->handle_mutex(), std::defer_lock);
  const auto join = [&] {
    driver->cuEventRecordWithFlags(
        finished_.get(), handle(),
        is_captured ? CU_EVENT_RECORD_EXTERNAL : CU_EVENT_RECORD_DEFAULT);
    order(handle(), static_cast<CUstream>(stream));
  };
  if (is_captured) {
    lock.lock();
    is_in_callers_graph_ = true;
    driver->cuStreamWaitEvent(handle(), finished_.get(), CU_EVENT_WAIT_EXTERNAL);
  }
  follow_callers_graph();
  try {
    work();
  } catch (...) {
    // The kernels that were added still use the caller's buffers.
    try {
      join();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the cause.
    }
    throw;
  }
  join();
}

void Stream::follow_callers_graph() {
  if (!is_in_callers_graph_ || is_capturing()) return;
  gpu_->current()->cuStreamWaitEvent(handle(), finished_.get(), CU_EVENT_WAIT_DEFAULT);
}

void Stream::order(CUstream earlier, CUstream later) {
  const Current driver = gpu_->current();
  driver->cuEventRecord(event_.get(), earlier);
  driver->cuStreamWaitEvent(later, event_.get(), 0);
}

void Stream::wait() {
  follow_callers_graph();
  gpu_->current()->cuStreamSynchronize(handle());
  const IndexFault fault = std::exchange(*fault_, {});
  if (fault.has_happened == 0) return;
  const std::string task = fault.task != nullptr ? *fault.task + ": " : "";
  require(fault.extent != IndexFault::no_terms, task,
          "it asks for the position of the extreme of an empty range");
  if (fault.extent < 0) fail(task, explain(static_cast<Refusal>(fault.extent), fault.index));
  fail(task, "index ", fault.index, " is out of range for an axis of size ", fault.extent);
}

}  // namespace tenon::detail::kernels::cuda
