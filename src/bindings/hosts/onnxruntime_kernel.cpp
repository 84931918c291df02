#include "bindings/hosts/onnxruntime_kernel.hpp"

#include "bindings/c/errors.hpp"

namespace tenon::bindings::ort {
namespace {

/// In the order of `DType`.
constexpr std::array<ElementType, detail::dtype_count> element_types{9,  3,  5,  6,  7, 2, 4,
                                                                     12, 13, 10, 16, 1, 11};

/// The node that this thread is computing.
constinit thread_local const KernelContext* running_node = nullptr;

/// A back end that works on the threads of whichever session calls it.
Backend on_session_threads(const Api* api) {
  using Work = std::function<void(int)>;
  const auto pool = [api](int count, const Work& work) {
    const auto call = [](void* lent, std::size_t i) {
      (*static_cast<const Work*>(lent))(static_cast<int>(i));
    };
    check(api, parallel_for(api, running_node, call, count, 0, const_cast<Work*>(&work)));
  };
  return cpu({.pool = pool});
}

/// An attribute that is absent, or of another kind, gives a status.
bool is_found(const Api* api, Status* status) {
  if (status != nullptr) release_status(api, status);
  return status == nullptr;
}

template <class List, class Get>
std::optional<List> list_attribute(const Api* api, const KernelInfo* node, const char* name,
                                   const Get& get) {
  std::size_t size = 0;
  if (!is_found(api, get(api, node, name, nullptr, &size))) return std::nullopt;
  List list(size, {});
  if (size > 0) check(api, get(api, node, name, list.data(), &size));
  return list;
}

/// Tries every kind, so that `Op::with` can convert it or refuse it.
std::optional<AttributeValue> find_attribute(const Api* api, const KernelInfo* node,
                                             const char* name) {
  if (float real = 0; is_found(api, float_attribute(api, node, name, &real))) return double{real};
  if (std::int64_t integer = 0; is_found(api, integer_attribute(api, node, name, &integer)))
    return integer;
  if (const auto text = list_attribute<std::string>(api, node, name, text_attribute))
    return text->substr(0, text->size() - 1);
  // Some releases give an empty list for one of the other kind.
  const auto reals = list_attribute<std::vector<float>>(api, node, name, floats_attribute);
  if (reals && !reals->empty()) return std::vector<double>(reals->begin(), reals->end());
  if (auto integers =
          list_attribute<std::vector<std::int64_t>>(api, node, name, integers_attribute))
    return *std::move(integers);
  if (reals) return std::vector<double>();
  return std::nullopt;
}

}  // namespace

ElementType element_type(DType dtype) { return element_types[static_cast<int>(dtype)]; }

void check(const Api* api, Status* status) {
  if (status == nullptr) return;
  const std::string message = message_of(api, status);
  release_status(api, status);
  fail(message);
}

Status* status_of(const Api* api, const std::function<void()>& work) noexcept {
  tenon_error* error = caught(work);
  if (error == nullptr) return nullptr;
  Status* status = create_status(api, status_failed, tenon_error_message(error));
  tenon_error_release(error);
  return status;
}

Kernel::Kernel(const Api* api, Op op, const KernelInfo* node) : api_(api), op_(std::move(op)) {
  for (const std::string_view name : op_.attribute_names()) {
    if (const auto value = find_attribute(api, node, std::string(name).c_str()))
      op_ = op_.with(name, *value);
  }
}

/// Returns a null tensor for an optional input that is left out.
Tensor Kernel::input(const KernelContext* context, std::size_t i) const {
  Value* value = nullptr;
  check(api_, get_input(api_, context, i, &value));
  if (value == nullptr) return {};
  TypeAndShape* type = nullptr;
  check(api_, type_and_shape_of(api_, value, &type));
  const auto release = [this](TypeAndShape* held) { release_type_and_shape(api_, held); };
  const std::unique_ptr<TypeAndShape, decltype(release)> owner(type, release);

  ElementType element = 0;
  std::size_t rank = 0;
  check(api_, element_type_of(api_, type, &element));
  check(api_, rank_of(api_, type, &rank));
  const auto* const found = std::ranges::find(element_types, element);
  require(found != element_types.end(), "input ", i, " has ONNX's type ", element,
          ", which an operator library does not take");
  require(rank <= max_rank, "input ", i, " has more than ", max_rank, " axes");
  Ints shape = Ints::filled(static_cast<int>(rank), 0);
  check(api_, sizes_of(api_, type, shape.begin(), rank));
  void* data = nullptr;
  check(api_, data_of(api_, value, &data));
  return Tensor::borrow(static_cast<DType>(found - element_types.begin()), shape, data);
}

std::shared_ptr<const Runner> Kernel::runner_for(const std::vector<TensorType>& types) const {
  {
    const auto runners = runners_.lock();
    for (const auto& [known, runner] : *runners) {
      if (known == types) return runner;
    }
  }
  const auto runner = std::make_shared<const Runner>(
      compile(graph_of_operator(op_, types), {on_session_threads(api_)}));
  runners_.lock()->emplace_back(types, runner);
  return runner;
}

Status* Kernel::compute(KernelContext* context) const noexcept {
  running_node = context;
  return status_of(api_, [&] {
    std::size_t count = 0;
    check(api_, count_inputs(api_, context, &count));
    std::vector<Tensor> inputs;
    std::vector<TensorType> types(count);
    for (std::size_t i = 0; i < count; ++i) {
      const Tensor tensor = input(context, i);
      if (!tensor) continue;
      inputs.push_back(tensor);
      types[i] = {tensor.dtype(), Shape::of_rank(tensor.shape().size())};
    }
    // For outputs that the node leaves out.
    std::vector<Tensor> unused;
    runner_for(types)->run(inputs, [&](std::size_t i, const detail::Extent& extent) {
      const auto& [dtype, shape] = extent;
      Value* value = nullptr;
      check(api_, make_output(api_, context, i, shape.begin(), shape.size(), &value));
      if (value == nullptr) return unused.emplace_back(Tensor::uninitialised(dtype, shape)).data();
      void* data = nullptr;
      check(api_, data_of(api_, value, &data));
      return static_cast<std::byte*>(data);
    });
  });
}

}  // namespace tenon::bindings::ort
