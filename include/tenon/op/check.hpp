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
  int element, compose, compute, input_count, output_count, input_annotations, layouts, infer,
      axis_map, reach, relayout, rules, gradient, in_training;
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

/// The type of an indexed body's `index`: one traced position for each axis of the output.
template <class D>
using IndexOf = std::array<Traced, parse_shape(D::sig.outputs[0].dims).axes.size()>;

template <class D, std::size_t... I>
constexpr bool is_indexable(std::index_sequence<I...> /*inputs*/) {
  return requires(const D op, const IndexOf<D>& index, const TracedTensor& input) {
    { op.element(index, Repeat<const TracedTensor&, I>(input)...) } -> std::convertible_to<Traced>;
  };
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
  constexpr bool fixed = sig.required_inputs() == sig.inputs.size() && sig.outputs.size() == 1 &&
                         !sig.has_variadic_output();
  if (sig.has_variadic_output() && !requires(const D op) { op.output_count(); })
    return no_output_count;
  if ((HasFormula<D> || HasElement<D> || HasComposition<D>) &&
      std::ranges::count(sig.inputs, Port::Access::mutated, &Port::access) > 0) {
    return traced_write;
  }
  if constexpr (HasElement<D>) {
    constexpr DeclaredShape output = parse_shape(sig.outputs[0].dims);
    if constexpr (fixed && !sig.inputs.empty() && output.valid && !output.has_ellipsis) {
      return is_indexable<D>(inputs) ? none : indexed_parameters;
    }
    return indexed_ports;
  } else if constexpr (HasFormula<D>) {
    if constexpr (fixed) return is_traceable<D>(inputs) ? none : formula_parameters;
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
