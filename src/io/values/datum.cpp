#include <tenon/io/datum.hpp>

namespace tenon {

struct Datum::Contents {
  Kind kind;
  Tensor tensor{};
  Ints shape{};
  std::vector<std::string> strings{};
  /// A map has its keys and its values.
  std::vector<Datum> items{};

  friend bool operator==(const Contents&, const Contents&) = default;
};

namespace {

bool is_vector(const Datum& datum) {
  const bool is_array = datum.kind() == Datum::Kind::tensor || datum.kind() == Datum::Kind::strings;
  return is_array && datum.shape().size() == 1;
}

/// Without the shape, which is not part of the type of a sequence or a map.
std::string element_name(const DatumType& type) {
  if (type.kind == DatumType::Kind::strings) return "string";
  if (type.kind != DatumType::Kind::tensor) return to_string(type);
  return type.tensor.dtype ? detail::concat(*type.tensor.dtype) : "?";
}

}  // namespace

Datum::Datum(Contents contents)
    : contents_(std::make_shared<const Contents>(std::move(contents))) {}

Datum::Datum(Tensor tensor) {
  if (tensor) *this = Datum(Contents{Kind::tensor, std::move(tensor)});
}

Datum Datum::strings(std::vector<std::string> texts) {
  const Ints shape{std::ssize(texts)};
  return strings(shape, std::move(texts));
}

Datum Datum::strings(const Ints& shape, std::vector<std::string> texts) {
  const std::int64_t count = Shape(shape).element_count();
  require(count == std::ssize(texts), "shape ", shape, " needs ", count, " strings, got ",
          texts.size());
  return Datum(Contents{Kind::strings, {}, shape, std::move(texts)});
}

Datum Datum::sequence(std::vector<Datum> items) {
  return Datum(Contents{.kind = Kind::sequence, .items = std::move(items)});
}

Datum Datum::map(Datum keys, Datum values) {
  require(is_vector(keys) && is_vector(values) && keys.shape() == values.shape(),
          "the keys and values of a map must be vectors of one length, not ", keys, " and ",
          values);
  return Datum(Contents{.kind = Kind::map, .items = {std::move(keys), std::move(values)}});
}

Datum::Kind Datum::kind() const { return contents_ ? contents_->kind : Kind::none; }

const Datum::Contents& Datum::as(Kind wanted) const {
  constexpr const char* names[] = {"nothing", "a tensor", "strings", "a sequence", "a map"};
  require(kind() == wanted, "expected ", names[static_cast<int>(wanted)], ", got ", *this);
  return *contents_;
}

const Tensor& Datum::tensor() const { return as(Kind::tensor).tensor; }
const std::vector<std::string>& Datum::strings() const { return as(Kind::strings).strings; }
const Ints& Datum::shape() const {
  return kind() == Kind::strings ? contents_->shape : tensor().shape();
}
const std::vector<Datum>& Datum::items() const { return as(Kind::sequence).items; }
const Datum& Datum::keys() const { return as(Kind::map).items[0]; }
const Datum& Datum::values() const { return as(Kind::map).items[1]; }

bool operator==(const Datum& a, const Datum& b) {
  return a.contents_ == b.contents_ || (a && b && *a.contents_ == *b.contents_);
}

std::string to_string(const DatumType& type) {
  using enum DatumType::Kind;
  switch (type.kind) {
    case tensor: return to_string(type.tensor);
    case strings: return detail::concat("string", type.tensor.shape);
    case sequence: return detail::concat("seq(", element_name(type.parts.at(0)), ")");
    case optional: return detail::concat("optional(", type.parts.at(0), ")");
    default: return detail::concat("map(", detail::join(type.parts, ", ", element_name), ")");
  }
}

std::string to_string(const Datum& datum) {
  using enum Datum::Kind;
  switch (datum.kind()) {
    case none: return "nothing";
    case tensor: return to_string(datum.tensor().type());
    case strings: return detail::concat("string", datum.shape());
    case sequence: return detail::concat("a sequence of ", datum.items().size());
    default: return detail::concat("a map of ", datum.keys().shape()[0]);
  }
}

}  // namespace tenon
