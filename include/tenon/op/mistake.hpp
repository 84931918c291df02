#pragma once

/// The mistakes that the compiler finds in a descriptor or in its use, and the message for each.

#include <cstdint>

namespace tenon::detail {

// It has two bytes because clang would print a one-byte value as a character.
enum class Mistake : std::uint16_t {  // NOLINT(performance-enum-size)
  none,
  /// An argument comes from a call whose mistake has been reported already.
  earlier,

  no_signature,
  name,
  type_syntax,
  port_syntax,
  unknown_type,
  dim_syntax,
  repeated_name,
  port_order,
  marker,
  too_large,

  unlisted_member,
  unnamed_choices,
  unknown_axis_attribute,

  no_output_count,
  traced_write,
  indexed_ports,
  indexed_parameters,
  indexed_results,
  scatter_ports,
  scatter_parameters,
  formula_ports,
  formula_parameters,

  not_a_value,
  too_few_inputs,
  too_many_inputs,
  misplaced_list,
  type_not_allowed,
  types_differ,
  type_unchosen,
  type_not_choosable,
};

/// Stands for `!=`, after which compilers would also print the values that were compared.
constexpr bool is_not(Mistake found, Mistake mistake) { return found != mistake; }

/// Fails to compile, with the message for `M`, unless that is `none`. It returns `auto` so that the
/// compiler instantiates it at once. Call it as near to the user's code as you can, since each
/// template in between adds lines to the error.
template <Mistake M>
constexpr auto explain() {
  using enum Mistake;
  static_assert(is_not(M, no_signature),
                "an operator needs `static constexpr auto sig = signature(...)`");
  static_assert(is_not(M, name), "an operator's name must be an identifier, such as Elu");
  static_assert(is_not(M, type_syntax), "a type variable is written as in `T: {f32, f64}`");
  static_assert(is_not(M, port_syntax), "a port is written as in `x: T` or `x: T[n, 3]`");
  static_assert(is_not(M, unknown_type),
                "the signature uses a type that is neither a dtype nor declared in .types");
  static_assert(is_not(M, dim_syntax),
                "a port's shape is a bracketed list of sizes, as in `x: T[n, 3, 2 * m + 1]`");
  static_assert(is_not(M, repeated_name), "the signature declares one name twice");
  static_assert(is_not(M, port_order),
                "required ports come first, then optional ones, then at most one variadic port; "
                "hidden ones come last");
  static_assert(is_not(M, marker),
                "only an input can be optional, mutable or unread, and only an output can be "
                "hidden or reuse an input");
  static_assert(is_not(M, too_large),
                "a signature has at most 4 type variables, 10 input ports, 4 output ports and 4 "
                "aliases");

  static_assert(is_not(M, unlisted_member),
                "every data member of a descriptor must be listed in its attrs");
  static_assert(is_not(M, unnamed_choices),
                "an enumeration attribute needs .choices, the names of its values");
  static_assert(is_not(M, unknown_axis_attribute),
                "along() must name one of the descriptor's attributes");

  static_assert(is_not(M, no_output_count),
                "an operator with a variadic output needs `int output_count() const`");
  static_assert(is_not(M, traced_write), "only a kernel can write to a mutable input");
  static_assert(is_not(M, indexed_ports),
                "an indexed body has inputs, none optional or variadic, and outputs whose "
                "axes are listed, as in `y: T[n, m]`");
  static_assert(is_not(M, indexed_parameters),
                "element() must be a const template that takes the index, and then one "
                "argument for each input");
  static_assert(is_not(M, indexed_results),
                "element() must return a value for each output, in a std::tuple if there are "
                "several");
  static_assert(is_not(M, scatter_ports),
                "scatter() needs inputs and outputs, none optional or variadic");
  static_assert(is_not(M, scatter_parameters),
                "scatter() must be a const template that takes one argument for each input, and "
                "then one for each output");
  static_assert(is_not(M, formula_ports),
                "a formula has one output, and no optional or variadic input");
  static_assert(is_not(M, formula_parameters),
                "a formula must be a const template that takes one argument for each input");

  static_assert(is_not(M, not_a_value), "an operator's inputs must be values of a graph");
  static_assert(is_not(M, too_few_inputs), "too few inputs for this operator");
  static_assert(is_not(M, too_many_inputs), "too many inputs for this operator");
  static_assert(is_not(M, misplaced_list), "only a variadic port takes a vector of values");
  static_assert(is_not(M, type_not_allowed), "this operator does not take this element type");
  static_assert(is_not(M, types_differ),
                "inputs that share a type variable must have the same element type");
  static_assert(is_not(M, type_unchosen),
                "choose this operator's output type, as in add<float>(...)");
  static_assert(is_not(M, type_not_choosable), "this operator's output type cannot be chosen");
}

}  // namespace tenon::detail
