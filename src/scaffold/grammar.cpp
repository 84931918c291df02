#include "scaffold/grammar.hpp"

#include <charconv>
#include <cmath>

#include <tenon/op/parse_signature.hpp>

#include "op/attributes.hpp"
#include "scaffold/cpp_text.hpp"

namespace tenon::scaffold {
namespace {

using detail::in_quotes;
using Kind = AttributeSpec::Kind;

/// Returns the dtypes that one of TensorFlow's names stands for, or none if it is unknown.
DTypeSet types_named(std::string_view word) {
  static const std::map<std::string_view, std::string_view> names{
      {"bool", "bool"},          {"int8", "i8"},       {"int16", "i16"},
      {"int32", "i32"},          {"int64", "i64"},     {"uint8", "u8"},
      {"uint16", "u16"},         {"uint32", "u32"},    {"uint64", "u64"},
      {"half", "f16"},           {"float16", "f16"},   {"bfloat16", "bf16"},
      {"float", "f32"},          {"float32", "f32"},   {"double", "f64"},
      {"float64", "f64"},        {"complex64", "c64"}, {"complex128", "c128"},
      {"numbertype", "numbers"}, {"type", "any"},      {"realnumbertype", "reals"}};
  const auto found = names.find(word);
  return found == names.end() ? DTypeSet() : detail::parse_dtypes(found->second);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  PortSpec port(const Spec& spec) {
    PortSpec port{label()};
    port.is_mutable = in_.take("Ref(") || in_.take("Ref (");
    std::string_view type = word("a type");
    if (in_.take("*")) {
      require(spec.integer_attribute(type) != nullptr, "there is no int attribute ", type,
              " to count ", port.name);
      port.count = std::exchange(type, word("a type"));
    }
    if (port.is_mutable) expect(")");
    finish();
    const bool is_variable = std::ranges::count(spec.types, type, &TypeSpec::name) > 0;
    const std::optional<DType> dtype = types_named(type).only();
    require(is_variable || dtype, type,
            " is neither one of the type_attrs nor a dtype that Tenon has");
    port.type = is_variable || !dtype ? std::string(type) : to_string(*dtype);
    return port;
  }

  std::variant<TypeSpec, AttributeSpec> attribute() {
    AttributeSpec attribute{label()};
    if (in_.take("{")) {
      if (!is_at_quote()) return type_attribute(attribute.name, type_set());
      attribute.kind = Kind::choice;
      attribute.choices = choices();
    } else if (const std::string_view name = word("a kind of attribute"); name == "list") {
      expect("(");
      attribute.kind = list_kind(in_.word());
      expect(")");
    } else if (const DTypeSet types = types_named(name); !types.empty() && !types.only()) {
      return type_attribute(attribute.name, types);
    } else {
      attribute.kind = kind(name);
    }
    if (in_.take(">=")) {
      require(attribute.kind == Kind::integer || attribute.is_list(),
              "only an int or a list can have a minimum");
      attribute.min = number<std::int64_t>("an integer");
    }
    attribute.initial = in_.take("=") ? given_value(attribute) : least_value(attribute);
    finish();
    return attribute;
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    fail("expected ", what, ", but found ", in_.done() ? "the end" : in_quotes(in_.rest()));
  }
  void expect(std::string_view token) {
    if (!in_.take(token)) expected(in_quotes(token));
  }
  void finish() const { require(in_.done(), "unexpected ", in_quotes(in_.rest()), " at the end"); }

  std::string_view word(std::string_view what) {
    const std::string_view found = in_.word();
    if (found.empty()) expected(what);
    return found;
  }

  std::string label() {
    const std::size_t colon = in_.rest().find(':');
    require(colon != std::string_view::npos, "expected a name, a colon and a type");
    std::string name(in_.rest().substr(0, colon));
    in_.take(name + ":");
    name.erase(name.find_last_not_of(' ') + 1);
    check_identifier(name);
    return name;
  }

  template <class T>
  T number(std::string_view what) {
    in_.take("+");
    const std::string_view rest = in_.rest();
    T value{};
    const auto [end, error] =
        std::from_chars(std::to_address(rest.begin()), std::to_address(rest.end()), value);
    if (error != std::errc()) expected(what);
    in_.take({std::to_address(rest.begin()), end});
    return value;
  }

  double real() {
    const auto value = number<double>("a number");
    require(!std::isfinite(value) || std::abs(value) <= std::numeric_limits<float>::max(), value,
            " is too large for a float");
    return value;
  }

  bool boolean() {
    if (in_.take("true") || in_.take("True")) return true;
    if (!in_.take("false") && !in_.take("False")) expected("true or false");
    return false;
  }

  bool is_at_quote() const { return in_.rest().starts_with('\'') || in_.rest().starts_with('"'); }

  std::string quoted() {
    if (!is_at_quote()) expected("text in quotes");
    const std::string_view rest = in_.rest();
    std::string text;
    std::size_t i = 1;
    for (; i < rest.size() && rest[i] != rest[0]; ++i) {
      const bool is_escaped = rest[i] == '\\' && i + 1 < rest.size();
      const char c = rest[is_escaped ? ++i : i];
      const std::size_t known = std::string_view("nt\\'\"").find(c);
      require(!is_escaped || known != std::string_view::npos, "unknown escape in ",
              in_quotes(rest));
      text += is_escaped ? "\n\t\\'\""[known] : c;
    }
    require(i < rest.size(), "a quote is not closed");
    in_.take(rest.substr(0, i + 1));
    return text;
  }

  /// Parses items up to `closing`, with commas between them and perhaps after the last.
  template <class Item>
  auto items(std::string_view closing, Item item) {
    std::vector<decltype(item())> all;
    while (!in_.take(closing)) {
      all.push_back(item());
      if (!in_.take(",") && !in_.rest().starts_with(closing))
        expected("a comma or " + in_quotes(closing));
    }
    return all;
  }

  template <class Item>
  auto list(Item item) {
    expect("[");
    return items("]", item);
  }

  DTypeSet type_set() {
    DTypeSet all;
    for (const std::string_view name : items("}", [&] { return word("a dtype"); })) {
      require(!types_named(name).empty(), name, " is not a dtype that Tenon has");
      all.add(types_named(name));
    }
    require(!all.empty(), "the braces are empty");
    return all;
  }

  TypeSpec type_attribute(const std::string& name, DTypeSet allowed) {
    TypeSpec type{name, allowed, {}};
    if (in_.take("=")) {
      const std::string_view given = word("a dtype such as DT_FLOAT");
      std::string lower(given.substr(given.starts_with("DT_") ? 3 : 0));
      std::ranges::transform(lower, lower.begin(), [](char c) { return std::tolower(c); });
      type.fallback = types_named(lower).only();
      require(type.fallback && allowed.contains(*type.fallback), "the default ", given,
              " is not among the types of ", name);
    }
    finish();
    return type;
  }

  std::vector<std::string> choices() {
    const std::vector<std::string> all = items("}", [&] { return quoted(); });
    for (const std::string& choice : all) {
      require(!choice.empty() && choice.find('|') == std::string::npos,
              "a choice cannot be empty or hold a |");
      require(std::ranges::count(all, choice) == 1, in_quotes(choice), " is listed twice");
    }
    return all;
  }

  static Kind kind(std::string_view name) {
    static const std::map<std::string_view, Kind> kinds{
        {"int", Kind::integer}, {"int32", Kind::integer}, {"int64", Kind::integer},
        {"float", Kind::real},  {"float32", Kind::real},  {"bool", Kind::boolean},
        {"string", Kind::text}, {"shape", Kind::shape},   {"tensor", Kind::tensor}};
    require(
        kinds.contains(name), "an attribute cannot be of kind ", name,
        "; there are int, float, bool, string, shape, tensor, type, choices in braces, and lists");
    return kinds.at(name);
  }

  static Kind list_kind(std::string_view name) {
    if (name == "int" || name == "int32" || name == "int64") return Kind::integers;
    if (name == "float" || name == "float32") return Kind::reals;
    require(name == "bool", "a list can only hold int, float or bool");
    return Kind::booleans;
  }

  /// Parses `[2, 3]`, or `{ dim { size: 2 } dim { size: 3 } }`.
  std::vector<std::int64_t> shape() {
    const auto size = [&] { return number<std::int64_t>("a size"); };
    if (!in_.take("{")) return list(size);
    std::vector<std::int64_t> sizes;
    while (!in_.take("}")) {
      for (const char* token : {"dim", "{", "size", ":"}) expect(token);
      sizes.push_back(size());
      expect("}");
    }
    return sizes;
  }

  AttributeValue given_value(const AttributeSpec& attribute) {
    const auto integer = [&] { return number<std::int64_t>("an integer"); };
    const auto at_least = [&](std::int64_t amount, std::string_view what) {
      const std::int64_t min = attribute.min.value_or(amount);
      require(amount >= min, what, amount, ", which is below the minimum of ", min);
    };
    const auto long_enough = [&](auto values) {
      at_least(std::ssize(values), "the default has length ");
      return values;
    };
    switch (attribute.kind) {
      case Kind::integer: {
        const std::int64_t value = integer();
        at_least(value, "the default is ");
        return value;
      }
      case Kind::choice: {
        const std::string choice = quoted();
        require(std::ranges::count(attribute.choices, choice) == 1, "the default ",
                in_quotes(choice), " is not among the choices");
        return choice;
      }
      case Kind::shape: {
        const Ints sizes = Ints::from(shape());
        require(std::ranges::all_of(sizes, [](auto n) { return n >= -1; }), "a size is negative");
        return std::vector(sizes.begin(), sizes.end());
      }
      case Kind::real: return real();
      case Kind::boolean: return boolean();
      case Kind::text: return quoted();
      case Kind::integers: return long_enough(list(integer));
      case Kind::reals: return long_enough(list([&] { return real(); }));
      case Kind::booleans: return long_enough(list([&] { return std::int64_t{boolean()}; }));
      case Kind::tensor: break;
    }
    fail("a tensor cannot have a default here; give it one in the header");
  }

  static AttributeValue least_value(const AttributeSpec& attribute) {
    const std::int64_t least = std::max<std::int64_t>(attribute.min.value_or(0), 0);
    require(!attribute.is_list() || least <= 1000, "a list of at least ", least,
            " needs a default");
    switch (attribute.kind) {
      case Kind::integer: return least;
      case Kind::real: return 0.0;
      case Kind::boolean: return false;
      case Kind::text: return std::string();
      case Kind::choice: return attribute.choices[0];
      case Kind::tensor: return Tensor();
      case Kind::reals: return std::vector<double>(least);
      default: return std::vector<std::int64_t>(least);
    }
  }

  detail::Scanner in_;
};

}  // namespace

PortSpec parse_port(std::string_view text, const Spec& spec) {
  return detail::within([&] { return in_quotes(text); }, [&] { return Parser(text).port(spec); });
}

std::variant<TypeSpec, AttributeSpec> parse_attribute(std::string_view text) {
  return detail::within([&] { return in_quotes(text); }, [&] { return Parser(text).attribute(); });
}

}  // namespace tenon::scaffold
