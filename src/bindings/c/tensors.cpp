#include "bindings/c/tensors.hpp"

#include <bit>
#include <cstring>

#include "bindings/c/errors.hpp"
#include "op/attributes.hpp"
#include "runtime/plans.hpp"

namespace tenon::bindings {
namespace {

static_assert(std::endian::native == std::endian::little,
              "tenon_dtype assumes this order of bytes");

/// In the order of `DType`.
constexpr std::array<tenon_dtype, detail::dtype_count> dtype_codes{
    TENON_BOOL, TENON_I8,     TENON_I16,      TENON_I32,    TENON_I64,      TENON_U8,    TENON_U16,
    TENON_U32,  TENON_U64,    TENON_F16,      TENON_BF16,   TENON_F32,      TENON_F64,   TENON_C64,
    TENON_C128, TENON_F8E4M3, TENON_F8E4M3UZ, TENON_F8E5M2, TENON_F8E5M2UZ, TENON_F8E8M0};

std::span<const std::int64_t> sizes_of(std::int32_t rank, const std::int64_t* shape) {
  require(rank >= 0 && rank <= max_rank, "a tensor has from 0 to ", max_rank, " axes, not ", rank);
  return given_list(shape, rank, "a tensor's shape");
}

/// The tensor that the view would be if it were dense.
Tensor as_if_dense(const tenon_tensor& view) {
  const Tensor type = type_alone(view);
  if (type.size() == 0) return type;
  require(view.data != nullptr, "its data is null");
  return Tensor::borrow(type.dtype(), type.shape(),
                        static_cast<std::byte*>(view.data) + view.byte_offset);
}

bool is_dense(const tenon_tensor& view, const Tensor& tensor, std::int64_t boundary) {
  if (tensor.size() == 0) return true;
  std::int64_t stride = 1;
  for (int axis = view.rank - 1; axis >= 0 && view.strides != nullptr; --axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
    stride *= view.shape[axis];
  }
  return reinterpret_cast<std::uintptr_t>(tensor.data()) % boundary == 0;
}

std::int64_t element_alignment(DType dtype) { return size_of(detail::real_type(dtype)); }

void require_host(const tenon_tensor& view) {
  require(view.device_type == 0 || view.device_type == TENON_HOST ||
              view.device_type == TENON_CUDA_HOST,
          "it must be in the host's memory");
}

/// Copies the axes from `axis` on, and moves `to` past them.
void gather(const tenon_tensor& view, int axis, std::int64_t bytes, const std::byte* from,
            std::byte*& to) {
  const bool is_row = axis == view.rank - 1 && view.strides[axis] == 1;
  if (is_row || axis == view.rank) {
    to = std::copy_n(from, is_row ? view.shape[axis] * bytes : bytes, to);
    return;
  }
  for (std::int64_t i = 0; i < view.shape[axis]; ++i)
    gather(view, axis + 1, bytes, from + i * view.strides[axis] * bytes, to);
}

Tensor borrow_one(std::string_view role, std::string_view name, const tenon_tensor& view,
                  const Borrow& borrow) {
  return detail::within([&] { return detail::concat(role, " ", detail::in_quotes(name)); },
                        [&] { return borrow(view); });
}

struct OwnedResult : tenon_result {
  explicit OwnedResult(const Tensor& from)
      : tenon_result{}, held(from), strides(Ints::filled(from.shape().size(), 1)) {
    const Ints& shape = held.shape();
    const tenon_dtype code = result_code(held.dtype());
    for (int axis = shape.size() - 1; axis > 0; --axis)
      strides[axis - 1] = strides[axis] * shape[axis];
    tensor = {held.data(), TENON_HOST, 0, shape.size(), code, shape.begin(), strides.begin(), 0};
    owner = this;
    release = [](tenon_result* self) { delete static_cast<OwnedResult*>(self->owner); };
  }

  Tensor held;
  Ints strides;
};

}  // namespace

tenon_dtype code_of(DType dtype) { return dtype_codes[static_cast<int>(dtype)]; }

tenon_dtype result_code(DType dtype) {
  require(code_of(dtype) != 0, "a result of ", dtype, " cannot be handed over; cast it to 8 bits");
  return code_of(dtype);
}

DType dtype_of_code(tenon_dtype code) {
  const auto* const found = std::ranges::find(dtype_codes, code);
  require(code != 0 && found != dtype_codes.end(), "Tenon has no type for DLPack's code ",
          code % 256, " with ", code >> 16, " lanes of ", (code >> 8) % 256, " bits");
  return static_cast<DType>(found - dtype_codes.begin());
}

Tensor type_alone(const tenon_tensor& view) {
  return Tensor::borrow(dtype_of_code(view.dtype), Ints::from(sizes_of(view.rank, view.shape)),
                        nullptr);
}

Tensor host_input(const tenon_tensor& view) {
  require_host(view);
  const Tensor tensor = as_if_dense(view);
  if (is_dense(view, tensor, element_alignment(tensor.dtype()))) return tensor;
  if (view.strides == nullptr) return tensor.clone();
  const Tensor copy = Tensor::uninitialised(tensor.dtype(), tensor.shape());
  std::byte* next = copy.data();
  gather(view, 0, size_of(tensor.dtype()), tensor.data(), next);
  return copy;
}

Tensor host_output(const tenon_tensor& view) {
  require_host(view);
  const Tensor tensor = as_if_dense(view);
  require(is_dense(view, tensor, element_alignment(tensor.dtype())),
          "it must be dense, row-major, and aligned to its elements");
  return tensor;
}

Tensor on_gpu(const tenon_tensor& view, int gpu) {
  // cuDNN chooses its kernels before it sees a pointer.
  constexpr int boundary = 16;
  require(view.device_type == TENON_CUDA && view.device_id == gpu, "it must be on GPU ", gpu);
  const Tensor tensor = as_if_dense(view);
  require(is_dense(view, tensor, boundary), "it must be dense, row-major, and aligned to ",
          boundary, " bytes");
  return tensor;
}

void borrow_all(std::string_view role, const std::vector<NamedType>& ports,
                const tenon_tensor* views, const char* const* names, std::size_t count,
                const Borrow& borrow, std::vector<Tensor>& tensors) {
  if (names != nullptr) {
    tensors = detail::in_order(ports, borrow_named(views, names, count, borrow));
    return;
  }
  detail::check_count(role, ports, count);
  tensors.resize(count);
  for (std::size_t i = 0;
       const tenon_tensor& view : given_list(views, count, "a list of tensors")) {
    tensors[i] = borrow_one(role, ports[i].name, view, borrow);
    ++i;
  }
}

NamedTensors borrow_named(const tenon_tensor* views, const char* const* names, std::size_t count,
                          const Borrow& borrow) {
  given_list(views, count, "inputs");
  NamedTensors named;
  for (const char* each : given_list(names, count, "names")) {
    const std::string_view name = given_text(each, "an input's name");
    if (named.contains(name)) fail("input ", detail::in_quotes(name), " is given twice");
    named.emplace(name, borrow_one("input", name, *views++, borrow));
  }
  return named;
}

Results::Results(tenon_result** places, std::size_t count)
    : places_(given_list(places, count, "results")) {
  std::ranges::fill(places_, nullptr);
}

void Results::expect(const std::vector<NamedType>& outputs) const {
  detail::check_count("output", outputs, places_.size());
}

void Results::fill(const std::vector<Tensor>& tensors) const try {
  for (std::size_t i = 0; i < places_.size(); ++i) places_[i] = new OwnedResult(tensors[i]);
} catch (...) {
  for (tenon_result*& place : places_) tenon_result_release(std::exchange(place, nullptr));
  throw;
}

PortList::PortList(const std::vector<NamedType>& types) {
  for (const NamedType& each : types) held_.push_back({each});
  for (auto& [named, shape, axis_names] : held_) {
    const TensorType& type = named.type;
    for (const Dim& dim : type.shape) {
      shape.push_back(dim.known() ? dim.size() : -1);
      // A dimension keeps its name in a std::string, so that ends in a zero.
      axis_names.push_back(dim.name().empty() ? "" : dim.name().data());
    }
    ports_.push_back({named.name.c_str(), type.dtype ? code_of(*type.dtype) : 0,
                      type.shape.has_rank() ? type.shape.rank() : -1, shape.data(),
                      axis_names.data()});
  }
}

void PortList::show(const tenon_port** ports, std::size_t* count) const {
  given(ports, "ports") = ports_.data();
  given(count, "count") = ports_.size();
}

TensorType type_of_port(const tenon_port& port) {
  if (port.rank < 0) return {dtype_of_code(port.dtype)};
  Shape shape;
  for (const std::int64_t size : sizes_of(port.rank, port.shape)) {
    const char* name = port.axis_names != nullptr ? port.axis_names[shape.rank()] : nullptr;
    const bool is_named = name != nullptr && *name != '\0';
    shape.push_back(size >= 0 ? Dim(size) : is_named ? Dim(name) : Dim());
  }
  return {dtype_of_code(port.dtype), shape};
}

}  // namespace tenon::bindings

void tenon_result_release(tenon_result* result) {
  if (result != nullptr) result->release(result);
}
