#pragma once

/// Converts between tensors and xtensor arrays, without a copy:
///
///     Tensor x = as_tensor(xt::xarray<float>{{1, 2}, {3, 4}});
///     as_xtensor<float>(x)(1, 0) = 5;

#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/core/xvectorize.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xvectorize.hpp>
#include <xtensor/xview.hpp>
#endif

#include <array>

#include <tenon/core/tensor.hpp>

namespace tenon {
namespace detail {

inline constexpr int any_rank = -1;

/// Returns an xtensor view of `data`, without allocating. A fixed `Rank` makes indexing faster.
template <int Rank, class T>
auto adapt(T* data, const Ints& shape) {
  const auto size = static_cast<std::size_t>(product(shape));
  if constexpr (Rank == any_rank) {
    const xt::svector<std::size_t, max_rank> sizes(shape.begin(), shape.end());
    return xt::adapt(+data, size, xt::no_ownership(), sizes);
  } else {
    std::array<std::size_t, Rank> sizes{};
    std::copy_n(shape.begin(), Rank, sizes.begin());
    return xt::adapt(+data, size, xt::no_ownership(), sizes);
  }
}

}  // namespace detail

/// Returns a view of the tensor's elements, which must outlive it.
template <Element T>
auto as_xtensor(const Tensor& tensor) {
  return detail::adapt<detail::any_rank>(tensor.values<T>().data(), tensor.shape());
}

/// Returns a tensor on the elements of a row-major xtensor container. It borrows from an lvalue,
/// and takes over an rvalue.
template <class Container>
Tensor as_tensor(Container&& container) {
  using Plain = std::remove_cvref_t<Container>;
  using T = typename Plain::value_type;
  if constexpr (std::is_lvalue_reference_v<Container>) {
    require(container.is_contiguous() && container.layout() == xt::layout_type::row_major,
            "only a dense row-major array can be shared with a tensor");
    T* first = const_cast<T*>(container.data()) + container.data_offset();
    return Tensor::borrow(dtype_of<T>, Ints::from(container.shape()), first);
  } else {
    const auto owner = std::make_shared<Plain>(std::forward<Container>(container));
    const Tensor view = as_tensor(*owner);
    return Tensor::borrow(view.dtype(), view.shape(), view.data(), owner);
  }
}

}  // namespace tenon
