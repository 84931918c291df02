/// Fourier transforms through cuFFT, which is given contiguous lines and the plan's scratch space.

#include <cmath>

#include "cuda/nvidia/cufft.hpp"
#include "cuda/operators/step_list.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

class FourierPlan {
 public:
  FourierPlan(std::shared_ptr<const Gpu> gpu, cufftType type, long long points, long long lines)
      : gpu_(std::move(gpu)), type_(type) {
    const Cufft& cufft = Cufft::open();
    const Current current = gpu_->current();
    cufft.cufftCreate(&handle_);
    owner_ = gpu_->own(&handle_, [&cufft](const cufftHandle* held) {
      if (!LateLibrary::is_exiting) cufft.cufftDestroy.unchecked(*held);
    });
    cufft.cufftSetAutoAllocation(handle_, 0);
    // Without the sizes of an embedding, cuFFT takes the lines to be contiguous.
    cufft.cufftMakePlanMany64(handle_, 1, &points, nullptr, 1, 1, nullptr, 1, 1, type, lines,
                              &workspace_bytes_);
  }
  FourierPlan(const FourierPlan&) = delete;
  FourierPlan& operator=(const FourierPlan&) = delete;

  std::int64_t workspace_bytes() const { return static_cast<std::int64_t>(workspace_bytes_); }

  void run(CUstream stream, void* workspace, void* x, void* y, bool inverse) const {
    const Cufft& cufft = Cufft::open();
    const std::scoped_lock lock(gpu_->handle_mutex());
    const Current current = gpu_->current();
    cufft.cufftSetStream(handle_, stream);
    cufft.cufftSetWorkArea(handle_, workspace);
    const auto execute = [&]<class X, class Y, class... Rest>(
                             const Function<cufftResult(cufftHandle, X*, Y*, Rest...)>& function,
                             Rest... direction) {
      function(handle_, static_cast<X*>(x), static_cast<Y*>(y), direction...);
    };
    const int direction = inverse ? CUFFT_INVERSE : CUFFT_FORWARD;
    switch (type_) {
      case CUFFT_C2C: return execute(cufft.cufftExecC2C, direction);
      case CUFFT_Z2Z: return execute(cufft.cufftExecZ2Z, direction);
      case CUFFT_R2C: return execute(cufft.cufftExecR2C);
      case CUFFT_D2Z: return execute(cufft.cufftExecD2Z);
      case CUFFT_C2R: return execute(cufft.cufftExecC2R);
      case CUFFT_Z2D: return execute(cufft.cufftExecZ2D);
    }
  }

 private:
  std::shared_ptr<const Gpu> gpu_;
  cufftType type_;
  cufftHandle handle_ = 0;
  std::shared_ptr<cufftHandle> owner_;
  std::size_t workspace_bytes_ = 0;
};

/// A plan takes milliseconds to make, and a CUDA graph may use its tables after its step has gone.
/// So a back end keeps them all.
class FourierPlans {
 public:
  explicit FourierPlans(std::shared_ptr<const Gpu> gpu) : gpu_(std::move(gpu)) {}

  const FourierPlan& find(cufftType type, std::int64_t points, std::int64_t lines) {
    const std::scoped_lock lock(gpu_->handle_mutex());
    return plans_.try_emplace({type, points, lines}, gpu_, type, points, lines).first->second;
  }

 private:
  std::shared_ptr<const Gpu> gpu_;
  std::map<std::tuple<cufftType, std::int64_t, std::int64_t>, FourierPlan> plans_;
};

cufftType transform_type(const FourierCall& call) {
  const bool is_single = real_type(call.x.dtype) == DType::f32;
  if (!is_complex(call.x.dtype)) return is_single ? CUFFT_R2C : CUFFT_D2Z;
  if (!is_complex(call.y.dtype)) return is_single ? CUFFT_C2R : CUFFT_Z2D;
  return is_single ? CUFFT_C2C : CUFFT_Z2Z;
}

/// The input or the output of a transform, and the copy of it that cuFFT may need instead.
class FourierPort {
 public:
  FourierPort(const Operand& tensor, int axis, bool is_input, bool must_copy, StepList& steps)
      : own_(steps.resources().resident(tensor)) {
    const std::int64_t length = tensor.shape[axis];
    const std::int64_t inner = product(tensor.shape.slice(axis + 1, tensor.shape.size()));
    const Operand lines{tensor.address,
                        tensor.dtype,
                        {tensor.size() / length / inner, inner, length},
                        {length * inner, 1, inner}};
    always_copies_ = must_copy || !lines.is_dense();
    // cuFFT wants reals aligned as complex numbers are, which only a run can tell.
    boundary_ = 2 * size_of(real_type(tensor.dtype));
    if (!always_copies_ && is_complex(tensor.dtype)) return;
    copy_ = steps.temporary(tensor.dtype, lines.shape);
    move_ = prepare(is_input ? CopyCall{lines, copy_} : CopyCall{copy_, lines}, steps.resources(),
                    steps.scratch());
  }

  const Operand& copy() const { return copy_; }
  void* lines(const Frame& frame) const { return frame.at(copies(frame) ? copy_.address : own_); }
  /// Makes the copy of an input, or moves that of an output to its place.
  void operator()(const Frame& frame) const {
    if (copies(frame)) move_(frame);
  }

 private:
  bool copies(const Frame& frame) const {
    return always_copies_ || (move_ && device_pointer(frame.at(own_)) % boundary_ != 0);
  }

  Address own_;
  bool always_copies_ = false;
  int boundary_ = 1;
  Operand copy_;
  Step move_;
};

}  // namespace

void add_steps(const FourierCall& call, StepList& steps) {
  const std::int64_t points = (call.inverse ? call.y : call.x).shape[call.axis];
  const std::int64_t lines = call.y.size() / call.y.shape[call.axis];
  const DType real = real_type(call.x.dtype);
  const auto plans = steps.resources().shared<FourierPlans>();
  const std::shared_ptr<const FourierPlan> plan(plans,
                                                &plans->find(transform_type(call), points, lines));

  // For a real result cuFFT overwrites its input, and needs that to be a real signal's spectrum.
  const bool gives_reals = !is_complex(call.y.dtype);
  const FourierPort x(call.x, call.axis, true, gives_reals, steps);
  const FourierPort y(call.y, call.axis, false, false, steps);
  steps.add(x);
  if (gives_reals) {
    steps.launch({"make_hermitian", "spectra.cuh", concat("spectra::MakeHermitian<", real, ">")},
                 lines, lines, points, x.copy());
  }
  steps.add([plan, x, y, workspace = Workspace(steps.scratch(), plan->workspace_bytes()),
             inverse = call.inverse](const Frame& frame) {
    plan->run(Stream::of(frame).handle(), workspace.at(frame), x.lines(frame), y.lines(frame),
              inverse);
  });
  steps.add(y);
  if (call.power == 0) return;
  const std::int64_t count = call.y.size() * parts_of(call.y.dtype);
  steps.launch({"scale", "spectra.cuh", concat("spectra::Scale<", real, ">")}, count, count,
               1 / std::pow(static_cast<double>(points), call.power), call.y);
}

}  // namespace tenon::detail::kernels::cuda
