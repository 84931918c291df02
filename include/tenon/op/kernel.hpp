#pragma once

/// Support for kernel-form bodies, which are plain loops over xtensor views of the ports:
///
///     void compute(const auto& x, auto& y) const {
///       std::partial_sum(x.begin(), x.end(), y.begin());
///     }
///
/// A body is compiled once for each combination of types that its signature allows.

#include <tenon/core/xtensor.hpp>
#include <tenon/op/kernel_dispatch.hpp>

namespace tenon {
namespace detail {

/// Tells `KernelDispatch` how to make the view of a port.
struct XtensorViews {
  template <class T, int Rank>
  static auto of(const RawTensor& raw) {
    return adapt<Rank>(static_cast<T*>(raw.data), *raw.shape);
  }
};

/// Throws if a body has reshaped the view of an output. xtensor does that silently when it assigns
/// an expression that has another shape but as many elements.
template <class View>
void require_shape_kept(const View& view, std::span<const RawTensor> outputs) {
  if constexpr (requires { view.dimension(); }) {
    if constexpr (!std::is_const_v<std::remove_reference_t<typename View::reference>>) {
      for (const RawTensor& output : outputs) {
        if (output.data != view.data() || view.size() == 0 || product(*output.shape) == 0) continue;
        const Ints computed = Ints::from(view.shape());
        require(computed == *output.shape, "its kernel gives an output the shape ", computed,
                ", but that is inferred as ", *output.shape);
      }
    }
  }
}

/// Wraps `Body`, or `D::compute` if that is void, as a type-erased `KernelFunction`.
template <class D, class Body>
struct KernelAdapter {
  static void run(const void* op, std::span<const RawTensor> inputs,
                  std::span<const RawTensor> outputs) {
    KernelDispatch<D, XtensorViews>::run(inputs, outputs, [&](auto&... views) {
      if constexpr (std::is_void_v<Body>) {
        self<D>(op).compute(views...);
      } else {
        Body{}(self<D>(op), views...);
      }
      (require_shape_kept(views, outputs), ...);
    });
  }
};

}  // namespace detail

/// Gives `D` a kernel from outside its descriptor, in place of any body that it has:
/// `registry | cpu_kernel<D>([](const D& op, const auto& x, auto& y) { ... })`.
template <class D, class Body, int Level = 10>
constexpr auto cpu_kernel(Body /*body*/, Priority<Level> level = {}) {
  return with<D>(detail::CpuKernel{&detail::KernelAdapter<D, Body>::run}, level);
}

}  // namespace tenon
