#pragma once

/// The compile-time parser behind `signature(...)`. It never fails itself: it records the first
/// mistake in its result, to be reported where the operator is first used.

#include <tenon/op/signature.hpp>

namespace tenon {
namespace detail {

/// Reads tokens from the front of a text, skipping the blanks between them.
class Scanner {
 public:
  constexpr explicit Scanner(std::string_view text) : rest_(text) { skip(0); }

  constexpr std::string_view rest() const { return rest_; }
  constexpr bool done() const { return rest_.empty(); }

  /// Consumes `token` if it comes next, and returns whether it did.
  constexpr bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    skip(token.size());
    return true;
  }
  /// Consumes and returns an identifier. The result is empty if none comes next.
  constexpr std::string_view word() {
    if (done() || is_digit(rest_[0])) return {};
    std::size_t length = 0;
    while (length < rest_.size() && is_word(rest_[length])) ++length;
    const std::string_view found = rest_.substr(0, length);
    skip(length);
    return found;
  }
  /// Consumes and returns a number of up to nine digits, or -1 if none comes next.
  constexpr std::int64_t number() {
    std::size_t length = 0;
    std::int64_t value = 0;
    for (; length < 9 && length < rest_.size() && is_digit(rest_[length]); ++length) {
      value = value * 10 + (rest_[length] - '0');
    }
    skip(length);
    return length > 0 ? value : -1;
  }

 private:
  static constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static constexpr bool is_word(char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  }
  constexpr void skip(std::size_t length) {
    while (length < rest_.size() && rest_[length] == ' ') ++length;
    rest_.remove_prefix(length);
  }

  std::string_view rest_;
};

/// A port's declared shape, such as `[..., n + 2, 3]`.
struct DeclaredShape {
  /// Its size is `scale * name + offset`, or just the offset if it has no name.
  struct Axis {
    std::string_view name;
    std::int64_t scale = 1;
    std::int64_t offset = 0;
  };

  /// True if the shape starts with `...`, which stands for any leading axes. They must be the same
  /// in every port that has them.
  bool has_ellipsis = false;
  List<Axis, max_rank> axes;
  bool valid = false;
};

constexpr std::optional<DeclaredShape::Axis> parse_axis(Scanner& in) {
  const std::int64_t number = in.number();
  if (number >= 0 && !in.take("*")) return DeclaredShape::Axis{{}, 1, number};
  DeclaredShape::Axis axis{in.word(), number < 0 ? 1 : number};
  if (axis.name.empty() || axis.scale == 0) return std::nullopt;
  const bool subtracts = in.take("-");
  if (!subtracts && !in.take("+")) return axis;
  const std::int64_t distance = in.number();
  if (distance < 0) return std::nullopt;
  axis.offset = subtracts ? -distance : distance;
  return axis;
}

constexpr DeclaredShape parse_shape(std::string_view text) {
  DeclaredShape shape;
  Scanner in(text);
  if (!in.take("[")) return shape;
  shape.has_ellipsis = in.take("...");
  while (!in.take("]")) {
    if ((shape.has_ellipsis || !shape.axes.empty()) && !in.take(",")) return shape;
    const std::optional<DeclaredShape::Axis> axis = parse_axis(in);
    if (!axis || shape.axes.size() == max_rank) return shape;
    shape.axes.push_back(*axis);
  }
  shape.valid = in.done();
  return shape;
}

/// Returns the dtypes that a word such as `f32` or `floats` stands for, or none if it is unknown.
constexpr DTypeSet parse_dtypes(std::string_view word) {
  if (word == "any") return {DType::boolean, DType::u2};
  if (word == "compact") return {DType::f8e4m3, DType::u2};
  if (word == "numbers") return {DType::i8, DType::c128};
  if (word == "reals") return {DType::i8, DType::f64};
  if (word == "integers") return {DType::i8, DType::u64};
  if (word == "floats") return {DType::f16, DType::f64};
  if (word == "complex") return {DType::c64, DType::c128};
  const auto dtype = find_dtype(word);
  return dtype ? DTypeSet(*dtype, *dtype) : DTypeSet();
}

constexpr Mistake parse_type(std::string_view text, TypeVariable& variable) {
  Scanner in(text);
  variable.name = in.word();
  if (variable.name.empty() || !in.take(":")) return Mistake::type_syntax;
  const bool braced = in.take("{");
  do {
    const std::string_view word = in.word();
    if (word.empty()) return Mistake::type_syntax;
    if (parse_dtypes(word).empty()) return Mistake::unknown_type;
    variable.allowed.add(parse_dtypes(word));
  } while (braced && in.take(","));
  if (braced && !in.take("}")) return Mistake::type_syntax;
  if (in.take("=")) {
    variable.fallback = find_dtype(in.word());
    if (!variable.fallback || !variable.allowed.contains(*variable.fallback)) {
      return Mistake::type_syntax;
    }
  }
  return in.done() ? Mistake::none : Mistake::type_syntax;
}

constexpr Mistake parse_port(std::string_view text, const ParsedSignature& sig, Port& port) {
  const std::size_t comment = std::min(text.find("//"), text.size());
  if (comment < text.size()) port.doc = Scanner(text.substr(comment + 2)).rest();
  Scanner in(text.substr(0, comment));
  port.hidden = in.take("hidden ");
  port.is_statistic = in.take("statistic ");
  if (in.take("mutable ")) port.access = Port::Access::mutated;
  if (in.take("unread ")) port.access = Port::Access::unread;
  port.name = in.word();
  if (in.take("?")) port.arity = Port::Arity::optional;
  if (in.take("...")) port.arity = Port::Arity::variadic;
  if (port.name.empty() || !in.take(":")) return Mistake::port_syntax;

  const std::string_view type = in.word();
  if (type.empty()) return Mistake::port_syntax;
  port.allowed = parse_dtypes(type);
  for (int i = 0; i < sig.types.size(); ++i) {
    if (sig.types[i].name != type) continue;
    port.variable = static_cast<std::int16_t>(i);
    port.allowed = sig.types[i].allowed;
  }
  if (port.allowed.empty()) return Mistake::unknown_type;

  if (in.rest().starts_with('[')) {
    port.dims = in.rest().substr(0, in.rest().find(']') + 1);
    if (!parse_shape(port.dims).valid) return Mistake::dim_syntax;
    in.take(port.dims);
  }
  if (in.take("reuses ")) {
    const auto* input = std::ranges::find(sig.inputs, in.word(), &Port::name);
    if (input == sig.inputs.end()) return Mistake::marker;
    port.reuses = static_cast<std::int16_t>(input - sig.inputs.begin());
  }
  return in.done() ? Mistake::none : Mistake::dim_syntax;
}

/// Parses each text into a new item of `items`, whose names must differ.
template <class Item, int Capacity, class Parse>
constexpr Mistake parse_each(std::initializer_list<std::string_view> texts,
                             List<Item, Capacity>& items, Parse parse) {
  if (texts.size() > Capacity) return Mistake::too_large;
  for (const std::string_view text : texts) {
    Item item;
    if (const Mistake mistake = parse(text, item); mistake != Mistake::none) return mistake;
    for (const Item& earlier : items) {
      if (earlier.name == item.name) return Mistake::repeated_name;
    }
    items.push_back(item);
  }
  return Mistake::none;
}

/// True if required ports come first, then optional ones, then a variadic one, with hidden ones
/// last.
template <class Ports>
constexpr bool in_arity_order(const Ports& ports) {
  for (int i = 1; i < ports.size(); ++i) {
    const Port::Arity earlier = ports[i - 1].arity;
    if (earlier == Port::Arity::variadic || earlier > ports[i].arity) return false;
    if (ports[i - 1].hidden && !ports[i].hidden) return false;
  }
  return true;
}

constexpr Mistake parse_signature(const SignatureText& text, ParsedSignature& sig) {
  using enum Mistake;
  if (text.name.empty() || Scanner(text.name).word() != text.name) return name;
  const auto port = [&](std::string_view line, Port& out) { return parse_port(line, sig, out); };
  Mistake mistake = parse_each(text.types, sig.types, parse_type);
  if (mistake == none) mistake = parse_each(text.inputs, sig.inputs, port);
  if (mistake == none) mistake = parse_each(text.outputs, sig.outputs, port);
  if (mistake != none) return mistake;
  for (const Port& input : sig.inputs) {
    if (input.hidden || input.reuses >= 0) return marker;
  }
  for (const Port& output : sig.outputs) {
    const bool is_plain = output.arity == Port::Arity::one ||
                          (output.arity == Port::Arity::variadic && !output.hidden);
    if (output.access != Port::Access::read || output.is_statistic || !is_plain) return marker;
  }
  if (std::ssize(text.aliases) > sig.aliases.capacity()) return too_large;
  sig.aliases = text.aliases;
  return in_arity_order(sig.inputs) && in_arity_order(sig.outputs) ? none : port_order;
}

}  // namespace detail

/// Parses a descriptor's signature. `signature.hpp` has an example.
consteval ParsedSignature signature(const SignatureText& text) {
  ParsedSignature sig;
  sig.name = text.name;
  sig.doc = text.doc;
  sig.traits = text.traits;
  sig.support_level = text.support_level;
  sig.mistake = detail::parse_signature(text, sig);
  return sig;
}

}  // namespace tenon
