/// Batches of contiguous one-dimensional transforms, by the definition.

#include <map>
#include <mutex>
#include <numbers>

#include <cufft.h>

#include "dense.hpp"

namespace tenon::test::gpu {
namespace {

struct Plan {
  bool allocates = true;
  cufftType type{};
  std::int64_t points = 0;
  std::int64_t lines = 0;
  CUstream stream = nullptr;
  void* workspace = nullptr;

  std::int64_t workspace_bytes() const { return 8 * points * lines; }
};

std::mutex plans_mutex;
std::map<cufftHandle, Plan> plans;
cufftHandle last_handle = 0;

cufftResult with_plan(cufftHandle handle, const auto& use) {
  const std::scoped_lock lock(plans_mutex);
  if (!has_current_context()) return CUFFT_SETUP_FAILED;
  if (!plans.contains(handle)) return CUFFT_INVALID_PLAN;
  return use(plans[handle]) ? CUFFT_SUCCESS : CUFFT_INVALID_VALUE;
}

template <class T>
constexpr bool is_real = std::is_floating_point_v<T>;

/// The number of elements in a line on one side, if the other side has this type.
template <class Other>
std::int64_t length_of(const Plan& plan) {
  return is_real<Other> ? plan.points / 2 + 1 : plan.points;
}

template <class X, class Y>
void transform(const Plan& plan, X* x, Y* y, int direction) {
  const std::int64_t n = plan.points;
  std::vector<Number> signal(n);
  std::vector<Number> roots(n);
  for (std::int64_t j = 0; j < n; ++j) {
    roots[j] = std::polar(
        1.0, direction * 2 * std::numbers::pi * static_cast<double>(j) / static_cast<double>(n));
    if constexpr (is_real<X>) {
      signal[j] = x[j];
    } else {
      signal[j] = j < length_of<Y>(plan) ? Number(x[j].x, x[j].y) : std::conj(signal[n - j]);
    }
  }
  // The result is undefined unless the input is a real signal's spectrum.
  if (is_real<Y> && (signal[0].imag() != 0 || (n % 2 == 0 && signal[n / 2].imag() != 0)))
    signal[0] = NAN;
  for (std::int64_t k = 0; k < length_of<X>(plan); ++k) {
    Number sum;
    for (std::int64_t j = 0; j < n; ++j) sum += signal[j] * roots[j * k % n];
    if constexpr (is_real<Y>) {
      y[k] = static_cast<Y>(sum.real());
    } else {
      y[k] = {static_cast<decltype(y->x)>(sum.real()), static_cast<decltype(y->x)>(sum.imag())};
    }
  }
}

template <class X, class Y>
cufftResult execute(cufftHandle handle, cufftType type, X* x, Y* y, int direction) {
  return with_plan(handle, [&](const Plan& plan) {
    const std::int64_t from = length_of<Y>(plan);
    const std::int64_t to = length_of<X>(plan);
    const auto both = reinterpret_cast<std::uintptr_t>(x) | reinterpret_cast<std::uintptr_t>(y);
    if (plan.type != type || both % std::max(sizeof(X), sizeof(Y)) != 0 ||
        !holds(x, from * plan.lines) || !holds(y, to * plan.lines) ||
        (!plan.allocates && !is_on_device(plan.workspace, plan.workspace_bytes()))) {
      return false;
    }
    enqueue(plan.stream, [=] {
      if (!plan.allocates) spoil(plan.workspace, plan.workspace_bytes());
      for (std::int64_t line = 0; line < plan.lines; ++line)
        transform(plan, x + line * from, y + line * to, direction);
      // A transform to reals overwrites its input.
      if (is_real<Y>) spoil(x, from * plan.lines * std::int64_t{sizeof(X)});
    });
    return true;
  });
}

}  // namespace
}  // namespace tenon::test::gpu

using namespace tenon::test::gpu;

cufftResult cufftCreate(cufftHandle* handle) {
  const std::scoped_lock lock(plans_mutex);
  plans[*handle = ++last_handle] = {};
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
  return with_plan(handle, [&](const Plan& /*plan*/) { return plans.erase(handle) > 0; });
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
  return with_plan(handle, [&](Plan& plan) {
    plan.allocates = allocates != 0;
    return plan.points == 0;
  });
}

// NOLINTBEGIN(readability-non-const-parameter): NVIDIA's header declares them.
cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* sizes,
                                long long* input_embedding, long long /*input_stride*/,
                                long long /*input_distance*/, long long* output_embedding,
                                long long /*output_stride*/, long long /*output_distance*/,
                                cufftType type, long long lines, std::size_t* workspace_bytes) {
  if (rank != 1 || input_embedding != nullptr || output_embedding != nullptr)
    return CUFFT_NOT_SUPPORTED;
  if (sizes[0] < 1 || lines < 1) return CUFFT_INVALID_SIZE;
  return with_plan(handle, [&](Plan& plan) {
    if (plan.points != 0) return false;
    plan = {plan.allocates, type, sizes[0], lines};
    *workspace_bytes = plan.workspace_bytes();
    return true;
  });
}
// NOLINTEND(readability-non-const-parameter)

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return with_plan(handle, [&](Plan& plan) {
    plan.stream = stream;
    return true;
  });
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* workspace) {
  return with_plan(handle, [&](Plan& plan) {
    plan.workspace = workspace;
    return plan.points > 0;
  });
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* x, cufftComplex* y, int direction) {
  return execute(plan, CUFFT_C2C, x, y, direction);
}
cufftResult cufftExecR2C(cufftHandle plan, cufftReal* x, cufftComplex* y) {
  return execute(plan, CUFFT_R2C, x, y, CUFFT_FORWARD);
}
cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* x, cufftReal* y) {
  return execute(plan, CUFFT_C2R, x, y, CUFFT_INVERSE);
}
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* x, cufftDoubleComplex* y,
                         int direction) {
  return execute(plan, CUFFT_Z2Z, x, y, direction);
}
cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* x, cufftDoubleComplex* y) {
  return execute(plan, CUFFT_D2Z, x, y, CUFFT_FORWARD);
}
cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* x, cufftDoubleReal* y) {
  return execute(plan, CUFFT_Z2D, x, y, CUFFT_INVERSE);
}
