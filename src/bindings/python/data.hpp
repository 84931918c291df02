#pragma once

/// Converts between Python's values and the C API's data. `tenon/_data.py` is the other half.

#include <list>
#include <span>

#include "bindings/python/arrays.hpp"

namespace tenon::python {

/// For each: its kind, its port, and such a list of its parts.
nb::list described(std::span<const tenon_datum_type> types);

/// Views of a list of values, which must outlive them. Each is None, an array as `Views` takes it,
/// or a list: `[TENON_STRINGS, strings, shape]`, or another kind and its items.
class DataViews {
 public:
  /// `names` is None, or has a string for each.
  DataViews(const nb::list& values, nb::handle names);

  const tenon_datum* data() const { return views_.data(); }
  const char* const* names() const { return has_names_ ? names_.data() : nullptr; }
  std::size_t size() const { return views_.size(); }

 private:
  std::span<const tenon_datum> views_of(nb::handle values);
  tenon_datum view_of(nb::handle value);

  std::list<Views> arrays_;
  std::list<std::vector<tenon_string>> strings_;
  std::list<std::vector<std::int64_t>> shapes_;
  std::list<std::vector<tenon_datum>> lists_;
  std::span<const tenon_datum> views_;
  std::vector<const char*> names_;
  bool has_names_;
};

/// Returns what ONNX Runtime would: arrays, with strings as objects, and lists, dicts and None.
nb::object take_data(Owned<tenon_datum> results);

}  // namespace tenon::python
