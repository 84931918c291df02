#include "bindings/python/arrays.hpp"

#include <bit>

#include <nanobind/stl/vector.h>

namespace tenon::python {
namespace {

using Code = nb::dlpack::dtype_code;

bool is_in_numpy(nb::dlpack::dtype dtype) {
  const auto code = static_cast<Code>(dtype.code);
  return code != Code::Bfloat && code <= Code::Bool;
}

template <class Framework>
nb::object array_of(const tenon_tensor& tensor, nb::dlpack::dtype dtype, nb::handle owner) {
  // The two types differ only in their sign.
  const auto* shape = reinterpret_cast<const std::size_t*>(tensor.shape);
  return nb::ndarray<Framework>(tensor.data, tensor.rank, shape, owner, tensor.strides, dtype,
                                TENON_HOST)
      .cast(nb::rv_policy::reference);
}

}  // namespace

Views::Views(const nb::list& arrays, nb::handle names) : has_names_(!names.is_none()) {
  views_.reserve(arrays.size());
  arrays_.reserve(arrays.size());
  for (const nb::handle array : arrays) {
    if (nb::isinstance<nb::tuple>(array)) {
      add_memory(nb::borrow<nb::tuple>(array));
    } else {
      add_array(array);
    }
  }
  if (!has_names_) return;
  // With room for one, the list has an address even if it is empty.
  names_.reserve(views_.size() + 1);
  for (const nb::handle name : names) names_.push_back(nb::cast<const char*>(name));
  if (names_.size() != views_.size()) throw nb::value_error("each array needs one name");
}

void Views::add_memory(const nb::tuple& memory) {
  const auto& shape = shapes_.emplace_back(nb::cast<std::vector<std::int64_t>>(memory[2]));
  const int gpu = nb::cast<int>(memory[3]);
  views_.push_back({std::bit_cast<void*>(nb::cast<std::uintptr_t>(memory[0])),
                    gpu < 0 ? TENON_HOST : TENON_CUDA, std::max(gpu, 0),
                    static_cast<std::int32_t>(shape.size()), nb::cast<tenon_dtype>(memory[1]),
                    shape.data(), nullptr, 0});
}

void Views::add_array(nb::handle array) {
  nb::ndarray<nb::ro>& held = arrays_.emplace_back();
  if (!nb::try_cast(array, held, false))
    nb::raise_type_error("array %zu does not share its memory", views_.size());
  views_.push_back({const_cast<void*>(held.data()), held.device_type(), held.device_id(),
                    static_cast<std::int32_t>(held.ndim()),
                    std::bit_cast<tenon_dtype>(held.dtype()), held.shape_ptr(), held.stride_ptr(),
                    0});
}

nb::object numpy_array(const tenon_tensor& tensor, nb::handle owner) {
  auto dtype = std::bit_cast<nb::dlpack::dtype>(tensor.dtype);
  if (is_in_numpy(dtype)) return array_of<nb::numpy>(tensor, dtype, owner);
  dtype.code = static_cast<std::uint8_t>(Code::UInt);
  const nb::object viewed = nb::module_::import_("tenon._arrays").attr("viewed_as");
  return viewed(array_of<nb::numpy>(tensor, dtype, owner), tensor.dtype);
}

nb::tuple described(const tenon_port& port) {
  nb::list shape;
  for (int axis = 0; axis < port.rank; ++axis)
    shape.append(nb::make_tuple(port.shape[axis], decoded(port.axis_names[axis])));
  return nb::make_tuple(decoded(port.name), port.dtype,
                        port.rank < 0 ? nb::none() : nb::object(shape));
}

Results::~Results() {
  for (tenon_result* result : results_) {
    if (result != nullptr) result->release(result);
  }
}

nb::list Results::take_arrays(bool for_numpy) {
  nb::list arrays;
  for (tenon_result*& result : results_) {
    const nb::capsule owner(result, [](void* held) noexcept {
      static_cast<tenon_result*>(held)->release(static_cast<tenon_result*>(held));
    });
    const tenon_tensor& tensor = std::exchange(result, nullptr)->tensor;
    const auto dtype = std::bit_cast<nb::dlpack::dtype>(tensor.dtype);
    arrays.append(for_numpy ? numpy_array(tensor, owner)
                            : array_of<nb::array_api>(tensor, dtype, owner));
  }
  return arrays;
}

nb::list Results::types() const {
  nb::list types;
  for (const tenon_result* result : results_) {
    const tenon_tensor& tensor = result->tensor;
    types.append(
        nb::make_tuple(tensor.dtype, std::vector(tensor.shape, tensor.shape + tensor.rank)));
  }
  return types;
}

}  // namespace tenon::python
