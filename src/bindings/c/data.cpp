/// The C API's strings, sequences, optionals and maps.

#include "bindings/c/data.hpp"

#include "bindings/c/errors.hpp"
#include "bindings/c/handles.hpp"
#include "io/values/parts.hpp"
#include "op/attributes.hpp"

namespace tenon::bindings {
namespace {

std::vector<NamedType> as_ports(const std::vector<NamedDatumType>& types) {
  std::vector<NamedType> ports;
  ports.reserve(types.size());
  for (const auto& [name, type] : types) ports.push_back({name, type.tensor});
  return ports;
}

/// `levels` is how deep it may still be nested.
Datum borrowed_datum(const tenon_datum& view, int levels = 2) {
  if (view.kind == TENON_NONE) return {};
  if (view.kind == TENON_TENSOR) return host_input(view.tensor);
  if (view.kind == TENON_STRINGS) {
    tenon_tensor like = view.tensor;
    like.dtype = TENON_U8;
    const Tensor type = type_alone(like);
    std::vector<std::string> texts;
    for (const auto& [text, length] : given_list(view.strings, type.size(), "a list of strings"))
      texts.emplace_back(given_list(text, length, "a string's text").data(), length);
    return Datum::strings(type.shape(), std::move(texts));
  }
  const bool is_map = view.kind == TENON_MAP && view.item_count == 2;
  require(levels > 0 && (is_map || view.kind == TENON_SEQUENCE),
          "it is of no kind that a model takes");
  std::vector<Datum> items;
  for (const tenon_datum& item : given_list(view.items, view.item_count, "a list of items"))
    items.push_back(borrowed_datum(item, levels - 1));
  return is_map ? Datum::map(items[0], items[1]) : Datum::sequence(std::move(items));
}

/// For each input, the view that is given for it, or null.
std::vector<const tenon_datum*> in_order(const std::vector<NamedDatumType>& types,
                                         std::span<const tenon_datum> views,
                                         const char* const* names) {
  require(names != nullptr || views.size() == types.size(), "the model takes ", types.size(),
          " input(s), not ", views.size());
  std::vector<const tenon_datum*> ordered(types.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    const std::string_view name =
        names != nullptr ? given_text(names[i], "an input's name") : types[i].name;
    const auto found = std::ranges::find(types, name, &NamedDatumType::name);
    if (found == types.end()) {
      const auto quoted = [](const NamedDatumType& each) { return detail::in_quotes(each.name); };
      fail("there is no input named ", detail::in_quotes(name), "; there are ",
           detail::join(types, ", ", quoted));
    }
    if (std::exchange(ordered[found - types.begin()], &views[i]) != nullptr)
      fail("input ", detail::in_quotes(name), " is given twice");
  }
  return ordered;
}

/// The results of a run, with all that they point to.
class OwnedData : public tenon_datum {
 public:
  explicit OwnedData(Datum results) : tenon_datum{}, held_(std::move(results)) {
    static_cast<tenon_datum&>(*this) = view_of(held_);
  }

 private:
  tenon_datum view_of(const Datum& datum) {
    tenon_datum view{};
    const auto show_items = [&](tenon_kind kind, std::span<const Datum> items) {
      std::vector<tenon_datum>& views = lists_.emplace_back();
      views.reserve(items.size());
      for (const Datum& item : items) views.push_back(view_of(item));
      return tenon_datum{kind, {}, nullptr, views.data(), views.size()};
    };
    switch (datum.kind()) {
      case Datum::Kind::none: return view;
      case Datum::Kind::sequence: return show_items(TENON_SEQUENCE, datum.items());
      case Datum::Kind::map: return show_items(TENON_MAP, std::array{datum.keys(), datum.values()});
      case Datum::Kind::strings:
        view.kind = TENON_STRINGS;
        view.strings = strings_of(datum.strings());
        break;
      case Datum::Kind::tensor:
        view.kind = TENON_TENSOR;
        view.tensor.data = datum.tensor().data();
        view.tensor.dtype = result_code(datum.tensor().dtype());
    }
    view.tensor.device_type = TENON_HOST;
    view.tensor.rank = datum.shape().size();
    view.tensor.shape = datum.shape().begin();
    return view;
  }

  /// Maps that share their keys get the same list.
  const tenon_string* strings_of(const std::vector<std::string>& texts) {
    const auto [entry, is_new] = strings_.try_emplace(&texts);
    for (std::size_t i = 0; is_new && i < texts.size(); ++i)
      entry->second.push_back({texts[i].c_str(), texts[i].size()});
    return entry->second.data();
  }

  Datum held_;
  std::list<std::vector<tenon_datum>> lists_;
  std::map<const void*, std::vector<tenon_string>> strings_;
};

}  // namespace

TypeList::TypeList(std::vector<NamedDatumType> types)
    : types_(std::move(types)), ports_(as_ports(types_)) {
  // In the order of `DatumType::Kind`.
  constexpr tenon_kind kinds[] = {TENON_TENSOR, TENON_STRINGS, TENON_SEQUENCE, TENON_OPTIONAL,
                                  TENON_MAP};
  const tenon_port* port = nullptr;
  std::size_t count = 0;
  ports_.show(&port, &count);
  for (const auto& [name, type] : types_) {
    std::vector<NamedDatumType> parts;
    for (const DatumType& part : type.parts) parts.push_back({name, part});
    tenon_datum_type& shown = shown_.emplace_back(
        tenon_datum_type{kinds[static_cast<int>(type.kind)], *port++, nullptr, 0});
    if (!parts.empty()) parts_.emplace_back(std::move(parts)).show(&shown.parts, &shown.part_count);
  }
}

void TypeList::show(const tenon_datum_type** types, std::size_t* count) const {
  given(types, "types") = shown_.data();
  given(count, "count") = shown_.size();
}

}  // namespace tenon::bindings

using namespace tenon;
using namespace tenon::bindings;

tenon_error* tenon_model_input_data(const tenon_model* model, const tenon_datum_type** types,
                                    size_t* count) {
  return caught([&] { given(model, "model").input_data.show(types, count); });
}

tenon_error* tenon_model_output_data(const tenon_model* model, const tenon_datum_type** types,
                                     size_t* count) {
  return caught([&] { given(model, "model").output_data.show(types, count); });
}

tenon_error* tenon_model_run_data(const tenon_model* model, const tenon_datum* inputs,
                                  const char* const* names, size_t input_count,
                                  tenon_datum** results) {
  return caught([&] {
    given(results, "results") = nullptr;
    const std::vector<NamedDatumType>& types = given(model, "model").input_data.types();
    const auto views = bindings::in_order(types, given_list(inputs, input_count, "inputs"), names);
    std::vector<Tensor> tensors;
    for (std::size_t i = 0; i < types.size(); ++i) {
      detail::within(
          [&] { return "input " + detail::in_quotes(types[i].name); },
          [&] {
            require(views[i] != nullptr || types[i].type.kind == DatumType::Kind::optional,
                    "it is missing");
            detail::append_parts(tensors, views[i] != nullptr ? borrowed_datum(*views[i]) : Datum(),
                                 types[i].type);
          });
    }
    tensors = model->runner.run(tensors);
    std::span<const Tensor> rest(tensors);
    std::vector<Datum> outputs;
    for (const NamedDatumType& output : model->output_data.types())
      outputs.push_back(detail::take_datum(rest, output.type));
    *results = new OwnedData(Datum::sequence(std::move(outputs)));
  });
}

void tenon_datum_release(tenon_datum* results) { delete static_cast<OwnedData*>(results); }
