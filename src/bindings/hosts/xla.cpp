/// Lets a program that XLA has compiled, as under `jax.jit`, run a model on XLA's own buffers.
///
/// The structures are the leading members of those in XLA's foreign function interface. Only jaxlib
/// has that header, and a library must build without it. XLA refuses a version that it has dropped.

#include "bindings/c/errors.hpp"
#include "bindings/c/handles.hpp"

namespace tenon::bindings::xla {

constexpr int major_version = 0;
constexpr int minor_version = 3;
constexpr int metadata_extension = 1;
constexpr int invalid_argument = 3;
constexpr int scalar_attribute = 3;

struct Extension;

/// Every structure starts with this.
struct Header {
  std::size_t size;
  const Extension* extension;
};

struct Version {
  Header header;
  int major;
  int minor;
};

struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};

struct Extension {
  std::size_t size;
  int type;
  const Extension* next;
  /// Only a `metadata_extension` has it.
  Metadata* metadata;
};

struct ErrorArguments {
  Header header;
  const char* message;
  int code;
};

struct Api {
  Header header;
  Version version;
  const void* internals;
  void* (*create_error)(ErrorArguments*);
};

struct Buffer {
  Header header;
  int dtype;
  void* data;
  std::int64_t rank;
  const std::int64_t* sizes;
};

struct Buffers {
  Header header;
  std::size_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Scalar {
  int dtype;
  const void* value;
};

struct Attributes {
  Header header;
  std::size_t count;
  const int* kinds;
  const void* names;
  const Scalar* const* items;
};

struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers inputs;
  Buffers outputs;
  Attributes attributes;
};

namespace {

/// The model was made for the buffers' dtypes, so it has them all.
std::vector<Tensor> tensors_of(std::string_view role, const Buffers& buffers,
                               const std::vector<NamedType>& ports) {
  detail::check_count(role, ports, buffers.count);
  std::vector<Tensor> tensors;
  for (const Buffer* buffer : std::span(buffers.items, buffers.count)) {
    tensors.push_back(Tensor::borrow(ports[tensors.size()].type.element(),
                                     Ints::from(std::span(buffer->sizes, buffer->rank)),
                                     buffer->data));
  }
  return tensors;
}

void run_call(const CallFrame& call) {
  const Attributes& attributes = call.attributes;
  require(attributes.count == 1 && attributes.kinds[0] == scalar_attribute,
          "the call's only attribute must be the address of a model");
  const Runner& runner =
      (*static_cast<const tenon_model* const*>(attributes.items[0]->value))->runner;
  runner.run(tensors_of("input", call.inputs, runner.program().inputs()),
             tensors_of("output", call.outputs, runner.program().outputs()));
}

}  // namespace

/// The handler that `tenon/_jax.py` registers. It returns null, or an error of XLA's.
extern "C" void* tenon_xla_handler(const CallFrame* call) {
  if (const Extension* query = call->header.extension;
      query != nullptr && query->type == metadata_extension) {
    query->metadata->version = {{sizeof(Version), nullptr}, major_version, minor_version};
    query->metadata->traits = 0;
    return nullptr;
  }
  tenon_error* error = caught([&] { run_call(*call); });
  if (error == nullptr) return nullptr;
  ErrorArguments arguments{
      {sizeof(ErrorArguments), nullptr}, tenon_error_message(error), invalid_argument};
  void* converted = call->api->create_error(&arguments);
  tenon_error_release(error);
  return converted;
}

}  // namespace tenon::bindings::xla
