#pragma once

/// Reading protocol buffers without a schema compiler.

#include <string_view>
#include <vector>

#include <protozero/pbf_reader.hpp>

#include <tenon/core/error.hpp>

namespace tenon::detail::onnx {

[[noreturn]] inline void fail_damaged() {
  fail("it is truncated, damaged, or not the kind of ONNX file that is expected here");
}

/// Decodes a packed list of integers.
inline void append_varints(std::string_view packed, std::vector<std::int64_t>& list) {
  const char* end = packed.data() + packed.size();
  try {
    for (const char* next = packed.data(); next != end;) {
      list.push_back(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
    }
  } catch (const protozero::exception&) {
    fail_damaged();
  }
}

/// One field of a message. Asking for the wrong kind of value throws.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : number_(reader.tag()), kind_(reader.wire_type()) {
    switch (kind_) {
      case Kind::varint: scalar_ = reader.get_uint64(); break;
      case Kind::fixed32: scalar_ = reader.get_fixed32(); break;
      case Kind::fixed64: scalar_ = reader.get_fixed64(); break;
      default: {
        const protozero::data_view view = reader.get_view();
        bytes_ = {view.data(), view.size()};
      }
    }
  }

  unsigned number() const { return number_; }

  std::int64_t integer() const {
    expect(Kind::varint);
    return static_cast<std::int64_t>(scalar_);
  }
  std::string_view bytes() const {
    expect(Kind::length_delimited);
    return bytes_;
  }

  // A repeated field may come packed or one value at a time.

  void append_to(std::vector<std::int64_t>& list) const {
    if (kind_ == Kind::varint) return list.push_back(integer());
    append_varints(bytes(), list);
  }
  /// Of floats or doubles, as bytes.
  void append_to(std::string& raw) const {
    if (kind_ == Kind::fixed32 || kind_ == Kind::fixed64) {
      raw.append(reinterpret_cast<const char*>(&scalar_), kind_ == Kind::fixed32 ? 4 : 8);
    } else {
      raw += bytes();
    }
  }

 private:
  using Kind = protozero::pbf_wire_type;

  void expect(Kind kind) const {
    if (kind_ != kind) fail_damaged();
  }

  unsigned number_;
  Kind kind_;
  std::uint64_t scalar_ = 0;
  std::string_view bytes_;
};

template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      visit(Field(reader));
    }
  } catch (const protozero::exception&) {
    fail_damaged();
  }
}

/// Decodes the first field of a message that is not empty, and moves past it.
inline Field take_field(std::string_view& rest) {
  try {
    protozero::pbf_reader reader(rest.data(), rest.size());
    reader.next();
    const Field field(reader);
    rest.remove_prefix(rest.size() - reader.length());
    return field;
  } catch (const protozero::exception&) {
    fail_damaged();
  }
}

/// The last occurrence of a field that holds text or a message; empty if there is none.
inline std::string_view bytes_at(std::string_view message, unsigned number) {
  std::string_view found;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == number) found = field.bytes();
  });
  return found;
}

}  // namespace tenon::detail::onnx
