/// Registers a library's own operators with ONNX Runtime, under the names that Tenon loads them by.

#include <list>

#include "bindings/hosts/onnxruntime_kernel.hpp"
#include "op/attribute_text.hpp"

namespace tenon::bindings::ort {
namespace {

/// ONNX Runtime infers the types of a node's outputs by choosing among such overloads. So there is
/// one for each choice of the type variables that outputs have.
struct Overload : CustomOp {
  Overload(Op op, std::string_view onnx_name, const List<DType, Signature::max_types>& variables);

  static const Overload& of(const CustomOp* base) { return *static_cast<const Overload*>(base); }
  ElementType type_of(const Port& port) const {
    const std::optional<DType> dtype =
        is_chosen(op.sig(), port.variable) ? variables[port.variable] : port.allowed.only();
    return dtype ? element_type(*dtype) : 0;
  }
  static bool is_chosen(const Signature& sig, int variable) {
    return variable >= 0 && std::ranges::count(sig.outputs, variable, &Port::variable) > 0;
  }

  Op op;
  std::string onnx_name;
  List<DType, Signature::max_types> variables;
};

Overload::Overload(Op op, std::string_view onnx_name,
                   const List<DType, Signature::max_types>& variables)
    : op(std::move(op)), onnx_name(onnx_name), variables(variables) {
  name = [](const CustomOp* self) { return of(self).onnx_name.c_str(); };
  execution_provider = [](const CustomOp*) { return "CPUExecutionProvider"; };
  input_count = [](const CustomOp* self) -> std::size_t { return of(self).op.sig().inputs.size(); };
  output_count = [](const CustomOp* self) -> std::size_t {
    return of(self).op.sig().outputs.size() - of(self).op.sig().hidden_outputs();
  };
  input_type = [](const CustomOp* self, std::size_t i) {
    return of(self).type_of(of(self).op.sig().input(static_cast<int>(i)));
  };
  output_type = [](const CustomOp* self, std::size_t i) {
    return of(self).type_of(of(self).op.sig().output(static_cast<int>(i)));
  };
  input_arity = [](const CustomOp* self, std::size_t i) {
    return static_cast<int>(of(self).op.sig().input(static_cast<int>(i)).arity);
  };
  output_arity = [](const CustomOp* self, std::size_t i) {
    return static_cast<int>(of(self).op.sig().output(static_cast<int>(i)).arity);
  };
  input_memory = [](const CustomOp*, std::size_t) { return 0; };
  least_variadic_inputs = least_variadic_outputs = [](const CustomOp*) { return 1; };
  are_variadic_inputs_alike = [](const CustomOp* self) {
    return of(self).type_of(of(self).op.sig().inputs.back()) != 0 ? 1 : 0;
  };
  are_variadic_outputs_alike = [](const CustomOp*) { return 1; };
  create_kernel = [](const CustomOp* self, const Api* api, const KernelInfo* node, void** kernel) {
    return status_of(api, [&] { *kernel = new Kernel(api, of(self).op, node); });
  };
  compute = [](void* kernel, KernelContext* context) {
    return static_cast<const Kernel*>(kernel)->compute(context);
  };
  destroy_kernel = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
}

/// Returns each choice of the type variables. One that no input fixes has its default, as it does
/// when Tenon loads the file.
std::vector<List<DType, Signature::max_types>> type_choices(const Signature& sig) {
  std::vector<List<DType, Signature::max_types>> choices(1);
  for (int i = 0; i < sig.types.size(); ++i) {
    const TypeVariable& variable = sig.types[i];
    std::vector<List<DType, Signature::max_types>> longer;
    for (const DType dtype : variable.allowed.members()) {
      if (sig.free_types().contains(i) && dtype != variable.fallback) continue;
      for (const auto& choice : choices) longer.emplace_back(choice).push_back(dtype);
      if (!Overload::is_chosen(sig, i)) break;
    }
    choices = std::move(longer);
  }
  return choices;
}

/// ONNX Runtime must know each output's type from the signature, and attributes are read as numbers
/// and text.
bool can_be_registered(const Overload& overload) {
  const Op& op = overload.op;
  const auto is_typed = [&](const Port& port) { return overload.type_of(port) != 0; };
  const auto is_plain = [&](std::string_view name) {
    return detail::attribute_text(op.attribute(name)).has_value();
  };
  return std::ranges::all_of(op.sig().outputs, is_typed) &&
         std::ranges::all_of(op.attribute_names(), is_plain);
}

/// These must outlive every session, so they are never released.
struct Domains {
  explicit Domains(const Api* api) {
    for (const Op& op : library().own.all()) {
      const OnnxName onnx = library().all.table<OnnxName>()[op];
      Domain*& domain = by_name[onnx.domain];
      if (domain == nullptr)
        check(api, create_domain(api, std::string(onnx.domain).c_str(), &domain));
      for (const auto& choice : type_choices(op.sig())) {
        const Overload overload(op, onnx.name.empty() ? op.name() : onnx.name, choice);
        if (can_be_registered(overload))
          check(api, add_to_domain(api, domain, &overloads.emplace_back(overload)));
      }
    }
  }

  std::list<Overload> overloads;
  std::map<std::string_view, Domain*> by_name;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name.
extern "C" Status* RegisterCustomOps(SessionOptions* options, const ApiBase* base) {
  const Api* api = base->get_api(api_version);
  if (api == nullptr) {
    return create_status(base->get_api(1), status_failed,
                         "Tenon's operators need ONNX Runtime 1.17 or later");
  }
  return status_of(api, [&] {
    static const auto* const domains = new Domains(api);
    for (const auto& [name, domain] : domains->by_name)
      check(api, add_domain(api, options, domain));
  });
}

}  // namespace tenon::bindings::ort
