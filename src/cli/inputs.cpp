#include "cli/inputs.hpp"

#include <algorithm>
#include <map>

#include <tenon/graph/optional_inputs.hpp>
#include <tenon/io/tensor_file.hpp>

#include "cli/checked_cast.hpp"
#include "cli/npz.hpp"
#include "io/file.hpp"
#include "io/npy.hpp"
#include "io/values/parts.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"
#include "runtime/plans.hpp"

namespace tenon::cli {
namespace {

using Kind = DatumType::Kind;

/// A file is only read once its input is known, since that says what kind of value it holds.
using Loader = std::function<Datum(const DatumType&)>;

struct ArchivedArray {
  std::string name;
  Loader load;
};

Loader loader_of(const std::filesystem::path& file) {
  return [file](const DatumType& type) {
    return type.kind == Kind::tensor ? load_tensor(file) : load_datum(file, type);
  };
}

/// An `.npz` may hold other things than tensors, so its arrays are only read when they are needed.
std::vector<ArchivedArray> arrays_in(const std::filesystem::path& file) {
  std::vector<ArchivedArray> arrays;
  if (!detail::has_extension(file, ".npz")) {
    for (const NamedTensor& array : load_arrays(file)) {
      arrays.push_back({array.name, [array](const DatumType& /*type*/) { return array.tensor; }});
    }
    return arrays;
  }
  const auto archive = detail::about_file(file, [&] { return std::make_shared<const Npz>(file); });
  for (const Npz::Array& array : archive->arrays()) {
    const auto load = [archive, array](const DatumType& type) {
      return detail::within([&] { return "array " + detail::in_quotes(array.name); },
                            [&] {
                              const std::string bytes = archive->read(array);
                              return type.kind == Kind::tensor ? detail::decode_npy(bytes)
                                                               : detail::decode_npy_datum(bytes);
                            });
    };
    arrays.push_back({array.name, load});
  }
  return arrays;
}

/// Converts the numbers in a sequence or a map, as `fit_inputs` does those of a tensor.
Datum converted(const Datum& datum, const DatumType& type) {
  if (type.kind == Kind::optional) return converted(datum, type.parts[0]);
  if (type.kind == Kind::map && datum.kind() == Datum::Kind::map)
    return Datum::map(converted(datum.keys(), type.parts[0]),
                      converted(datum.values(), type.parts[1]));
  if (type.kind == Kind::sequence && datum.kind() == Datum::Kind::sequence) {
    std::vector<Datum> items;
    for (const Datum& item : datum.items()) items.push_back(converted(item, type.parts[0]));
    return Datum::sequence(items);
  }
  const bool is_numeric = type.tensor.dtype && datum.kind() == Datum::Kind::tensor;
  return is_numeric ? checked_cast(datum.tensor(), type.tensor.element()) : datum;
}

/// The array of that name, or the only one. A sequence takes all in order, and a map the two that
/// are named `keys` and `values`.
Datum from_archive(const std::vector<ArchivedArray>& arrays, const std::string& name,
                   const DatumType& type) {
  if (type.kind == Kind::optional) return from_archive(arrays, name, type.parts[0]);
  if (type.kind == Kind::map)
    return Datum::map(from_archive(arrays, "keys", type.parts[0]),
                      from_archive(arrays, "values", type.parts[1]));
  if (type.kind == Kind::sequence) {
    std::vector<Datum> items;
    for (const ArchivedArray& array : arrays) items.push_back(array.load(type.parts[0]));
    return Datum::sequence(items);
  }
  const auto found =
      arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, name, &ArchivedArray::name);
  require(found != arrays.end(), "none of its ", arrays.size(), " arrays is named ",
          detail::in_quotes(name));
  return found->load(type);
}

/// Finds the input that each file or array is meant for.
class InputMatcher {
 public:
  explicit InputMatcher(const Graph& graph) {
    for (NamedDatumType& each : datum_types(detail::input_types(graph))) add_place(std::move(each));
    required_ = places_.size();
    for (const NodeId id : optional_inputs(graph)) add_place({graph[id].name, {}});
  }

  /// `FILE` or `NAME=FILE`.
  void add(const std::string& argument) {
    const std::optional<std::size_t> length = name_length(argument);
    const std::filesystem::path file = length ? argument.substr(*length + 1) : argument;
    const bool is_archive =
        detail::has_extension(file, ".npz") || detail::has_extension(file, ".safetensors");
    if (length) {
      const std::string name = argument.substr(0, *length);
      Place& place = place_of(name);
      place.file = file;
      if (!is_archive) {
        place.datum = loader_of(file)(place.input.type);
        return;
      }
      const std::vector<ArchivedArray> arrays = arrays_in(file);
      place.datum =
          detail::about_file(file, [&] { return from_archive(arrays, name, place.input.type); });
    } else if (is_archive) {
      const std::vector<ArchivedArray> arrays = arrays_in(file);
      detail::about_file(file, [&] { add_arrays(file, arrays); });
    } else {
      unnamed_.emplace_back(file, loader_of(file));
    }
  }

  std::vector<GivenInput> finish(Graph& graph) && {
    place_unnamed();
    std::vector<std::string> exposed;
    std::vector<GivenInput> inputs;
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const Place& place = places_[i];
      if (i >= required_ && !place.is_given()) continue;
      if (i >= required_) exposed.push_back(place.input.name);
      for (const Tensor& tensor : place.parts()) inputs.push_back({place.file, tensor});
    }
    if (!exposed.empty()) graph = expose_inputs(graph, exposed);
    return inputs;
  }

 private:
  struct Place {
    NamedDatumType input;
    std::filesystem::path file{};
    Datum datum{};

    bool is_given() const { return !file.empty(); }

    /// They are null if it is missing. An optional value is then empty.
    std::vector<Tensor> parts() const {
      const DatumType& type = input.type;
      if (!is_given() && type.kind != Kind::optional)
        return std::vector<Tensor>(detail::parts_of(input.name, type).size());
      if (type.kind == Kind::tensor) return {datum.tensor()};
      std::vector<Tensor> tensors;
      detail::about_file(file, [&] {
        detail::within([&] { return "input " + detail::in_quotes(input.name); },
                       [&] { detail::append_parts(tensors, converted(datum, type), type); });
      });
      return tensors;
    }
  };

  void add_place(NamedDatumType input) {
    positions_.emplace(input.name, places_.size());
    names_.push_back(input.name);
    places_.push_back({std::move(input)});
  }

  /// The length of the NAME in `NAME=FILE`. Names and paths may both contain `=`.
  std::optional<std::size_t> name_length(const std::string& text) const {
    const std::size_t first = text.find('=');
    if (first == std::string::npos) return std::nullopt;
    for (std::size_t length = text.rfind('='); length + 1 > first; --length) {
      if (text[length] == '=' && positions_.contains(text.substr(0, length))) return length;
    }
    std::error_code ignored;
    return std::filesystem::exists(text, ignored) ? std::nullopt : std::optional(first);
  }

  std::string no_input_named(const std::string& name) const {
    return detail::concat("the model has no input ", detail::in_quotes(name), "; it has ",
                          names_.empty() ? "none" : detail::join(names_, ", ", detail::in_quotes));
  }

  Place& place_of(const std::string& name) {
    const auto found = positions_.find(name);
    if (found == positions_.end()) fail(no_input_named(name));
    require(!places_[found->second].is_given(), "input ", detail::in_quotes(name),
            " is given twice");
    return places_[found->second];
  }

  void add_arrays(const std::filesystem::path& file, const std::vector<ArchivedArray>& arrays) {
    int without_keyword = 0;
    for (const ArchivedArray& array : arrays) {
      if (positions_.contains(array.name)) {
        Place& place = place_of(array.name);
        place.file = file;
        place.datum = array.load(place.input.type);
      } else if (array.name == detail::concat("arr_", without_keyword)) {
        // NumPy numbers the arrays that `savez` was given by position.
        ++without_keyword;
        unnamed_.emplace_back(file, [file, load = array.load](const DatumType& type) {
          return detail::about_file(file, [&] { return load(type); });
        });
      } else {
        // Skipping it would hide a misspelt name of an optional input.
        fail(no_input_named(array.name), "; NAME=FILE takes a single array");
      }
    }
  }

  /// They go to the required inputs that are left, in order.
  void place_unnamed() {
    std::size_t next = 0;
    for (const auto& [file, load] : unnamed_) {
      while (next < required_ && places_[next].is_given()) ++next;
      require(next < required_, file.string(), ": the model takes only ", required_, " input(s)",
              required_ < places_.size() ? " in order; name an optional one" : "");
      places_[next].file = file;
      places_[next].datum = load(places_[next].input.type);
    }
  }

  /// The required inputs come first, and then those that have defaults.
  std::vector<Place> places_;
  std::size_t required_ = 0;
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> positions_;

  std::vector<std::pair<std::filesystem::path, Loader>> unnamed_;
};

Tensor fitted(const Tensor& given, const NamedType& input) {
  // If the shape is wrong too, the error shows the type that the file really has.
  const bool converts = input.type.dtype && input.type.shape.admits(given.shape());
  const Tensor tensor =
      converts ? detail::within([&] { return "input " + detail::in_quotes(input.name); },
                                [&] { return checked_cast(given, input.type.element()); })
               : given;
  detail::check_tensors("input", {input}, {&tensor, 1});
  return tensor;
}

}  // namespace

std::vector<NamedTensor> read_archive(const std::filesystem::path& file) {
  std::vector<NamedTensor> tensors;
  for (const ArchivedArray& array : arrays_in(file)) {
    tensors.push_back(
        {array.name, detail::about_file(file, [&] { return array.load({}).tensor(); })});
  }
  return tensors;
}

std::vector<GivenInput> read_inputs(const Arguments& arguments, Graph& graph) {
  InputMatcher matcher(graph);
  for (const std::string& argument : arguments.inputs) matcher.add(argument);
  return std::move(matcher).finish(graph);
}

std::vector<Tensor> fit_inputs(std::vector<GivenInput> given,
                               const std::vector<NamedType>& inputs) {
  std::vector<Tensor> tensors(given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!given[i].tensor) continue;
    tensors[i] =
        detail::about_file(given[i].file, [&] { return fitted(given[i].tensor, inputs[i]); });
  }
  return tensors;
}

void fill_missing(std::vector<Tensor>& tensors, const std::vector<NamedType>& inputs,
                  const std::function<Datum(const NamedDatumType&, std::size_t)>& make) {
  std::size_t first = 0;
  for (const NamedDatumType& input : datum_types(inputs)) {
    if (!tensors[first]) {
      std::vector<Tensor> parts;
      detail::append_parts(parts, make(input, first), input.type);
      std::ranges::copy(parts, std::span(tensors).subspan(first).begin());
    }
    first += detail::parts_of(input.name, input.type).size();
  }
}

std::vector<Tensor> read_inputs(const Arguments& arguments, const std::vector<NamedType>& inputs) {
  Graph interface;
  for (const auto& [name, type] : inputs) interface.input(name, type);
  return fit_inputs(read_inputs(arguments, interface), inputs);
}

}  // namespace tenon::cli
