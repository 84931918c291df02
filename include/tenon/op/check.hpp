#pragma once

/// Finds out at compile time which hooks a descriptor has, and whether it is well formed. The
/// checks only compute a `Mistake`, which `mistake.hpp` turns into an error message.

#include <utility>

#include <boost/hana/unpack.hpp>

#include <tenon/op/indexed.hpp>
#include <tenon/op/math.hpp>
#include <tenon/op/op.hpp>
#include <tenon/op/parse_signature.hpp>

namespace tenon::detail {

/// Calls `f` with all the fields of `D`.
template <class D, class F>
constexpr decltype(auto) with_fields(const F& f) {
  if constexpr (requires { D::attrs; }) {
    return boost::hana::unpack(D::attrs, f);
  } else {
    return f();
  }
}

template <class D>
inline constexpr std::size_t field_count =
    with_fields<D>([](const auto&... each) { return sizeof...(each); });

template <class D>
constexpr bool attributes_in_bounds(const D& descriptor) {
  return with_fields<D>([&](const auto&... each) { return (each.in_bounds(descriptor) && ...); });
}

// A hook may be a template or overloaded, and then its address cannot be taken. So hooks are
// detected by ambiguity: in a class that derives from both `D` and `HookNames`, a name is ambiguous
// exactly if `D` has a member of that name.
struct HookNames {
  void operator()();
  int element, scatter, compose, compute, input_count, output_count, input_annotations, layouts,
      infer, axis_map, reach, relayout, rules, gradient, in_training;
};
template <class D>
struct BesideHookNames : D, HookNames {};

// The second condition excludes an attribute that happens to have the name of a hook.
#define TENON_HOOK(Concept, name)                               \
  template <class D>                                            \
  concept Concept = !requires { &BesideHookNames<D>::name; } && \
                    !requires { requires std::is_member_object_pointer_v<decltype(&D::name)>; }

TENON_HOOK(HasFormula, operator());
TENON_HOOK(HasElement, element);
TENON_HOOK(MentionsScatter, scatter);
TENON_HOOK(HasComposition, compose);
TENON_HOOK(HasKernel, compute);
TENON_HOOK(HasInputCount, input_count);
TENON_HOOK(HasOutputCount, output_count);
TENON_HOOK(HasInputAnnotations, input_annotations);
TENON_HOOK(HasLayouts, layouts);
TENON_HOOK(HasInfer, infer);
TENON_HOOK(HasAxisMap, axis_map);
TENON_HOOK(HasReach, reach);
TENON_HOOK(HasRelayout, relayout);
TENON_HOOK(HasRules, rules);
TENON_HOOK(HasGradient, gradient);
TENON_HOOK(HasInTraining, in_training);

#undef TENON_HOOK

/// Beside another body, `scatter` is only the name of a helper.
template <class D>
concept HasScatter =
    MentionsScatter<D> && !HasFormula<D> && !HasElement<D> && !HasComposition<D> && !HasKernel<D>;

/// Gives `T` for any index, so that `Repeat<T, I>...` is a pack of as many `T`. It must mention the
/// index, or nvcc drops that and leaves no pack to expand.
template <class T, std::size_t I>
using Repeat = std::conditional_t<I == 0, T, T>;

/// Converts to any type, and so can initialise any member of an aggregate.
struct AnyMember {
  template <class T>
  operator T() const;
};

/// True if the aggregate `D` has at least as many data members as there are indices.
template <class D, std::size_t... I>
constexpr bool has_members(std::index_sequence<I...> /*count*/) {
  return requires { D{Repeat<AnyMember, I>{}...}; };
}

template <class D, std::size_t... I>
constexpr bool is_traceable(std::index_sequence<I...> /*inputs*/) {
  return std::is_invocable_r_v<Traced, const D&, Repeat<const Traced&, I>...>;
}

/// How many axes all the outputs list, or -1 if one declares no shape.
template <class D>
inline constexpr int index_rank = [] {
  int rank = max_rank;
  for (const Port& output : D::sig.outputs) {
    const DeclaredShape shape = parse_shape(output.dims);
    rank = std::min(rank, shape.valid ? shape.axes.size() : -1);
  }
  return rank;
}();

template <class D>
using IndexOf = std::array<Traced, index_rank<D>>;

template <class Self, class Index, std::size_t... I>
constexpr bool takes_inputs(std::index_sequence<I...> /*inputs*/) {
  return requires(Self& op, const Index& index, const TracedInput& input) {
    op.element(index, Repeat<const TracedInput&, I>(input)...);
  };
}

/// Tells wrong parameters from an error inside `element`, which the compiler has reported already.
/// The rival suits a mutable object better and the index worse. So a call is ambiguous exactly if
/// the parameters are right, and the body is not looked at.
template <class D>
struct WithRivalElement : D {
  struct AnyIndex {
    AnyIndex(const IndexOf<D>& index);
  };
  using D::element;
  template <class... Inputs>
  void element(AnyIndex index, const Inputs&... inputs);
};

template <class D, std::size_t... I>
constexpr Mistake element_mistake(std::index_sequence<I...> inputs) {
  if constexpr (takes_inputs<const D, IndexOf<D>>(inputs)) {
    using Results = decltype(std::declval<const D&>().element(
        std::declval<const IndexOf<D>&>(), std::declval<Repeat<const TracedInput&, I>>()...));
    if constexpr (std::is_void_v<Results>)
      return Mistake::indexed_results;
    else
      return Structure<std::remove_cvref_t<Results>>::size == D::sig.outputs.size()
                 ? Mistake::none
                 : Mistake::indexed_results;
  } else {
    return takes_inputs<WithRivalElement<D>, IndexOf<D>>(inputs) ? Mistake::indexed_parameters
                                                                 : Mistake::none;
  }
}

/// The type of an indexed body's argument for a port. Outputs are numbered after the inputs.
template <class D, std::size_t I>
using TracedPortOf = std::conditional_t<(I < D::sig.inputs.size()), TracedInput, TracedOutput>;

template <class D, std::size_t... I>
constexpr bool takes_ports(std::index_sequence<I...> /*ports*/) {
  return requires(const D op) { op.scatter(TracedPortOf<D, I>()...); };
}

template <class D>
constexpr Mistake attribute_mistake() {
  // A member that is not listed would be invisible, so nodes that differ in it would be merged.
  if (has_members<D>(std::make_index_sequence<field_count<D> + 1>{}))
    return Mistake::unlisted_member;
  const bool enums_named = with_fields<D>([]<class... Fields>(const Fields&... each) {
    return ((!std::is_enum_v<typename Fields::Type> || !each.options.choices.empty()) && ...);
  });
  if (!enums_named) return Mistake::unnamed_choices;
  if constexpr (requires { D::axis_roles; }) {
    const bool is_named = with_fields<D>(
        [](const auto&... each) { return ((each.name == D::axis_roles.attribute) || ...); });
    if (!is_named) return Mistake::unknown_axis_attribute;
  }
  return Mistake::none;
}

template <class D>
constexpr Mistake body_mistake() {
  using enum Mistake;
  constexpr const ParsedSignature& sig = D::sig;
  constexpr std::make_index_sequence<sig.inputs.size()> inputs;
  constexpr bool fixed = sig.required_inputs() == sig.inputs.size() && !sig.outputs.empty() &&
                         !sig.has_variadic_output();
  if (sig.has_variadic_output() && !requires(const D op) { op.output_count(); })
    return no_output_count;
  if ((HasFormula<D> || HasElement<D> || HasScatter<D> || HasComposition<D>) &&
      std::ranges::count(sig.inputs, Port::Access::mutated, &Port::access) > 0) {
    return traced_write;
  }
  if constexpr (HasElement<D>) {
    if constexpr (fixed && !sig.inputs.empty() && index_rank<D> >= 0)
      return element_mistake<D>(inputs);
    return indexed_ports;
  } else if constexpr (HasScatter<D>) {
    constexpr std::make_index_sequence<sig.inputs.size() + sig.outputs.size()> ports;
    if constexpr (fixed && !sig.inputs.empty())
      return takes_ports<D>(ports) ? none : scatter_parameters;
    return scatter_ports;
  } else if constexpr (HasFormula<D>) {
    if constexpr (fixed && sig.outputs.size() == 1)
      return is_traceable<D>(inputs) ? none : formula_parameters;
    return formula_ports;
  }
  return none;
}

/// Returns only the first mistake in `D`, so that the user gets a single error.
template <class D>
constexpr Mistake descriptor_mistake() {
  if constexpr (!Descriptor<D>) {
    return Mistake::no_signature;
  } else if constexpr (D::sig.mistake != Mistake::none) {
    return D::sig.mistake;
  } else if constexpr (attribute_mistake<D>() != Mistake::none) {
    return attribute_mistake<D>();
  } else {
    return body_mistake<D>();
  }
}

}  // namespace tenon::detail
