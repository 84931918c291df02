#pragma once

/// Turns a descriptor type into an `OpRecord`: a table of function pointers, one for each hook that
/// the descriptor has. This is where an operator's type is erased.

#include <array>

#include <boost/hana/at.hpp>

#include <tenon/op/check.hpp>

namespace tenon::ops {
struct Gather;
struct Identity;
struct Pad;
struct Slice;
}  // namespace tenon::ops

namespace tenon::detail {

/// Returns a text that names `T`, so that types can be told apart at compile time. The addresses of
/// their tags would not do: g++ cannot compare those when it is sanitising.
template <class T>
constexpr std::string_view type_name() {
  return __PRETTY_FUNCTION__;
}

/// How `type_name` begins for every type in the namespace `tenon::ops`.
inline constexpr std::string_view builtin_prefix =
    type_name<ops::Identity>().substr(0, type_name<ops::Identity>().rfind("Identity"));

/// True for the operators that come with Tenon. The few that are not declared in `tenon::ops`
/// specialise it.
template <class D>
inline constexpr bool is_builtin = type_name<D>().starts_with(builtin_prefix);

template <class... Ds>
struct OperatorList {
  /// It is -1 if `D` is not listed.
  template <class D>
  static constexpr int position = List<bool, sizeof...(Ds)>{std::is_same_v<D, Ds>...}.find(true);
};

/// Passes and compositions bring these operators into most programs, and their gradients take much
/// code. So their records reach those only through a `Backward`, which only training makes.
using CoreOperators = OperatorList<ops::Gather, ops::Pad, ops::Slice>;
std::vector<AnyValue> core_gradient(int position, const void* descriptor, const Backward& node);

/// Defined in `kernel.hpp`, which keeps xtensor away from all other descriptors.
template <class D, class Body = void>
struct KernelAdapter;

template <class D>
const D& self(const void* descriptor) {
  return *static_cast<const D*>(descriptor);
}

template <class D, std::size_t I>
constexpr AttributeInfo attribute_info() {
  constexpr const auto& declared = boost::hana::at_c<I>(D::attrs);
  using T = typename std::remove_cvref_t<decltype(declared)>::Type;
  Ints* (*integers)(void*) = nullptr;
  if constexpr (std::is_same_v<T, Ints>) {
    integers = [](void* op) {
      return &(static_cast<D*>(op)->*boost::hana::at_c<I>(D::attrs).member);
    };
  }
  return {.name = declared.name,
          .options = declared.options,
          .is_subgraph = std::is_same_v<T, Subgraph>,
          .get =
              [](const void* op) {
                const auto& field = boost::hana::at_c<I>(D::attrs);
                return to_attribute(self<D>(op).*field.member, field.options);
              },
          .set =
              [](void* op, const AttributeValue& value) {
                const auto& field = boost::hana::at_c<I>(D::attrs);
                static_cast<D*>(op)->*field.member = from_attribute<T>(value, field.options);
              },
          .in_bounds =
              [](const void* op) { return boost::hana::at_c<I>(D::attrs).in_bounds(self<D>(op)); },
          .integers = integers};
}

template <class D>
inline constexpr auto attribute_table = []<std::size_t... I>(std::index_sequence<I...>) {
  return std::array<AttributeInfo, sizeof...(I)>{attribute_info<D, I>()...};
}(std::make_index_sequence<field_count<D>>{});

template <class D>
Traced call_formula(const void* op, const Traced* inputs) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) -> Traced {
    return self<D>(op)(inputs[I]...);
  }(std::make_index_sequence<D::sig.inputs.size()>{});
}

/// `Value` is a parameter only because it is incomplete here.
template <class D, class Value = AnyValue>
void call_composition(const void* op, const Ports& /*ports*/, const std::vector<Value>& inputs,
                      std::vector<Value>& outputs) {
  const auto argument = [&]<std::size_t I>() {
    if constexpr (D::sig.inputs[I].arity == Port::Arity::variadic) {
      return std::vector<Value>(inputs.begin() + std::min(I, inputs.size()), inputs.end());
    } else {
      return I < inputs.size() ? inputs[I] : Value();
    }
  };
  const auto result = [&]<std::size_t... I>(std::index_sequence<I...>) {
    return self<D>(op).compose(argument.template operator()<I>()...);
  }(std::make_index_sequence<D::sig.inputs.size()>{});

  if constexpr (std::is_convertible_v<decltype(result), Value>) {
    outputs.assign(1, result);
  } else if constexpr (requires { result.begin(); }) {
    outputs.assign(result.begin(), result.end());
  } else {
    std::apply([&](const auto&... each) { outputs = {each...}; }, result);
  }
}

template <class D>
Arrays call_element(const void* op, const Traced* position) {
  IndexOf<D> index;
  std::copy_n(position, index.size(), index.begin());
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    [[maybe_unused]] const std::array inputs{TracedInput(I)...};
    return flattened(self<D>(op).element(std::as_const(index), inputs[I]...));
  }(std::make_index_sequence<D::sig.inputs.size()>{});
}

template <class D>
Arrays call_scatter(const void* op, const Traced* /*position*/) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    self<D>(op).scatter(TracedPortOf<D, I>(I)...);
  }(std::make_index_sequence<D::sig.inputs.size() + D::sig.outputs.size()>{});
  return {};
}

template <class D>
void call_indexed(const void* op, const Ports& ports, const std::vector<AnyValue>& inputs,
                  std::vector<AnyValue>& outputs) {
  if constexpr (HasElement<D>) {
    compose_indexed({signature_of<D>, op, &call_element<D>, index_rank<D>}, ports, inputs, outputs);
  } else {
    compose_indexed({signature_of<D>, op, &call_scatter<D>, -1}, ports, inputs, outputs);
  }
}

template <class D>
constexpr void record_rules(OpRecord& record) {
  if constexpr (HasInputCount<D>) {
    record.input_count = [](const void* op) -> int { return self<D>(op).input_count(); };
  }
  if constexpr (HasInputAnnotations<D>) {
    record.input_annotations = [](const void* op, int i) {
      return self<D>(op).input_annotations(i);
    };
  }
  if constexpr (HasLayouts<D>) {
    record.layouts = [](const void* op, const Ports& ports, std::span<const Layout> previous) {
      return self<D>(op).layouts(ports, previous);
    };
  }
  if constexpr (HasOutputCount<D>) {
    record.output_count = [](const void* op) -> int { return self<D>(op).output_count(); };
  }
  if constexpr (HasInfer<D>) {
    record.infer = [](const void* op, Inference& types) { self<D>(op).infer(types); };
  }
  if constexpr (requires { D::axis_roles; }) record.along = D::axis_roles;
  if constexpr (HasAxisMap<D>) {
    record.axis_map = [](const void* op, const Ports& ports) {
      return self<D>(op).axis_map(ports);
    };
  }
  if constexpr (HasReach<D>) {
    record.reach = [](const void* op, const Ports& ports, int axis) {
      return self<D>(op).reach(ports, axis);
    };
  }
  if constexpr (HasRelayout<D>) {
    record.relayout = [](const void* op, const Ports& ports, const Permutation& offered) {
      return self<D>(op).relayout(ports, offered);
    };
  }
  if constexpr (HasRules<D>) record.rules = &D::rules;
  if constexpr (requires { D::raising_rules(); }) record.raising_rules = &D::raising_rules;
  if constexpr (is_builtin<D> && requires { &D::form; }) record.form = &D::form;
  if constexpr (is_builtin<D> && requires { &D::with_narrow_weights; })
    record.with_narrow_weights = &D::with_narrow_weights;
  if constexpr (is_builtin<D> && requires { &D::for_packed_weights; })
    record.for_packed_weights = &D::for_packed_weights;
  if constexpr (is_builtin<D> && requires { &D::may_overwrite; }) {
    record.may_overwrite = [](const void* op, int i) { return self<D>(op).may_overwrite(i); };
  }
  if constexpr (requires(const D& op) { op.first_output_alone(); }) {
    record.first_output_alone = [](const void* op) { return self<D>(op).first_output_alone(); };
  }
  if constexpr (CoreOperators::position<D> >= 0) {
    record.gradient = [](const void* op, const Backward& node) {
      return core_gradient(CoreOperators::position<D>, op, node);
    };
  } else if constexpr (HasGradient<D>) {
    record.gradient = [](const void* op, const Backward& node) {
      return self<D>(op).gradient(node);
    };
  }
  if constexpr (HasInTraining<D>) {
    record.in_training = [](const void* op, const std::vector<AnyValue>& inputs,
                            const TrainingStep& step) {
      return self<D>(op).in_training(inputs, step);
    };
  }
}

template <class D>
constexpr void record_body(OpRecord& record) {
  if constexpr (HasFormula<D>) record.trace = &call_formula<D>;
  if constexpr (requires(const D op, const Traced* inputs) { op.trace(inputs); }) {
    record.trace = [](const void* op, const Traced* inputs) { return self<D>(op).trace(inputs); };
  }
  if constexpr (HasElement<D> || HasScatter<D>) record.compose = &call_indexed<D>;
  if constexpr (HasComposition<D>) record.compose = &call_composition<D>;
  if constexpr (HasKernel<D>) {
    constexpr bool included = requires { sizeof(KernelAdapter<D>); };
    static_assert(included, "an operator with compute() needs #include <tenon/op/kernel.hpp>");
    if constexpr (included) record.compute = &KernelAdapter<D>::run;
  }
  if constexpr (requires { KernelFunction{&D::compute_raw}; }) {
    record.compute = &D::compute_raw;
  } else if constexpr (requires { &D::compute_raw; }) {
    record.compute = [](const void* op, std::span<const RawTensor> inputs,
                        std::span<const RawTensor> outputs,
                        Workspace& /*workspace*/) { D::compute_raw(op, inputs, outputs); };
  }
  if constexpr (requires(const D op, const Ports& ports) { op.scratch(ports); }) {
    record.scratch = [](const void* op, const Ports& ports) { return self<D>(op).scratch(ports); };
  }
  if constexpr (requires(const D op, Lowering& lowering) { op.lower(lowering); }) {
    record.lower = [](const void* op, Lowering& lowering) { self<D>(op).lower(lowering); };
  }
}

template <class D>
constexpr OpRecord make_record() {
  OpRecord record;
  explain<descriptor_mistake<D>()>();
  if constexpr (descriptor_mistake<D>() == Mistake::none) {
    record.sig = &signature_of<D>;
    record.tag = &type_tag<D>;
    record.is_builtin = is_builtin<D>;
    record.attributes = attribute_table<D>;
    record.create = [](const void* op) -> std::shared_ptr<void> {
      return op != nullptr ? make_recycled<D>(self<D>(op)) : make_recycled<D>();
    };
    record_rules<D>(record);
    record_body<D>(record);
  }
  return record;
}

template <class D>
inline constexpr OpRecord record_table = make_record<D>();

template <class D>
constexpr const OpRecord& record_of() {
  return record_table<D>;
}

}  // namespace tenon::detail
