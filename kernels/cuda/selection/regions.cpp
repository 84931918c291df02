/// Pooling over regions of interest.

#include "cuda/operators/refusal.hpp"
#include "cuda/operators/step_list.hpp"

namespace tenon::detail::kernels::cuda {

void add_steps(const RegionCall& call, StepList& steps) {
  using enum RegionCall::Kind;
  constexpr std::string_view header = "regions.cuh";
  const Ints& x = call.images.shape;
  const DType dtype = call.images.dtype;
  const std::int64_t count = call.bins.size();
  const std::tuple bins(call.regions, call.scale, farthest_edge, x[0], Divisor(x[1]), x[2], x[3],
                        Divisor(call.bins.shape[2]), Divisor(call.bins.shape[3]), count,
                        Refusal::region, Faults{});
  const std::tuple sampling(call.samples, call.half_pixel);
  if (call.kind == max_of_pixels) {
    steps.launch({"max_roi_pool", header, concat("regions::MaxPool<", dtype, ">")}, count, bins,
                 call.images, call.bins, call.positions);
  } else if (call.kind == gradient_of_average) {
    steps.clear(call.images);
    steps.launch({"roi_align_gradient", header, concat("regions::AlignGradient<", dtype, ">")},
                 count, bins, sampling, call.bins, call.images);
  } else {
    steps.launch({"roi_align", header,
                  concat("regions::Align<", dtype, ", ", int{call.kind == average}, ">")},
                 count, bins, sampling, call.images, call.bins);
  }
}

}  // namespace tenon::detail::kernels::cuda
