#pragma once

/// Compiles a kernel-form body once for each combination of types, and picks one at run time.

#include <ranges>

#include <boost/hana/cartesian_product.hpp>
#include <boost/hana/for_each.hpp>
#include <boost/hana/integral_constant.hpp>
#include <boost/hana/tuple.hpp>

#include <tenon/op/registry.hpp>

namespace tenon::detail {

/// Returns the dtypes that one type variable of `D` allows, as a Hana tuple of constants.
template <class D, std::size_t Variable>
constexpr auto allowed_types() {
  constexpr auto count = D::sig.types[Variable].allowed.members().size();
  return []<std::size_t... I>(std::index_sequence<I...>) {
    return boost::hana::tuple_c<DType, D::sig.types[Variable].allowed.members()[I]...>;
  }(std::make_index_sequence<count>{});
}

/// Returns every assignment of dtypes to the type variables of `D`, each as a Hana tuple.
template <class D>
constexpr auto type_combinations() {
  namespace hana = boost::hana;
  if constexpr (D::sig.types.empty()) {
    return hana::make_tuple(hana::make_tuple());
  } else {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return hana::cartesian_product(hana::make_tuple(allowed_types<D, I>()...));
    }(std::make_index_sequence<D::sig.types.size()>{});
  }
}

/// Returns the dtype of a port under one such assignment.
template <class... Constants>
constexpr DType port_type(const Port& port, const boost::hana::tuple<Constants...>& /*types*/) {
  const List<DType, Signature::max_types> assigned{Constants::value...};
  return port.variable >= 0 ? assigned[port.variable] : port.allowed.members()[0];
}

/// Returns the rank of a port, or -1 if the signature does not fix it.
constexpr int declared_rank(const Port& port) {
  const DeclaredShape shape = parse_shape(port.dims);
  return shape.valid && !shape.has_ellipsis ? shape.axes.size() : -1;
}

/// Returns what a body gets for a port: a view, an optional view or a range of views.
template <class Views, class T, int Rank, Port::Arity Arity>
auto port_view(std::span<const RawTensor> tensors, std::size_t index) {
  const auto view = [](const RawTensor& raw) { return Views::template of<T, Rank>(raw); };
  if constexpr (Arity == Port::Arity::variadic) {
    return std::views::transform(tensors.subspan(std::min(index, tensors.size())), view);
  } else if constexpr (Arity == Port::Arity::optional) {
    const bool present = index < tensors.size() && tensors[index].shape != nullptr;
    return present ? std::optional(view(tensors[index])) : std::nullopt;
  } else {
    return view(tensors[index]);
  }
}

/// Finds the assignment of types that matches the tensors, and calls a body with a typed view of
/// each port of `D`. `Views::of` makes the views.
template <class D, class Views>
struct KernelDispatch {
  using Tensors = std::span<const RawTensor>;

  template <class Body>
  static void run(Tensors inputs, Tensors outputs, const Body& body) {
    const Signature& sig = signature_of<D>;
    bool done = false;
    boost::hana::for_each(type_combinations<D>(), [&]<class Types>(const Types& types) {
      if (done || !match(sig.inputs, inputs, types) || !match(sig.outputs, outputs, types)) {
        return;
      }
      call<Types>(body, inputs, outputs, std::make_index_sequence<D::sig.inputs.size()>{},
                  std::make_index_sequence<D::sig.outputs.size()>{});
      done = true;
    });
    require(done, "a kernel needs a type variable for each port that takes several types");
  }

 private:
  template <class Declared, class Types>
  static bool match(const Declared& ports, Tensors tensors, const Types& types) {
    for (int i = 0; i < std::ssize(tensors); ++i) {
      const Port& port = ports[std::min(i, ports.size() - 1)];
      if (tensors[i].shape != nullptr && tensors[i].dtype != port_type(port, types)) return false;
    }
    return true;
  }

  template <class Types, bool Output, std::size_t I>
  static auto view(Tensors tensors) {
    constexpr Port port = Output ? D::sig.output(I) : D::sig.input(I);
    using T = element_t<port_type(port, Types{})>;
    constexpr bool writable = Output || port.access == Port::Access::mutated;
    return port_view<Views, std::conditional_t<writable, T, const T>, declared_rank(port),
                     port.arity>(tensors, I);
  }

  template <class Types, class Body, std::size_t... In, std::size_t... Out>
  static void call(const Body& body, [[maybe_unused]] Tensors inputs,
                   [[maybe_unused]] Tensors outputs, std::index_sequence<In...> /*inputs*/,
                   std::index_sequence<Out...> /*outputs*/) {
    // Naming the views makes them lvalues, which suit `auto`, `auto&` and `const auto&` alike.
    [&](auto&&... views) { body(views...); }(view<Types, false, In>(inputs)...,
                                             view<Types, true, Out>(outputs)...);
  }
};

}  // namespace tenon::detail
