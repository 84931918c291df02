#pragma once

/// Declares the data members of a descriptor as attributes, so that they can be checked, set by
/// name and saved:
///
///     float alpha = 1;
///     static constexpr auto attrs = fields(field("alpha", &Elu::alpha, {.min = 0}));

#include <limits>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include <boost/hana/basic_tuple.hpp>

#include <tenon/core/tensor.hpp>

namespace tenon {

class Graph;

/// A graph held by an attribute. Its inputs receive the last inputs of the node that holds it.
using Subgraph = std::shared_ptr<const Graph>;

/// Holds the value of any attribute, for code that does not know its descriptor. An enumerator is
/// held as its name.
using AttributeValue =
    std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                 std::vector<double>, Tensor, Subgraph>;

std::string to_string(const AttributeValue& value);

/// Attributes or annotations as text.
using Dictionary = std::map<std::string, std::string>;

struct FieldOptions {
  /// Inclusive bounds on a number, or on each number of a list.
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  /// The names of an enumeration's values 0, 1, 2..., as in `"constant|edge|reflect"`.
  std::string_view choices{};
  std::string_view doc{};
};

namespace detail {

/// The limit comes from `Op`, which marks its deferred attributes in a word of 32 bits.
inline constexpr std::size_t max_attributes = 32;

template <class T>
concept Number = std::is_arithmetic_v<T>;
template <class T>
concept NumberList = !std::is_same_v<T, std::string> && requires(T list) {
  requires Number<std::remove_cvref_t<decltype(*list.begin())>>;
  list.push_back({});
};
template <class T>
concept AttributeType =
    Number<T> || NumberList<T> || std::is_enum_v<T> || std::is_same_v<T, std::string> ||
    std::is_same_v<T, Tensor> || std::is_same_v<T, Subgraph>;

constexpr int choice_count(std::string_view choices) {
  return choices.empty() ? 0
                         : 1 + static_cast<int>(std::count(choices.begin(), choices.end(), '|'));
}
std::string choice_name(std::string_view choices, std::int64_t index);
AttributeValue choice_attribute(std::string_view choices, std::int64_t index);
int choice_index(std::string_view choices, const AttributeValue& name);

/// One entry of a descriptor's `attrs`.
template <class Owner, class T>
struct Field {
  using Type = T;

  std::string_view name;
  T Owner::* member;
  FieldOptions options;

  constexpr bool in_bounds(const Owner& owner) const {
    const auto fits = [&](auto number) {
      const auto value = static_cast<double>(number);
      return value >= options.min && value <= options.max;
    };
    const T& value = owner.*member;
    if constexpr (std::is_enum_v<T>) {
      return static_cast<int>(value) >= 0 &&
             static_cast<int>(value) < choice_count(options.choices);
    } else if constexpr (Number<T>) {
      return !is_bounded() || fits(value);
    } else if constexpr (NumberList<T>) {
      return !is_bounded() || std::all_of(value.begin(), value.end(), fits);
    } else {
      return true;
    }
  }

  constexpr bool is_bounded() const {
    return options.min != FieldOptions{}.min || options.max != FieldOptions{}.max;
  }
};

/// The type in which an `AttributeValue` holds a number of type `T`.
template <class T>
using Widened = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;

/// Converts a descriptor's data member to an `AttributeValue`.
template <class T>
AttributeValue to_attribute(const T& value, const FieldOptions& options) {
  if constexpr (std::is_enum_v<T>) {
    return choice_attribute(options.choices, static_cast<std::int64_t>(value));
  } else if constexpr (Number<T> && !std::is_same_v<T, bool>) {
    return static_cast<Widened<T>>(value);
  } else if constexpr (NumberList<T>) {
    using Item = std::remove_cvref_t<decltype(*value.begin())>;
    return std::vector<Widened<Item>>(value.begin(), value.end());
  } else {
    return value;
  }
}

/// Converts back to a data member. `value` must already hold the right alternative.
template <class T>
T from_attribute(const AttributeValue& value, const FieldOptions& options) {
  if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(choice_index(options.choices, value));
  } else if constexpr (Number<T> && !std::is_same_v<T, bool>) {
    return narrow<T>(std::get<Widened<T>>(value));
  } else if constexpr (NumberList<T>) {
    T list;
    using Item = std::remove_cvref_t<decltype(*list.begin())>;
    for (const auto item : std::get<std::vector<Widened<Item>>>(value)) {
      list.push_back(narrow<Item>(item));
    }
    return list;
  } else {
    return std::get<T>(value);
  }
}

// The usual types are compiled once, not in each user's file.
extern template AttributeValue to_attribute(const bool&, const FieldOptions&);
extern template bool from_attribute(const AttributeValue&, const FieldOptions&);
extern template AttributeValue to_attribute(const std::int64_t&, const FieldOptions&);
extern template std::int64_t from_attribute(const AttributeValue&, const FieldOptions&);
extern template AttributeValue to_attribute(const float&, const FieldOptions&);
extern template float from_attribute(const AttributeValue&, const FieldOptions&);
extern template AttributeValue to_attribute(const double&, const FieldOptions&);
extern template double from_attribute(const AttributeValue&, const FieldOptions&);
extern template AttributeValue to_attribute(const Ints&, const FieldOptions&);
extern template Ints from_attribute(const AttributeValue&, const FieldOptions&);

}  // namespace detail

/// Declares a data member of a descriptor as an attribute. Its initialiser is the default.
template <class Owner, class T>
constexpr auto field(std::string_view name, T Owner::* member, const FieldOptions& options = {}) {
  static_assert(detail::AttributeType<T>,
                "an attribute must be a bool, a number, an enumeration, a list of numbers, a "
                "string, a Tensor or a Subgraph");
  return detail::Field<Owner, T>{name, member, options};
}

/// Lists all of a descriptor's fields, as its `attrs`.
template <class... Fields>
constexpr auto fields(const Fields&... each) {
  static_assert(sizeof...(each) <= detail::max_attributes, "an operator has at most 32 attributes");
  return boost::hana::make_basic_tuple(each...);
}

}  // namespace tenon
