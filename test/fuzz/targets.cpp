#include "targets.hpp"

#include <tenon/tenon.hpp>

#include "io/arrays.hpp"
#include "io/npy.hpp"
#include "io/plan/contents.hpp"
#include "io/safetensors.hpp"
#include "io/values/datum_proto.hpp"
#include "io/values/parts.hpp"
#include "scaffold/project.hpp"

namespace tenon::test {
namespace {

/// What is valid within these is also quick.
constexpr Limits limits{.nesting = 3,
                        .call_depth = 8,
                        .nodes = 3000,
                        .loop_trips = 20,
                        .folded_bytes = 1 << 20,
                        .table_bytes = 1 << 18,
                        .memory_bytes = 1 << 19};

std::span<const std::byte> span_of(std::string_view text) { return std::as_bytes(std::span(text)); }

void compile_and_run(const Graph& graph) {
  static const Backend backend = cpu({.threads = 1});
  const Model model(graph, {backend});
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : model.inputs()) {
    Ints sizes;
    for (const Dim& dim : type.shape.has_rank() ? type.shape : Shape{2, 4, 5, 6}) {
      sizes.push_back(dim.known() ? dim.size() : 2);
    }
    const DType dtype = type.dtype.value_or(DType::f32);
    if (TensorType{dtype, sizes}.byte_size() > limits.memory_bytes) {
      return void(compile(graph, {backend}));
    }
    inputs.push_back(Tensor::random(dtype, sizes, inputs.size()));
  }
  to_data(model.outputs(), model.run(inputs));
}

void use_tensor(const Tensor& tensor) {
  Graph g(Registry().with_limits(limits));
  g.output("y", g.add<float>(ops::Cast{}, g.add(ops::Transpose{}, g.constant(tensor))));
  compile_and_run(g);
}

/// It skips the checksum, which no mutation would get past. It binds nothing, since a plan whose
/// checksum holds is trusted to suit its operators.
void read_saved_plans(std::string_view bytes) {
  namespace saved = detail::saved;
  static const Backend backend = cpu({.threads = 1});
  static const PlanOperators known;
  const Tensor file = Tensor::uninitialised(DType::u8, {std::ssize(bytes)});
  std::ranges::copy(span_of(bytes), file.data());
  const saved::Contents contents(file.storage(), file.byte_size());
  for (const std::string_view part : {contents.generator, contents.program}) {
    if (part.empty()) continue;
    const saved::ProgramParts program = saved::read_program(part, contents.weights, backend, known);
    for (const std::string_view plan : program.plans) saved::read_plan(plan, program.tables);
  }
}

/// Takes a value to its parts and back, and to a message and back.
void use_datum(const Datum& datum, const DatumType& type) {
  if (datum.kind() == Datum::Kind::tensor) use_tensor(datum.tensor());
  // An empty optional is encoded with zeros of its declared shape.
  if (!datum) return;
  std::vector<Tensor> parts;
  detail::append_parts(parts, datum, type);
  std::span<const Tensor> rest(parts);
  detail::onnx::SourceFiles none;
  if (detail::take_datum(rest, type) != datum ||
      detail::onnx::decode_datum(detail::onnx::encode_datum(datum, type), type, none) != datum) {
    throw std::logic_error("the value changed when it was encoded");
  }
}

void read(std::string_view format, std::string_view bytes) {
  static const Registry for_onnx = Registry(onnx_ops::all).with_limits(limits);
  static const Registry for_symbols =
      Registry(mxnet_ops::all | onnx_ops::values | ops::text_features).with_limits(limits);
  if (format == "onnx") {
    compile_and_run(load_onnx(span_of(bytes), for_onnx));
  } else if (format == "json") {
    const std::string_view json = bytes.substr(0, bytes.find('\0'));
    bytes.remove_prefix(std::min(json.size() + 1, bytes.size()));
    compile_and_run(load_graph(span_of(json), span_of(bytes), for_symbols));
  } else if (format == "params") {
    for (const auto& [name, tensor] : detail::decode_arrays(bytes, limits)) {
      if (tensor) use_tensor(tensor);
    }
  } else if (format == "safetensors") {
    const std::vector<NamedTensor> arrays = detail::decode_safetensors(bytes, limits);
    if (detail::decode_safetensors(detail::encode_safetensors(arrays)) != arrays)
      throw std::logic_error("the arrays changed when they were saved");
    for (const NamedTensor& array : arrays) use_tensor(array.tensor);
  } else if (format == "npy") {
    const Datum array = detail::decode_npy_datum(bytes);
    if (array.kind() == Datum::Kind::tensor) return use_tensor(array.tensor());
    use_datum(array, {DatumType::Kind::strings});
  } else if (format == "plan") {
    read_saved_plans(bytes);
  } else if (format == "pb") {
    require(!bytes.empty(), "it is empty");
    const std::string_view declared = bytes.substr(1, static_cast<unsigned char>(bytes[0]));
    const DatumType type = detail::onnx::decode_datum_type(declared);
    detail::onnx::SourceFiles none;
    use_datum(detail::onnx::decode_datum(bytes.substr(1 + declared.size()), type, none), type);
  } else if (format == "spec") {
    const scaffold::Spec spec = scaffold::read_spec(std::string(bytes));
    for (const bool with_cuda : {false, true}) scaffold::project_files(spec, with_cuda);
  } else {
    throw std::invalid_argument("there is no format " + std::string(format));
  }
}

}  // namespace

bool consume(std::string_view format, std::string_view bytes) {
  try {
    read(format, bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tenon::test
