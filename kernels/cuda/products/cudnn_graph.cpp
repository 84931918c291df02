#include "cuda/products/cudnn_graph.hpp"

#include "cuda/stream.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

constexpr std::int64_t most_cudnn_workspace_bytes = std::int64_t{1} << 30;

/// Reads an attribute that is a list of descriptors. cuDNN fills in ones that the caller has made.
std::vector<CudnnDescriptor> descriptors_in(const CudnnDescriptor& holder,
                                            cudnnBackendAttributeName_t name,
                                            cudnnBackendDescriptorType_t type, std::int64_t most,
                                            const Gpu& gpu) {
  std::vector<CudnnDescriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (std::int64_t i = 0; i < most; ++i) handles.push_back(found.emplace_back(gpu, type).handle());
  std::int64_t count = 0;
  const cudnnStatus_t status = Cudnn::open().cudnnBackendGetAttribute.unchecked(
      holder.handle(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
      static_cast<void*>(handles.data()));
  found.erase(found.begin() + (status == CUDNN_STATUS_SUCCESS ? std::min(count, most) : 0),
              found.end());
  return found;
}

/// Configurations of engines, the most promising first.
std::vector<CudnnDescriptor> ranked_engines(const CudnnDescriptor& graph,
                                            cudnnBackendHeurMode_t mode, const Gpu& gpu) {
  CudnnDescriptor heuristics(gpu, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  std::int64_t count = 0;
  if (!heuristics.try_finalise() ||
      Cudnn::open().cudnnBackendGetAttribute.unchecked(
          heuristics.handle(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0,
          &count, nullptr) != CUDNN_STATUS_SUCCESS ||
      count == 0) {
    return {};
  }
  return descriptors_in(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count, gpu);
}

template <class Note>
bool has_note(const CudnnDescriptor& engine, cudnnBackendAttributeName_t name,
              cudnnBackendAttributeType_t type, Note kinds, Note wanted) {
  std::vector<Note> notes(kinds);
  std::int64_t count = 0;
  Cudnn::open().cudnnBackendGetAttribute(engine.handle(), name, type, kinds, &count, notes.data());
  notes.resize(std::min<std::int64_t>(count, kinds));
  return std::ranges::count(notes, wanted) > 0;
}

bool is_acceptable(const CudnnDescriptor& configuration, TensorCores cores, const Gpu& gpu) {
  const std::vector<CudnnDescriptor> engine = descriptors_in(
      configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1, gpu);
  if (engine.empty()) return false;
  const auto has = [&](cudnnBackendNumericalNote_t note) {
    return has_note(engine[0], CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                    CUDNN_NUMERICAL_NOTE_TYPE_COUNT, note);
  };
  constexpr std::array inexact{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                               CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
                               CUDNN_NUMERICAL_NOTE_FFT, CUDNN_NUMERICAL_NOTE_WINOGRAD};
  const TensorCores unsuited =
      has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ? TensorCores::forbidden : TensorCores::required;
  return cores != unsuited && std::ranges::none_of(inexact, has) &&
         !has_note(engine[0], CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                   CUDNN_BEHAVIOR_NOTE_TYPE_COUNT, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

}  // namespace

CudnnDescriptor::CudnnDescriptor(const Gpu& gpu, cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  Cudnn::open().cudnnBackendCreateDescriptor(type, &made);
  handle_ = gpu.own(made, Cudnn::open().cudnnBackendDestroyDescriptor);
}

CudnnDescriptor& CudnnDescriptor::set(cudnnBackendAttributeName_t name,
                                      std::span<const CudnnDescriptor> parts) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const CudnnDescriptor& part : parts) handles.push_back(parts_.emplace_back(part).handle());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.data(), std::ssize(handles));
}

CudnnDescriptor& CudnnDescriptor::finalise() {
  Cudnn::open().cudnnBackendFinalize(handle());
  return *this;
}

bool CudnnDescriptor::try_finalise() const {
  return Cudnn::open().cudnnBackendFinalize.unchecked(handle()) == CUDNN_STATUS_SUCCESS;
}

std::shared_ptr<const CudnnPlan> CudnnPlan::make(std::span<const CudnnDescriptor> operations,
                                                 TensorCores cores, const Resources& resources) {
  const Gpu& gpu = *resources.gpu();
  const std::scoped_lock lock(gpu.handle_mutex());
  const Current current = gpu.current();
  if (!std::ranges::all_of(operations, &CudnnDescriptor::try_finalise)) return nullptr;
  CudnnDescriptor graph(gpu, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, resources.cudnn().get());
  if (!graph.try_finalise()) return nullptr;

  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    // The fallback engines are slow, and a fused graph has a better fallback: its parts.
    if (mode == CUDNN_HEUR_MODE_FALLBACK && operations.size() > 1) break;
    for (const CudnnDescriptor& configuration : ranked_engines(graph, mode, gpu)) {
      if (!is_acceptable(configuration, cores, gpu)) continue;
      CudnnDescriptor plan(gpu, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, resources.cudnn().get())
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (!plan.try_finalise()) continue;
      auto made = std::make_shared<CudnnPlan>(graph, plan, resources);
      if (made->workspace_bytes() <= most_cudnn_workspace_bytes) return made;
    }
  }
  return nullptr;
}

CudnnPlan::CudnnPlan(CudnnDescriptor graph, CudnnDescriptor plan, const Resources& resources)
    : gpu_(resources.gpu()),
      handle_(resources.cudnn()),
      graph_(std::move(graph)),
      plan_(std::move(plan)) {
  std::int64_t count = 0;
  Cudnn::open().cudnnBackendGetAttribute(plan_.handle(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                         CUDNN_TYPE_INT64, 1, &count, &workspace_bytes_);
}

void CudnnPlan::launch(const Frame& frame, std::span<const Address> addresses,
                       const Workspace& workspace) const {
  static constexpr std::array<std::int64_t, most_tensors> ids{1, 2, 3, 4, 5};
  std::array<void*, most_tensors> pointers{};
  std::ranges::transform(addresses, pointers.begin(),
                         [&](const Address& address) { return frame.at<void>(address); });
  const std::scoped_lock lock(gpu_->handle_mutex());
  const Current current = gpu_->current();
  CudnnDescriptor pack(*gpu_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  const std::int64_t count = std::ssize(addresses);
  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.data(), count)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.data(), count)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.at(frame))
      .finalise();
  Cudnn::open().cudnnSetStream(handle_.get(), Stream::of(frame).handle());
  Cudnn::open().cudnnBackendExecute(handle_.get(), plan_.handle(), pack.handle());
}

}  // namespace tenon::detail::kernels::cuda
