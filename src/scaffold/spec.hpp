#pragma once

/// An operator as a YAML file for `tenon new-op` describes it, in the format of tfopgen. Every name
/// in it is a valid C++ identifier.

#include <optional>
#include <string>
#include <vector>

#include <tenon/op/attributes.hpp>
#include <tenon/op/signature.hpp>

namespace tenon::scaffold {

/// One axis of a port. It has a name or a size, or else is `null`, which stands for any size.
struct Dimension {
  std::string name{};
  std::int64_t size = -1;

  bool is_null() const { return name.empty() && size < 0; }
};

struct PortSpec {
  std::string name;
  /// The name of a type attribute, or of one of Tenon's dtypes.
  std::string type{};
  /// For a list of tensors, the attribute that counts them.
  std::string count{};
  bool is_mutable = false;
  std::optional<std::vector<Dimension>> shape{};
};

struct TypeSpec {
  std::string name;
  DTypeSet allowed;
  std::optional<DType> fallback;
};

struct AttributeSpec {
  enum class Kind : std::uint8_t {
    integer,
    real,
    boolean,
    choice,
    shape,
    text,
    tensor,
    integers,
    reals,
    booleans
  };

  std::string name;
  Kind kind = Kind::integer;
  std::vector<std::string> choices{};
  /// The least value of an integer, or the least length of a list.
  std::optional<std::int64_t> min{};
  /// The default, or else the least value that is allowed.
  AttributeValue initial{};

  bool is_plain_data() const { return kind <= Kind::shape; }
  bool is_list() const { return kind >= Kind::integers; }
};

struct Spec {
  std::string project;
  std::string library;
  std::string name;
  std::string doc = "Documentation";
  std::vector<TypeSpec> types;
  std::vector<AttributeSpec> attributes;
  std::vector<PortSpec> inputs;
  std::vector<PortSpec> outputs;

  const AttributeSpec* integer_attribute(std::string_view wanted) const {
    const auto found = std::ranges::find(attributes, wanted, &AttributeSpec::name);
    const bool suits = found != attributes.end() && found->kind == AttributeSpec::Kind::integer;
    return suits ? &*found : nullptr;
  }
};

/// Parses a spec. It throws an Error that starts with the line of the first mistake.
Spec read_spec(const std::string& yaml);

}  // namespace tenon::scaffold
