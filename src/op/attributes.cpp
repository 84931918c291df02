#include "op/attributes.hpp"

#include <algorithm>

#include <boost/container_hash/hash.hpp>

#include "core/printable.hpp"

namespace tenon {
namespace {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;

std::vector<std::string_view> split_choices(std::string_view choices) {
  std::vector<std::string_view> names;
  for (std::size_t start = 0; start < choices.size(); start += names.back().size() + 1) {
    names.push_back(choices.substr(start, choices.find('|', start) - start));
  }
  return names;
}

template <class T>
T element_as(const Tensor& tensor, std::int64_t i) {
  return visit(tensor.dtype(), [&]<class From>(std::type_identity<From>) {
    return detail::convert<T, From>(reinterpret_cast<const From*>(tensor.data())[i]);
  });
}

template <class T>
detail::RecycledVector<T> elements_as(const Tensor& tensor) {
  detail::RecycledVector<T> list(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) list[i] = element_as<T>(tensor, i);
  return list;
}

std::optional<detail::RecycledVector<double>> as_reals(const AttributeValue& value) {
  using Result = detail::RecycledVector<double>;
  if (const auto* one = std::get_if<double>(&value)) return Result{*one};
  if (const auto* list = std::get_if<Reals>(&value)) return Result(*list);
  if (const auto integers = detail::as_integers(value))
    return Result(integers->begin(), integers->end());
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr && is_float(tensor->dtype())) return elements_as<double>(*tensor);
  return std::nullopt;
}

std::string real_text(double value) {
  const auto single = static_cast<float>(value);
  return single == value ? detail::number_text(single) : detail::number_text(value);
}

std::string tensor_text(const Tensor& tensor) {
  if (!tensor) return "none";
  if (tensor.size() > 6 || is_complex(tensor.dtype())) return to_string(tensor.type());
  const auto integer_text = [&](std::int64_t bits) {
    return tensor.dtype() == DType::u64 ? std::to_string(static_cast<std::uint64_t>(bits))
                                        : std::to_string(bits);
  };
  const auto integers = detail::as_integers(tensor);
  const std::string values = integers ? detail::join(*integers, ",", integer_text)
                                      : detail::join(elements_as<double>(tensor), ",", real_text);
  return tensor.shape().empty() ? values : "[" + values + "]";
}

}  // namespace

std::string to_string(const AttributeValue& value) {
  struct Show {
    std::string operator()(bool flag) const { return flag ? "true" : "false"; }
    std::string operator()(std::int64_t number) const { return std::to_string(number); }
    std::string operator()(double number) const { return real_text(number); }
    std::string operator()(const std::string& text) const { return detail::in_quotes(text); }
    std::string operator()(const Integers& list) const {
      return "[" + detail::join(list, ",") + "]";
    }
    std::string operator()(const Reals& list) const {
      return "[" + detail::join(list, ",", real_text) + "]";
    }
    std::string operator()(const Tensor& tensor) const { return tensor_text(tensor); }
    std::string operator()(const Subgraph& graph) const { return graph ? "a graph" : "none"; }
  };
  return std::visit(Show{}, value);
}

namespace detail {

double real_at(const Tensor& tensor, std::int64_t i) { return element_as<double>(tensor, i); }
std::int64_t integer_at(const Tensor& tensor, std::int64_t i) {
  return element_as<std::int64_t>(tensor, i);
}

std::optional<RecycledVector<std::int64_t>> as_integers(const AttributeValue& value) {
  using Result = RecycledVector<std::int64_t>;
  if (const auto* flag = std::get_if<bool>(&value)) return Result{*flag ? 1 : 0};
  if (const auto* one = std::get_if<std::int64_t>(&value)) return Result{*one};
  if (const auto* list = std::get_if<Integers>(&value)) return Result(*list);
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr && tensor->dtype() <= DType::u64) return elements_as<std::int64_t>(*tensor);
  return std::nullopt;
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return printable(result) + '"';
}

std::string choice_name(std::string_view choices, std::int64_t index) {
  const auto names = split_choices(choices);
  return index >= 0 && index < std::ssize(names) ? std::string(names[index])
                                                 : std::to_string(index);
}

template AttributeValue to_attribute(const bool&, const FieldOptions&);
template bool from_attribute(const AttributeValue&, const FieldOptions&);
template AttributeValue to_attribute(const std::int64_t&, const FieldOptions&);
template std::int64_t from_attribute(const AttributeValue&, const FieldOptions&);
template AttributeValue to_attribute(const float&, const FieldOptions&);
template float from_attribute(const AttributeValue&, const FieldOptions&);
template AttributeValue to_attribute(const double&, const FieldOptions&);
template double from_attribute(const AttributeValue&, const FieldOptions&);
template AttributeValue to_attribute(const Ints&, const FieldOptions&);
template Ints from_attribute(const AttributeValue&, const FieldOptions&);

AttributeValue choice_attribute(std::string_view choices, std::int64_t index) {
  return choice_name(choices, index);
}

int choice_index(std::string_view choices, const AttributeValue& name) {
  const auto names = split_choices(choices);
  const auto found = std::ranges::find(names, std::get<std::string>(name));
  require(found != names.end(), name, " is not one of ", join(names, ", "));
  return static_cast<int>(found - names.begin());
}

AttributeValue coerce(const AttributeValue& value, const AttributeValue& prototype) {
  if (value.index() == prototype.index()) return value;
  if (const auto list = as_integers(value)) {
    const bool single = list->size() == 1;
    if (std::holds_alternative<Integers>(prototype)) return Integers(list->begin(), list->end());
    if (std::holds_alternative<std::int64_t>(prototype) && single) return list->front();
    if (std::holds_alternative<bool>(prototype) && single && (list->front() | 1) == 1) {
      return list->front() == 1;
    }
  }
  if (const auto list = as_reals(value)) {
    if (std::holds_alternative<Reals>(prototype)) return Reals(list->begin(), list->end());
    if (std::holds_alternative<double>(prototype) && list->size() == 1) return list->front();
  }
  constexpr std::string_view kinds[] = {
      "true or false",      "an integer",        "a number", "text",
      "a list of integers", "a list of numbers", "a tensor", "a graph"};
  fail("expected ", kinds[prototype.index()], ", got ", value);
}

bool identical(const AttributeValue& a, const AttributeValue& b) {
  if (a.index() != b.index()) return false;
  const auto bits = [](double real) { return std::bit_cast<std::uint64_t>(real); };
  if (const auto* real = std::get_if<double>(&a)) return bits(*real) == bits(std::get<double>(b));
  if (const auto* list = std::get_if<Reals>(&a)) {
    return std::ranges::equal(*list, std::get<Reals>(b), {}, bits, bits);
  }
  return a == b;
}

std::size_t hash(const AttributeValue& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_same_v<T, Tensor>) {
          const auto* bytes = reinterpret_cast<const char*>(held.data());
          return boost::hash_range(bytes, bytes + std::min<std::int64_t>(held.byte_size(), 256));
        } else {
          return boost::hash<T>{}(held);
        }
      },
      value);
}

}  // namespace detail
}  // namespace tenon
