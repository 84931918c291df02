#pragma once

/// The part of ONNX Runtime's C interface that a library of custom operators needs.
///
/// Its Python package has no header, and a library must link nothing of it. But it hands out a
/// table of functions that is only ever appended to, so a function is known by its position there.

#include <cstddef>
#include <cstdint>

namespace tenon::bindings::ort {

/// That of release 1.17, the first to lend its threads.
inline constexpr std::uint32_t api_version = 17;

struct Api;
struct Domain;
struct KernelContext;
struct KernelInfo;
struct SessionOptions;
struct Status;
struct TypeAndShape;
struct Value;

struct ApiBase {
  const Api* (*get_api)(std::uint32_t version);
};

inline constexpr int status_failed = 1;

/// ONNX's number for an element type. For an operator's port, 0 takes any.
using ElementType = int;

/// Its ports are required (0), optional (1) or variadic (2), in the order of `Port::Arity`.
struct CustomOp {
  std::uint32_t version = api_version;
  void* create_kernel_without_status = nullptr;
  const char* (*name)(const CustomOp*) = nullptr;
  const char* (*execution_provider)(const CustomOp*) = nullptr;
  ElementType (*input_type)(const CustomOp*, std::size_t) = nullptr;
  std::size_t (*input_count)(const CustomOp*) = nullptr;
  ElementType (*output_type)(const CustomOp*, std::size_t) = nullptr;
  std::size_t (*output_count)(const CustomOp*) = nullptr;
  void* compute_without_status = nullptr;
  void (*destroy_kernel)(void* kernel) = nullptr;
  int (*input_arity)(const CustomOp*, std::size_t) = nullptr;
  int (*output_arity)(const CustomOp*, std::size_t) = nullptr;
  int (*input_memory)(const CustomOp*, std::size_t) = nullptr;
  int (*least_variadic_inputs)(const CustomOp*) = nullptr;
  int (*are_variadic_inputs_alike)(const CustomOp*) = nullptr;
  int (*least_variadic_outputs)(const CustomOp*) = nullptr;
  int (*are_variadic_outputs_alike)(const CustomOp*) = nullptr;
  Status* (*create_kernel)(const CustomOp*, const Api*, const KernelInfo*, void** kernel) = nullptr;
  Status* (*compute)(void* kernel, KernelContext*) = nullptr;
  void* infer_shapes = nullptr;
  void* first_version = nullptr;
  void* last_version = nullptr;
};

/// The function at a position of the table, as in `release_status(api, status)`.
template <int Position, class Result, class... Parameters>
struct Function {
  Result operator()(const Api* api, Parameters... arguments) const {
    return reinterpret_cast<Result (*const*)(Parameters...)>(api)[Position](arguments...);
  }
};

template <int Position, class... Parameters>
using Call = Function<Position, Status*, Parameters...>;
template <int Position, class... Results>
using AttributeCall = Call<Position, const KernelInfo*, const char*, Results*...>;

inline constexpr Call<0, int, const char*> create_status{};
inline constexpr Function<2, const char*, const Status*> message_of{};
inline constexpr Call<26, const char*, Domain**> create_domain{};
inline constexpr Call<27, Domain*, const CustomOp*> add_to_domain{};
inline constexpr Call<28, SessionOptions*, Domain*> add_domain{};
inline constexpr Call<51, Value*, void**> data_of{};
inline constexpr Call<60, const TypeAndShape*, ElementType*> element_type_of{};
inline constexpr Call<61, const TypeAndShape*, std::size_t*> rank_of{};
inline constexpr Call<62, const TypeAndShape*, std::int64_t*, std::size_t> sizes_of{};
inline constexpr Call<65, const Value*, TypeAndShape**> type_and_shape_of{};
inline constexpr AttributeCall<85, float> float_attribute{};
inline constexpr AttributeCall<86, std::int64_t> integer_attribute{};
inline constexpr AttributeCall<87, char, std::size_t> text_attribute{};
inline constexpr Call<88, const KernelContext*, std::size_t*> count_inputs{};
inline constexpr Call<90, const KernelContext*, std::size_t, Value**> get_input{};
inline constexpr Call<91, KernelContext*, std::size_t, const std::int64_t*, std::size_t, Value**>
    make_output{};
inline constexpr Function<93, void, Status*> release_status{};
inline constexpr Function<99, void, TypeAndShape*> release_type_and_shape{};
inline constexpr AttributeCall<162, float, std::size_t> floats_attribute{};
inline constexpr AttributeCall<163, std::int64_t, std::size_t> integers_attribute{};
inline constexpr Call<274, const KernelContext*, void (*)(void*, std::size_t), std::size_t,
                      std::size_t, void*>
    parallel_for{};

}  // namespace tenon::bindings::ort
