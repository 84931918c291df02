#include <bit>

#include <tenon/op/running_record.hpp>

#include "op/attribute_text.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace {

std::string bounds_text(const FieldOptions& options) {
  if (!options.choices.empty()) return "one of " + std::string(options.choices);
  if (options.max == FieldOptions{}.max) return detail::concat("at least ", options.min);
  if (options.min == FieldOptions{}.min) return detail::concat("at most ", options.max);
  return detail::concat("from ", options.min, " to ", options.max);
}

template <class Ports>
std::string port_name(const Ports& ports, int i) {
  const int last = ports.size() - 1;
  if (last >= 0 && i >= last && ports[last].arity == Port::Arity::variadic) {
    return detail::concat(ports[last].name, i - last);
  }
  require(i >= 0 && i <= last, "there is no port ", i);
  return std::string(ports[i].name);
}

}  // namespace

void detail::compose_nothing(const void* /*descriptor*/, const Ports& /*ports*/,
                             const std::vector<AnyValue>& /*inputs*/,
                             std::vector<AnyValue>& /*outputs*/) {
  throw NotKnown("this program does not have the operator's parts");
}

Op::Op(const detail::OpRecord& record, const void* descriptor)
    : record_(&record), descriptor_(record.create(descriptor)) {
  if (descriptor != nullptr) check_bounds();
}

void Op::check_bounds() const {
  for (const detail::AttributeInfo& info : record_->attributes) {
    if (info.in_bounds(descriptor())) continue;
    fail(name(), ": attribute ", info.name, " must be ", bounds_text(info.options), ", got ",
         info.get(descriptor()));
  }
}

std::string Op::input_name(int i) const { return port_name(sig().inputs, i); }
std::string Op::output_name(int i) const { return port_name(sig().outputs, i); }

std::optional<int> Op::input_count() const {
  if (record_->input_count == nullptr) return std::nullopt;
  return record_->input_count(descriptor());
}

int Op::output_count() const {
  return record_->output_count != nullptr ? record_->output_count(descriptor())
                                          : sig().outputs.size();
}

std::vector<std::string_view> Op::attribute_names() const {
  std::vector<std::string_view> names;
  for (const detail::AttributeInfo& info : record_->attributes) names.push_back(info.name);
  return names;
}

int Op::find_attribute(std::string_view attribute) const {
  for (int i = 0; i < std::ssize(record_->attributes); ++i) {
    if (record_->attributes[i].name == attribute) return i;
  }
  fail(name(), " has no attribute ", detail::in_quotes(attribute));
}

AttributeValue Op::attribute(std::string_view name) const {
  return record_->attributes[find_attribute(name)].get(descriptor());
}

Op Op::with(std::string_view attribute, const AttributeValue& value) const {
  const int index = find_attribute(attribute);
  const detail::AttributeInfo& info = record_->attributes[index];
  const std::shared_ptr<void> copy = record_->create(descriptor());
  const auto set = [&] {
    const auto list = info.integers != nullptr ? detail::as_integers(value) : std::nullopt;
    if (list) return void(*info.integers(copy.get()) = Ints::from(*list));
    info.set(copy.get(), detail::coerce(value, info.get(descriptor())));
  };
  detail::within([&] { return detail::concat("attribute ", attribute); }, set);
  Op result = *this;
  result.descriptor_ = copy;
  result.deferred_ &= ~(1U << index);
  result.check_bounds();
  return result;
}

Dictionary Op::dictionary() const {
  Dictionary texts;
  for (const detail::AttributeInfo& info : record_->attributes) {
    if (auto text = detail::attribute_text(info.get(descriptor())))
      texts.emplace(info.name, *std::move(text));
  }
  for (const std::string_view attribute : deferred()) texts.erase(std::string(attribute));
  return texts;
}

Op Op::parse(const Dictionary& attributes) const {
  Op result = *this;
  for (const auto& entry : attributes) {
    const AttributeValue prototype = attribute(entry.first);
    result = result.with(
        entry.first,
        detail::within([&] { return "attribute " + entry.first; },
                       [&] { return detail::parse_attribute(entry.second, prototype); }));
  }
  return result;
}

Op Op::with_types(const List<DType, Signature::max_types>& chosen) const {
  Op result = *this;
  result.chosen_types_ = chosen;
  return result;
}

Op Op::deferring(std::string_view attribute) const {
  const AttributeValue value = this->attribute(attribute);
  require(!std::holds_alternative<std::string>(value) && !std::holds_alternative<Subgraph>(value),
          name(), ": no tensor can give attribute ", attribute);
  Op result = *this;
  result.deferred_ |= 1U << find_attribute(attribute);
  return result;
}

std::vector<std::string_view> Op::deferred() const {
  std::vector<std::string_view> names;
  for (std::uint32_t rest = deferred_; rest != 0; rest &= rest - 1) {
    names.push_back(record_->attributes[std::countr_zero(rest)].name);
  }
  return names;
}

// Few operators defer anything, and baseline x86 counts bits in a library call.
int Op::deferred_count() const { return deferred_ == 0 ? 0 : std::popcount(deferred_); }

Op Op::resolved(std::span<const Tensor> values) const {
  require(std::ssize(values) == deferred_count(), name(), " has ", deferred_count(),
          " deferred attributes, not ", values.size());
  Op result = *this;
  for (const Tensor& value : values) {
    result = result.with(record_->attributes[std::countr_zero(result.deferred_)].name, value);
  }
  return result;
}

bool operator==(const Op& a, const Op& b) {
  if (a.record_ != b.record_ || a.deferred_ != b.deferred_ || a.chosen_types_ != b.chosen_types_) {
    return false;
  }
  return std::ranges::all_of(a.record_->attributes, [&](const detail::AttributeInfo& info) {
    return detail::identical(info.get(a.descriptor()), info.get(b.descriptor()));
  });
}

}  // namespace tenon
