#pragma once

/// Makes a registry callable from C, Python, PyTorch, JAX and ONNX Runtime:
///
///     TENON_EXPORT(physics, operators<Gravity, Deposit>);
///
/// A shared library with that line is an *operator library*: all of `c_api.h`, for the built-in
/// operators and these. `docs/bindings/operators.md` says how to build one.

#include <tenon/cli.hpp>
#include <tenon/tenon.hpp>

namespace tenon::detail {

struct Exported {
  /// It is defined with the C API, so that whatever calls it links that.
  Exported(std::string_view name, Registry own, Registry all);

  std::string_view name;
  Registry own;
  /// With the built-in operators, and the names that ONNX files use.
  Registry all;
};

/// `TENON_EXPORT` defines it. Failing that, the linker finds one without operators of its own.
Exported exported();

/// Puts each operator of a registry's part in an ONNX domain, unless it has an `OnnxName` already.
template <class... Ds>
constexpr auto in_domain(std::type_identity<OpSet<Ds...>> /*part*/, std::string_view domain) {
  return with<Ds...>(OnnxName{domain}, priority<1>);
}
template <class Property, int Level, class... Ds>
constexpr auto in_domain(std::type_identity<Attachment<Property, Level, Ds...>> /*part*/,
                         std::string_view domain) {
  return with<>(OnnxName{domain});
}
template <class... Parts>
constexpr auto in_domain(std::type_identity<StaticRegistry<Parts...>> /*part*/,
                         std::string_view domain) {
  return joined(in_domain(std::type_identity<Parts>{}, domain)...);
}

template <class Own>
Exported export_as(std::string_view name, const Own& own) {
  return {name, own, joined(all_formats, own, in_domain(std::type_identity<Own>{}, name))};
}

}  // namespace tenon::detail

/// Write it once in a library, outside any namespace. `name` is the operators' namespace in PyTorch
/// and their domain in ONNX.
#define TENON_EXPORT(name, ...)                                 \
  static auto tenon_exported_registry() { return __VA_ARGS__; } \
  tenon::detail::Exported tenon::detail::exported() {           \
    return export_as(#name, tenon_exported_registry());         \
  }                                                             \
  static_assert(true, "this asks for a semicolon")
