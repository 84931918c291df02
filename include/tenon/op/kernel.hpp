#pragma once

/// Support for kernel-form bodies, which are plain loops over xtensor views of the ports:
///
///     void compute(const auto& x, auto& y) const {
///       std::partial_sum(x.begin(), x.end(), y.begin());
///     }
///
/// A body is compiled once for each combination of types that its signature allows. It may take
/// threads and scratch space as a last argument, which `workspace.hpp` describes.

#include <tenon/core/xtensor.hpp>
#include <tenon/op/kernel_dispatch.hpp>
#include <tenon/op/workspace.hpp>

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
                  std::span<const RawTensor> outputs, Workspace& workspace) {
    const D& descriptor = self<D>(op);
    KernelDispatch<D, XtensorViews>::run(inputs, outputs, [&](auto&... views) {
      call(descriptor, workspace, views...);
      (require_shape_kept(views, outputs), ...);
    });
  }

 private:
  template <class... Views>
  static void call(const D& op, [[maybe_unused]] Workspace& workspace, Views&... views) {
    if constexpr (!std::is_void_v<Body>) {
      if constexpr (std::is_invocable_v<Body, const D&, Views&...>) {
        Body{}(op, views...);
      } else {
        Body{}(op, views..., workspace);
      }
    } else if constexpr (requires { op.compute(views...); }) {
      op.compute(views...);
    } else {
      constexpr bool takes_workspace = requires { op.compute(views..., workspace); };
      static_assert(takes_workspace,
                    "compute() must be const, and take each input, each output and then perhaps a "
                    "Workspace&");
      if constexpr (takes_workspace) op.compute(views..., workspace);
    }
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
