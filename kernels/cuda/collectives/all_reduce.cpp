/// Sums over processes through NCCL. They run on a stream of their own, beside whatever comes
/// between the start and the finish:
///
///     the context's stream    backward ... start ... backward ... start ... finish, update
///     the side stream                      └ sum ───              └ sum ────┘

#include "cuda/nvidia/nccl.hpp"
#include "cuda/operators/step_list.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// Joins this process's GPU to those of the others. The first call is collective.
///
/// It is never destroyed. That would wait for the other processes, which may have failed, and for
/// the end of every CUDA graph that uses it, which may be the caller's.
ncclComm_t communicator_of(const Gpu& gpu, int device, ProcessGroup (*group)()) {
  struct Joined {
    std::mutex mutex;
    /// Each keeps its GPU's context alive.
    std::map<int, Owned<ncclComm_t>> by_device;
  };
  static auto* const joined = new Joined;
  const std::scoped_lock lock(joined->mutex);
  Owned<ncclComm_t>& held = joined->by_device[device];
  if (held) return held.get();

  const Nccl& nccl = Nccl::open();
  const ProcessGroup processes = group();
  ncclUniqueId id{};
  if (processes.rank == 0) nccl.ncclGetUniqueId(&id);
  processes.broadcast(std::as_writable_bytes(std::span(&id, 1)));
  ncclComm_t communicator = nullptr;
  within([] { return "joining the processes, each of which needs a GPU of its own"; },
         [&] { nccl.ncclCommInitRank(&communicator, processes.size, id, processes.rank); });
  held = gpu.own(communicator, [](ncclComm_t /*communicator*/) {});
  return communicator;
}

/// A capture of the context's stream draws this one in, since each waits for the other.
class SideStream {
 public:
  explicit SideStream(std::shared_ptr<const Gpu> gpu)
      : gpu_(std::move(gpu)), stream_(gpu_->make_stream()), event_(gpu_->make_event()) {}

  const Gpu& gpu() const { return *gpu_; }
  CUstream handle() const { return stream_.get(); }
  void follow(const Frame& frame) const { order(Stream::of(frame).handle(), handle()); }
  void precede(const Frame& frame) const { order(handle(), Stream::of(frame).handle()); }

 private:
  void order(CUstream earlier, CUstream later) const {
    const Current driver = gpu_->current();
    driver->cuEventRecord(event_.get(), earlier);
    driver->cuStreamWaitEvent(later, event_.get(), 0);
  }

  std::shared_ptr<const Gpu> gpu_;
  Owned<CUstream> stream_;
  Owned<CUevent> event_;
};

}  // namespace

void add_steps(const StartAllReduceCall& call, StepList& steps) {
  const Nccl& nccl = Nccl::open();
  // The side stream touches only y, since the memory of x may be given to another tensor.
  steps.copy(call.x, call.y);
  steps.add([&nccl, y = call.y, mean = call.mean, group = call.group,
             device = steps.resources().options().device,
             side = steps.resources().shared<SideStream>()](const Frame& frame) {
    const Current current = side->gpu().current();
    ncclComm_t communicator = communicator_of(side->gpu(), device, group);
    side->follow(frame);
    if (y.size() == 0) return;
    std::byte* data = frame.at(y.address);
    nccl.ncclAllReduce(data, data, y.size() * parts_of(y.dtype),
                       real_type(y.dtype) == DType::f32 ? ncclFloat32 : ncclFloat64,
                       mean ? ncclAvg : ncclSum, communicator, side->handle());
  });
}

void add_steps(const FinishAllReduceCall& call, StepList& steps) {
  steps.add([side = steps.resources().shared<SideStream>()](const Frame& frame) {
    side->precede(frame);
  });
  steps.copy(call.x, call.y);
}

}  // namespace tenon::detail::kernels::cuda
