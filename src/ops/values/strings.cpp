#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ranges>

#include <tenon/ops/values/strings.hpp>

#include "op/attributes.hpp"
#include "ops/values/string_access.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::strings)&);

namespace ops {
namespace {

using detail::elements_as;
using detail::RawTensors;
using detail::StringReader;
using detail::StringWriter;

/// That of -2.2250738585072014e-308.
constexpr std::int64_t longest_number = 24;

bool is_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

std::string_view trimmed_front(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  return text;
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return trimmed_front(text);
}

std::size_t first_space(std::string_view text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (is_space(text[i])) return i;
  }
  return std::string_view::npos;
}

/// Unlike `find`, `memmem` takes linear time whatever the delimiter.
std::size_t position_of(std::string_view delimiter, std::string_view text) {
  const void* found = memmem(text.data(), text.size(), delimiter.data(), delimiter.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

template <class Visit>
void for_each_piece(const StringSplit& op, std::string_view text, const Visit& visit) {
  const bool at_spaces = op.delimiter.empty();
  if (at_spaces) text = trimmed(text);
  if (text.empty()) return;
  for (std::int64_t cuts = 0; cuts != op.most_cuts; ++cuts) {
    const std::size_t end = at_spaces ? first_space(text) : position_of(op.delimiter, text);
    if (end == std::string_view::npos) break;
    visit(text.substr(0, end));
    text = at_spaces ? trimmed_front(text.substr(end)) : text.substr(end + op.delimiter.size());
  }
  visit(text);
}

template <class T>
std::optional<T> whole_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

template <class T>
void read_numbers(const StringReader& x, std::span<T> y) {
  for (std::int64_t i = 0; i < x.size(); ++i) {
    std::string_view text = trimmed(x[i]);
    if (text.starts_with('+')) text.remove_prefix(1);
    if (const std::optional<T> exact = whole_number<T>(text)) {
      y[i] = *exact;
    } else if (const std::optional<double> real = whole_number<double>(text)) {
      y[i] = detail::convert<T, double>(*real);
    } else {
      fail("string ", i,
           " is not a number that f64 can hold: ", detail::in_quotes(text.substr(0, 40)));
    }
  }
}

template <class T>
void write_numbers(std::span<const T> x, StringWriter& y) {
  for (const T number : x) {
    std::array<char, longest_number> digits{};
    char* const first = digits.data();
    if constexpr (std::is_integral_v<T>) {
      y.add({first, std::to_chars(first, first + digits.size(), number).ptr});
    } else if (std::isfinite(number)) {
      // The notation is that of ONNX Runtime's "%.8g".
      const bool is_plain =
          number == 0 || (std::abs(number) >= T(1e-4) && std::abs(number) < T(1e8));
      const auto notation = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
      y.add({first, std::to_chars(first, first + digits.size(), number, notation).ptr});
    } else {
      y.add(std::isnan(number) ? "NaN" : number > 0 ? "INF" : "-INF");
    }
  }
}

/// Checks the strings, but only once where broadcasting has repeated one.
void check_each(const StringReader& x) {
  std::string_view last;
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const std::string_view text = x.bytes(i);
    if (text.data() != last.data() || text.size() != last.size()) last = x[i];
  }
}

}  // namespace

void StringCompact::infer(Inference& types) const { types.refine_output(1, {size}); }

void StringCompact::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const StringReader x(inputs[0], inputs[1]);
  StringWriter y(outputs[0], outputs[1]);
  for (std::int64_t i = 0; i < x.size(); ++i) y.add(x.bytes(i));
}

void StringConcat::infer(Inference& types) const { types.refine_output(1, {size}); }

void StringConcat::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const StringReader a(inputs[0], inputs[1]);
  const StringReader b(inputs[2], inputs[3]);
  StringWriter y(outputs[0], outputs[1]);
  for (std::int64_t i = 0; i < a.size(); ++i) {
    y.add(a[i]);
    y.extend(b[i]);
  }
}

void StringEqual::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const StringReader a(inputs[0], inputs[1]);
  const StringReader b(inputs[2], inputs[3]);
  check_each(a);
  check_each(b);
  const std::span y = elements_as<bool>(outputs[0]);
  for (std::int64_t i = 0; i < a.size(); ++i) y[i] = a.bytes(i) == b.bytes(i);
}

void StringFind::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const StringReader x(inputs[0], inputs[1]);
  const StringReader words(inputs[2], inputs[3]);
  const std::span spans = elements_as<const std::int64_t>(inputs[2]);
  const auto word = [&](const std::int64_t& span) { return words.bytes(&span - spans.data()); };
  const std::span y = elements_as<std::int64_t>(outputs[0]);
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const std::string_view text = x[i];
    const auto found = std::ranges::lower_bound(spans, text, {}, word);
    y[i] = found != spans.end() && word(*found) == text ? found - spans.begin() : -1;
  }
}

void StringRank::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const StringReader x(inputs[0], inputs[1]);
  std::vector<std::string_view> sorted(x.size());
  for (std::int64_t i = 0; i < x.size(); ++i) sorted[i] = x[i];
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  const std::span y = elements_as<std::int64_t>(outputs[0]);
  for (std::int64_t i = 0; i < x.size(); ++i)
    y[i] = std::ranges::lower_bound(sorted, x.bytes(i)) - sorted.begin();
}

void StringSplit::infer(Inference& types) const {
  types.refine_output(0, types.input(0) + Shape{width});
}

void StringSplit::compute_raw(const void* self, RawTensors inputs, RawTensors outputs) {
  const auto& op = detail::self<StringSplit>(self);
  const StringReader x(inputs[0], inputs[1]);
  const std::span pieces = elements_as<std::int64_t>(outputs[0]);
  const std::span counts = elements_as<std::int64_t>(outputs[1]);
  std::ranges::fill(pieces, 0);
  for (std::int64_t i = 0; i < x.size(); ++i) {
    std::int64_t count = 0;
    for_each_piece(op, x[i], [&](std::string_view piece) {
      if (count < op.width) pieces[i * op.width + count] = x.span_of(piece);
      ++count;
    });
    counts[i] = count;
  }
}

void StringCase::infer(Inference& types) const { types.refine_output(1, {size}); }

void StringCase::compute_raw(const void* self, RawTensors inputs, RawTensors outputs) {
  const Case to = detail::self<StringCase>(self).to;
  const StringReader x(inputs[0], inputs[1]);
  StringWriter y(outputs[0], outputs[1]);
  std::string changed;
  for (std::int64_t i = 0; i < x.size(); ++i) {
    changed.clear();
    if (to != Case::same) detail::append_in_case(changed, x[i], to == Case::upper);
    y.add(to == Case::same ? x[i] : changed);
  }
}

void StringToNumber::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const StringReader x(inputs[0], inputs[1]);
  switch (outputs[0].dtype) {
    case DType::i64: return read_numbers(x, elements_as<std::int64_t>(outputs[0]));
    case DType::u64: return read_numbers(x, elements_as<std::uint64_t>(outputs[0]));
    default: return read_numbers(x, elements_as<double>(outputs[0]));
  }
}

void NumberToString::infer(Inference& types) const {
  types.refine_output(1, {types.input(0).volume() * longest_number});
}

void NumberToString::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  StringWriter y(outputs[0], outputs[1]);
  switch (inputs[0].dtype) {
    case DType::i64: return write_numbers(elements_as<const std::int64_t>(inputs[0]), y);
    case DType::u64: return write_numbers(elements_as<const std::uint64_t>(inputs[0]), y);
    case DType::f32: return write_numbers(elements_as<const float>(inputs[0]), y);
    default: return write_numbers(elements_as<const double>(inputs[0]), y);
  }
}

}  // namespace ops
}  // namespace tenon
