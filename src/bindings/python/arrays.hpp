#pragma once

/// Shows Python's arrays to the C API, and its results to Python. Neither is copied.

#include <nanobind/ndarray.h>

#include "bindings/python/library.hpp"

namespace tenon::python {

/// Views of a list of arrays, which must outlive them. Each has the buffer protocol or DLPack, or
/// is a `Memory` of `_arrays.py`.
class Views {
 public:
  /// `names` is None, or has a string for each.
  explicit Views(const nb::list& arrays, nb::handle names = nb::none());

  const tenon_tensor* data() const { return views_.data(); }
  const char* const* names() const { return has_names_ ? names_.data() : nullptr; }
  std::size_t size() const { return views_.size(); }

 private:
  void add_memory(const nb::tuple& memory);
  void add_array(nb::handle array);

  std::vector<tenon_tensor> views_;
  std::vector<const char*> names_;
  bool has_names_;
  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::vector<std::vector<std::int64_t>> shapes_;
};

/// NumPy's array of a result's elements, which `owner` keeps alive.
nb::object numpy_array(const tenon_tensor& tensor, nb::handle owner);

/// A name, a dtype's code, and for each axis its size and its name.
nb::tuple described(const tenon_port& port);

/// Places for the results of one call. It releases those that no array has taken over.
class Results {
 public:
  explicit Results(std::size_t count) : results_(count) {}
  Results(const Results&) = delete;
  Results& operator=(const Results&) = delete;
  ~Results();

  tenon_result** data() { return results_.data(); }
  std::size_t size() const { return results_.size(); }

  /// Returns NumPy's arrays, or else objects with `__dlpack__`.
  nb::list take_arrays(bool for_numpy);
  /// Returns the dtype and the shape of each.
  nb::list types() const;

 private:
  std::vector<tenon_result*> results_;
};

}  // namespace tenon::python
