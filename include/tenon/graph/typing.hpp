#pragma once

/// The compile-time half of `Graph::add`: it checks the arguments and types the results.

#include <tuple>

#include <tenon/graph/value.hpp>
#include <tenon/op/binding.hpp>

namespace tenon::detail {

/// The result of a call that has a mistake. It converts to any value, so that no more errors follow
/// from the first.
struct InvalidValue : AnyValue {
  template <class T>
  operator Value<T>() const {
    return {};
  }
};

/// What the compiler knows of one argument.
struct Argument {
  bool is_value = false;
  bool is_list = false;
  std::optional<DType> dtype{};
};

template <class A>
inline constexpr Argument argument{};
template <>
inline constexpr Argument argument<AnyValue>{.is_value = true};
template <class T>
inline constexpr Argument argument<Value<T>>{.is_value = true, .dtype = dtype_of<T>};
template <class V>
inline constexpr Argument argument<std::vector<V>>{argument<V>.is_value, true, argument<V>.dtype};

/// The dtypes that a caller chooses, as in `add<double>(Cast{}, x)`.
template <class... Types>
inline constexpr List<DType, Signature::max_types> chosen{dtype_of<Types>...};

/// A call of `Graph::add`, for the descriptor `D` and arguments of the types `Args`.
template <class D, auto Chosen, class... Args>
struct TypedCall {
  static constexpr std::array<Argument, sizeof...(Args)> arguments{argument<Args>...};
  static constexpr int count = sizeof...(Args);

  static constexpr TypeBinding binding() {
    TypeBinding result(D::sig, Chosen);
    for (int i = 0; i < count; ++i) result.bind(D::sig.input(i), arguments[i].dtype);
    return result;
  }

  static constexpr bool lists_are_variadic() {
    for (int i = 0; i < count; ++i) {
      if (arguments[i].is_list && D::sig.input(i).arity != Port::Arity::variadic) return false;
    }
    return true;
  }

  static constexpr Mistake argument_mistake() {
    using enum Mistake;
    if ((std::is_same_v<Args, InvalidValue> || ...)) return earlier;
    if (!(argument<Args>.is_value && ...)) return not_a_value;
    if (count < D::sig.required_inputs()) return too_few_inputs;
    if (!D::sig.accepts_input_count(count)) return too_many_inputs;
    if (!lists_are_variadic()) return misplaced_list;
    switch (binding().fault()) {
      case TypeBinding::Fault::not_allowed: return type_not_allowed;
      case TypeBinding::Fault::inconsistent: return types_differ;
      case TypeBinding::Fault::unchosen: return type_unchosen;
      case TypeBinding::Fault::surplus_choice: return type_not_choosable;
      case TypeBinding::Fault::none: break;
    }
    return none;
  }

  static constexpr Mistake mistake() {
    if constexpr (descriptor_mistake<D>() == Mistake::none) return argument_mistake();
    return descriptor_mistake<D>();
  }

  /// Returns an output as a `Value<T>` if the compiler knows its dtype, and otherwise as it is.
  template <int Output>
  static auto typed(AnyValue value) {
    constexpr std::optional<DType> dtype = binding().type(D::sig.output(Output));
    if constexpr (dtype.has_value()) {
      return value.as<element_t<*dtype>>();
    } else {
      return value;
    }
  }

  template <int Output>
  static auto port(const std::vector<AnyValue>& values) {
    if constexpr (D::sig.output(Output).arity == Port::Arity::variadic) {
      std::vector<decltype(typed<Output>({}))> rest(values.size() - Output);
      std::transform(values.begin() + Output, values.end(), rest.begin(), typed<Output>);
      return rest;
    } else {
      return typed<Output>(values[Output]);
    }
  }

  static auto results(NodeId node, const std::vector<AnyValue>& values) {
    constexpr int ports = D::sig.outputs.size() - D::sig.hidden_outputs();
    if constexpr (ports == 0) {
      return node;
    } else if constexpr (ports == 1) {
      return port<0>(values);
    } else {
      return [&]<int... I>(std::integer_sequence<int, I...>) {
        return std::tuple(port<I>(values)...);
      }(std::make_integer_sequence<int, ports>{});
    }
  }
};

/// Appends an argument, which is a value or a vector of values, to a node's inputs.
inline void collect(std::vector<AnyValue>& all, AnyValue one) { all.push_back(one); }
template <class V>
void collect(std::vector<AnyValue>& all, const std::vector<V>& several) {
  all.insert(all.end(), several.begin(), several.end());
}

/// Out of line, so that all operators with such arguments share it.
template <class... Args>
[[gnu::noinline]] std::vector<AnyValue> collected(const Args&... args) {
  std::vector<AnyValue> all;
  (collect(all, args), ...);
  return all;
}

}  // namespace tenon::detail
