#include "bindings/python/data.hpp"

#include <numeric>

#include <nanobind/stl/vector.h>

namespace tenon::python {
namespace {

tenon_string string_view_of(nb::handle text) {
  Py_ssize_t length = 0;
  char* bytes = nullptr;
  if (nb::isinstance<nb::bytes>(text)) {
    PyBytes_AsStringAndSize(text.ptr(), &bytes, &length);
    return {bytes, static_cast<std::size_t>(length)};
  }
  const char* encoded = PyUnicode_AsUTF8AndSize(text.ptr(), &length);
  if (encoded == nullptr) throw nb::python_error();
  return {encoded, static_cast<std::size_t>(length)};
}

class DataConverter {
 public:
  explicit DataConverter(nb::handle owner) : owner_(owner) {}

  nb::object value_of(const tenon_datum& datum) {
    switch (datum.kind) {
      case TENON_TENSOR: return numpy_array(datum.tensor, owner_);
      case TENON_STRINGS: {
        const std::vector shape(datum.tensor.shape, datum.tensor.shape + datum.tensor.rank);
        return nb::module_::import_("tenon._data").attr("string_array")(elements_of(datum), shape);
      }
      case TENON_SEQUENCE: {
        nb::list items;
        for (const tenon_datum& item : std::span(datum.items, datum.item_count))
          items.append(value_of(item));
        return items;
      }
      case TENON_MAP: return dict_of(datum.items[0], datum.items[1]);
      default: return nb::none();
    }
  }

 private:
  /// A classifier gives a map for each sample, so this is worth being quick.
  nb::dict dict_of(const tenon_datum& keys, const tenon_datum& values) {
    const void* place = keys.kind == TENON_STRINGS ? keys.strings : keys.tensor.data;
    if (place == nullptr || place != last_place_) last_keys_ = elements_of(keys);
    last_place_ = place;
    const nb::list elements = elements_of(values);
    nb::dict dict;
    for (std::size_t i = 0; i < elements.size(); ++i) dict[last_keys_[i]] = elements[i];
    return dict;
  }

  nb::list elements_of(const tenon_datum& array) const {
    const tenon_tensor& tensor = array.tensor;
    const auto count = std::accumulate(tensor.shape, tensor.shape + tensor.rank, std::size_t{1},
                                       std::multiplies{});
    nb::list elements;
    if (array.kind == TENON_STRINGS) {
      for (const auto& [text, length] : std::span(array.strings, count)) {
        PyObject* made =
            PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(length), "backslashreplace");
        if (made == nullptr) throw nb::python_error();
        elements.append(nb::steal(made));
      }
    } else if (tensor.dtype == TENON_F32) {
      for (const float number : std::span(static_cast<const float*>(tensor.data), count))
        elements.append(number);
    } else {
      elements = nb::borrow<nb::list>(numpy_array(tensor, owner_).attr("tolist")());
    }
    return elements;
  }

  nb::handle owner_;
  const void* last_place_ = nullptr;
  nb::list last_keys_;
};

}  // namespace

nb::list described(std::span<const tenon_datum_type> types) {
  nb::list list;
  for (const tenon_datum_type& type : types) {
    list.append(nb::make_tuple(static_cast<int>(type.kind), described(type.port),
                               described(std::span(type.parts, type.part_count))));
  }
  return list;
}

DataViews::DataViews(const nb::list& values, nb::handle names)
    : views_(views_of(values)), has_names_(!names.is_none()) {
  if (!has_names_) return;
  // With room for one, the list has an address even if it is empty.
  names_.reserve(views_.size() + 1);
  for (const nb::handle name : names) names_.push_back(nb::cast<const char*>(name));
  if (names_.size() != views_.size()) throw nb::value_error("each value needs one name");
}

std::span<const tenon_datum> DataViews::views_of(nb::handle values) {
  std::vector<tenon_datum>& views = lists_.emplace_back();
  for (const nb::handle value : values) views.push_back(view_of(value));
  return views;
}

tenon_datum DataViews::view_of(nb::handle value) {
  tenon_datum view{};
  if (value.is_none()) return view;
  if (!nb::isinstance<nb::list>(value)) {
    nb::list alone;
    alone.append(value);
    view.kind = TENON_TENSOR;
    view.tensor = *arrays_.emplace_back(alone).data();
    return view;
  }
  view.kind = static_cast<tenon_kind>(nb::cast<int>(value[0]));
  if (view.kind != TENON_STRINGS) {
    const std::span items = views_of(value[1]);
    view.items = items.data();
    view.item_count = items.size();
    return view;
  }
  std::vector<tenon_string>& strings = strings_.emplace_back();
  for (const nb::handle text : nb::object(value[1])) strings.push_back(string_view_of(text));
  const auto& shape = shapes_.emplace_back(nb::cast<std::vector<std::int64_t>>(value[2]));
  view.strings = strings.data();
  view.tensor.rank = static_cast<std::int32_t>(shape.size());
  view.tensor.shape = shape.data();
  return view;
}

nb::object take_data(Owned<tenon_datum> results) {
  const tenon_datum& all = *results;
  const nb::capsule owner(new Owned<tenon_datum>(std::move(results)), [](void* held) noexcept {
    delete static_cast<Owned<tenon_datum>*>(held);
  });
  return DataConverter(owner).value_of(all);
}

}  // namespace tenon::python
