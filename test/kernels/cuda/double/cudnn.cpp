/// cuDNN's graph interface. Its heuristics rank first the engines that must not be chosen, and it
/// has a precompiled engine for only one fused pattern, without groups.

#include <cstring>
#include <memory>
#include <stdexcept>

#include <cudnn.h>

#include "cudnn_operations.hpp"

struct cudnnContext {
  CUstream stream = nullptr;
};

namespace {

using namespace tenon::test::gpu;
using tenon::DType;
using Name = cudnnBackendAttributeName_t;
using Type = cudnnBackendAttributeType_t;
using Operations = std::vector<GraphOperation>;

constexpr std::int64_t workspace_bytes = 1000;

/// Only the last two run.
enum Engine : std::uint8_t {
  compiled_at_run_time,
  winograd,
  sums_in_halves,
  converts_inputs,
  unsupported,
  tensor_cores,
  plain
};

void expect(bool condition) {
  if (!condition) throw std::invalid_argument("bad parameter");
}

template <class F>
cudnnStatus_t status_of(const F& f) try {
  return f() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
} catch (const std::logic_error&) {
  return CUDNN_STATUS_BAD_PARAM;
}

std::size_t size_of_type(Type type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN: return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: return 8;
    default: return 4;
  }
}

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  /// Those that have been set. Finalising takes them out, and refuses any that are left.
  std::map<Name, std::pair<Type, std::vector<std::byte>>> attributes{};

  Described tensor{};
  /// A convolution's or a function's descriptor has a part of one.
  Operations operations{};
  std::vector<Engine> engines{};
  std::map<std::int64_t, void*> pointers{};
  void* workspace = nullptr;

  template <class T>
  std::vector<T> take_all(Name name, Type expected) {
    const auto [given, bytes] = attributes.at(name);
    expect(given == expected && !bytes.empty());
    attributes.erase(name);
    std::vector<T> values(bytes.size() / size_of_type(given));
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }
  template <class T>
  T take(Name name, Type expected) {
    const std::vector<T> values = take_all<T>(name, expected);
    expect(values.size() == 1);
    return values[0];
  }
  std::int64_t number(Name name) { return take<std::int64_t>(name, CUDNN_TYPE_INT64); }
  const Descriptor& part(Name name, cudnnBackendDescriptorType_t expected) {
    const auto* found = take<const Descriptor*>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR);
    expect(found->type == expected && found->is_final);
    return *found;
  }
  Described operand(Name name) { return part(name, CUDNN_BACKEND_TENSOR_DESCRIPTOR).tensor; }
  DType dtype(Name name) {
    const std::map<int, DType> known{{CUDNN_DATA_HALF, DType::f16},
                                     {CUDNN_DATA_BFLOAT16, DType::bf16},
                                     {CUDNN_DATA_FLOAT, DType::f32},
                                     {CUDNN_DATA_DOUBLE, DType::f64}};
    return known.at(take<int>(name, CUDNN_TYPE_DATA_TYPE));
  }
  double factor(Name name, DType compute) {
    return compute == DType::f64 ? take<double>(name, CUDNN_TYPE_DOUBLE)
                                 : take<float>(name, CUDNN_TYPE_FLOAT);
  }
};

void finalise_tensor(Descriptor& d) {
  const auto sizes = d.take_all<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64);
  const auto strides = d.take_all<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64);
  const auto rank = static_cast<int>(sizes.size());
  expect((rank == 4 || rank == 5) && std::ssize(strides) == rank && std::ranges::min(sizes) > 0);
  d.tensor = {d.number(CUDNN_ATTR_TENSOR_UNIQUE_ID),
              d.dtype(CUDNN_ATTR_TENSOR_DATA_TYPE),
              d.take<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN) != 0,
              d.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
              rank - 2,
              sizes[0],
              sizes[1]};
  std::copy_backward(sizes.begin() + 2, sizes.end(), d.tensor.space.end());
  std::int64_t dense = sizes[1];
  for (int axis = rank - 1; axis >= 2; dense *= sizes[axis--]) expect(strides[axis] == dense);
  expect(strides[0] == dense && strides[1] == 1 &&
         d.tensor.alignment % size_of(d.tensor.dtype) == 0);
}

void finalise_window(Descriptor& d) {
  GraphOperation& own = d.operations.emplace_back();
  own.compute = d.dtype(CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
  own.axes = static_cast<int>(d.number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS));
  const auto read = [&](Name name, Triple& triple) {
    const auto values = d.take_all<std::int64_t>(name, CUDNN_TYPE_INT64);
    expect(std::ssize(values) == own.axes && own.axes <= 3);
    std::ranges::copy_backward(values, triple.end());
  };
  Triple after{};
  read(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, own.pad);
  read(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, after);
  read(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, own.stride);
  read(CUDNN_ATTR_CONVOLUTION_DILATIONS, own.dilation);
  expect(after == own.pad && d.take<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                                         CUDNN_TYPE_CONVOLUTION_MODE) == CUDNN_CROSS_CORRELATION);
}

void finalise_convolution(Descriptor& d, GraphOperation::Kind kind,
                          const std::array<Name, 6>& names) {
  const auto [x, w, y, window, alpha, beta] = names;
  d.operations = d.part(window, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR).operations;
  GraphOperation& own = d.operations[0];
  own.kind = kind;
  own.tensors = {d.operand(x), d.operand(w), d.operand(y)};
  own.alpha = d.factor(alpha, own.compute);
  own.beta = d.factor(beta, own.compute);
  expect(own.is_consistent());
}

void finalise_function(Descriptor& d) {
  const int mode = d.take<int>(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE);
  expect(mode == CUDNN_POINTWISE_ADD || mode == CUDNN_POINTWISE_RELU_FWD);
  d.operations = {{.kind = mode == CUDNN_POINTWISE_ADD ? GraphOperation::add : GraphOperation::relu,
                   .compute = d.dtype(CUDNN_ATTR_POINTWISE_MATH_PREC)}};
}

void finalise_pointwise(Descriptor& d) {
  d.operations =
      d.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .operations;
  GraphOperation& own = d.operations[0];
  const Described x = d.operand(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  const bool adds = own.kind == GraphOperation::add;
  own.tensors = {x, adds ? d.operand(CUDNN_ATTR_OPERATION_POINTWISE_BDESC) : x,
                 d.operand(CUDNN_ATTR_OPERATION_POINTWISE_YDESC)};
  own.alpha = d.factor(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, own.compute);
  if (adds) own.beta = d.factor(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, own.compute);
  expect(own.is_consistent());
}

void finalise_graph(Descriptor& d) {
  expect(has_current_context() &&
         d.take<void*>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE) != nullptr);
  for (const auto* each : d.take_all<const Descriptor*>(CUDNN_ATTR_OPERATIONGRAPH_OPS,
                                                        CUDNN_TYPE_BACKEND_DESCRIPTOR)) {
    expect(each->is_final);
    const GraphOperation& next = each->operations.at(0);
    expect(d.operations.empty() ? next.is_convolution()
                                : next.tensors[0].is_virtual &&
                                      next.tensors[0].id == d.operations.back().result().id);
    d.operations.push_back(next);
  }
  expect(!d.operations.back().result().is_virtual);
}

/// A convolution, a residual, a bias and perhaps a ReLU, with all its operands in one type.
bool is_precompiled(const Operations& all) {
  if (all.size() == 1) return true;
  const Described& y = all.back().result();
  const auto adds = [&](int i, std::int64_t size) {
    const Described& b = all[i].tensors[1];
    return all[i].kind == GraphOperation::add && b.size() == size && b.dtype == y.dtype;
  };
  return (all.size() == 3 || (all.size() == 4 && all[3].kind == GraphOperation::relu)) &&
         all[0].kind == GraphOperation::output && all[0].groups() == 1 &&
         all[0].tensors[0].dtype == y.dtype && adds(1, y.size()) && adds(2, y.channels);
}

void finalise_heuristics(Descriptor& d) {
  d.operations =
      d.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
          .operations;
  const bool is_fallback =
      d.take<int>(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
  if (!is_fallback)
    d.engines = {compiled_at_run_time, winograd, sums_in_halves, converts_inputs, unsupported};
  if (!is_precompiled(d.operations)) return;
  const GraphOperation& first = d.operations[0];
  if (!is_fallback && first.compute == DType::f32 && first.tensors[1].channels % 4 == 0)
    d.engines.push_back(tensor_cores);
  if (is_fallback || first.groups() == 1) d.engines.push_back(plain);
}

bool finalise(Descriptor& d) {
#define TENON_NAMES(prefix, x, w, y) \
  {prefix##x, prefix##w, prefix##y, prefix##CONV_DESC, prefix##ALPHA, prefix##BETA}
  switch (d.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR: finalise_tensor(d); break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR: finalise_window(d); break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      finalise_convolution(d, GraphOperation::output,
                           TENON_NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y));
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      finalise_convolution(d, GraphOperation::input,
                           TENON_NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY));
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      finalise_convolution(d, GraphOperation::weights,
                           TENON_NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY));
      break;
    case CUDNN_BACKEND_POINTWISE_DESCRIPTOR: finalise_function(d); break;
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: finalise_pointwise(d); break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: finalise_graph(d); break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: finalise_heuristics(d); break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: {
      expect(d.take<void*>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE) != nullptr);
      const Descriptor& chosen =
          d.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      d.operations = chosen.operations;
      d.engines = chosen.engines;
      if (d.engines[0] == unsupported) return false;
      break;
    }
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR: {
      const auto ids =
          d.take_all<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64);
      const auto data =
          d.take_all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR);
      for (std::size_t i = 0; i < ids.size(); ++i) d.pointers[ids[i]] = data.at(i);
      d.workspace = d.take<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR);
      break;
    }
    default: return false;
  }
#undef TENON_NAMES
  expect(d.attributes.empty());
  return d.is_final = true;
}

std::vector<int> numerical_notes(Engine engine) {
  switch (engine) {
    case winograd: return {CUDNN_NUMERICAL_NOTE_WINOGRAD};
    case sums_in_halves:
      return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
    case converts_inputs:
      return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS};
    case plain:
    case unsupported: return {};
    default: return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  }
}

template <class T>
void execute(const Operations& operations, const std::map<std::int64_t, void*>& pointers,
             Engine engine) {
  std::map<std::int64_t, std::vector<T>> values;
  for (const GraphOperation& operation : operations) {
    for (const Described& each : operation.tensors) {
      if (each.is_virtual) continue;
      std::vector<T>& own = values[each.id] = std::vector<T>(each.size());
      const Elements<T> stored{pointers.at(each.id), each.dtype};
      for (std::int64_t i = 0; i < each.size(); ++i) own[i] = stored.get(i);
    }
    operation.run(values, engine == tensor_cores);
  }
  const Described& y = operations.back().result();
  const Elements<T> stored{pointers.at(y.id), y.dtype};
  for (std::int64_t i = 0; const T value : values[y.id]) stored.set(i++, value);
}

Descriptor& descriptor_at(cudnnBackendDescriptor_t handle) {
  return *static_cast<Descriptor*>(handle);
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the test double refuses this"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (!has_current_context()) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &descriptor_at(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name, Type type,
                                       std::int64_t count, const void* values) {
  Descriptor& d = descriptor_at(descriptor);
  if (d.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  const auto* bytes = static_cast<const std::byte*>(values);
  d.attributes[name] = {type, {bytes, bytes + count * size_of_type(type)}};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return status_of([&] { return finalise(descriptor_at(descriptor)); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name, Type type,
                                       std::int64_t requested, std::int64_t* count, void* values) {
  const Descriptor& d = descriptor_at(descriptor);
  const auto give = [&]<class T>(const std::vector<T>& all, Type expected) {
    expect(type == expected);
    *count = std::ssize(all);
    std::copy_n(all.begin(), std::min(*count, requested), static_cast<T*>(values));
    return true;
  };
  const auto give_engines = [&](cudnnBackendDescriptorType_t expected) {
    *count = std::ssize(d.engines);
    for (std::int64_t i = 0; i < std::min(*count, requested); ++i) {
      Descriptor& each = descriptor_at(static_cast<cudnnBackendDescriptor_t*>(values)[i]);
      expect(type == CUDNN_TYPE_BACKEND_DESCRIPTOR && each.type == expected);
      each = {.type = expected,
              .is_final = true,
              .operations = d.operations,
              .engines = {d.engines[i]}};
    }
    return true;
  };
  return status_of([&] {
    expect(d.is_final);
    switch (name) {
      case CUDNN_ATTR_ENGINEHEUR_RESULTS: return give_engines(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      case CUDNN_ATTR_ENGINECFG_ENGINE: return give_engines(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
        return give(numerical_notes(d.engines.at(0)), CUDNN_TYPE_NUMERICAL_NOTE);
      case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
        return give(std::vector<int>(d.engines.at(0) == compiled_at_run_time ? 1 : 0,
                                     CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION),
                    CUDNN_TYPE_BEHAVIOR_NOTE);
      case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
        return give(std::vector{workspace_bytes}, CUDNN_TYPE_INT64);
      default: return false;
    }
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  return status_of([&] {
    const Descriptor& chosen = descriptor_at(plan);
    const Descriptor& pack = descriptor_at(variant_pack);
    expect(has_current_context() && chosen.is_final && pack.is_final &&
           is_on_device(pack.workspace, workspace_bytes));
    if (chosen.engines[0] < tensor_cores) return false;
    for (const GraphOperation& operation : chosen.operations) {
      for (const Described& each : operation.tensors) {
        expect(each.is_virtual ||
               (is_aligned(pack.pointers.at(each.id), each.alignment) &&
                is_on_device(pack.pointers.at(each.id), each.size() * size_of(each.dtype))));
      }
    }
    enqueue(handle->stream, [operations = chosen.operations, engine = chosen.engines[0],
                             pointers = pack.pointers, workspace = pack.workspace] {
      spoil(workspace, workspace_bytes);
      (operations[0].compute == DType::f64 ? execute<double> : execute<float>)(operations, pointers,
                                                                               engine);
    });
    return true;
  });
}
