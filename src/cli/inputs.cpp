#include "cli/inputs.hpp"

#include <algorithm>
#include <map>

#include <tenon/graph/optional_inputs.hpp>
#include <tenon/io/tensor_file.hpp>

#include "cli/checked_cast.hpp"
#include "cli/npz.hpp"
#include "io/file.hpp"
#include "op/attributes.hpp"
#include "runtime/plans.hpp"

namespace tenon::cli {
namespace {

struct ArchivedArray {
  std::string name;
  std::function<Tensor()> load;
};

/// An `.npz` may hold other things than tensors, so its arrays are only read when they are needed.
std::vector<ArchivedArray> arrays_in(const std::filesystem::path& file) {
  std::vector<ArchivedArray> arrays;
  if (!detail::has_extension(file, ".npz")) {
    for (const NamedTensor& array : load_arrays(file)) {
      arrays.push_back({array.name, [array] { return array.tensor; }});
    }
    return arrays;
  }
  const auto archive = detail::about_file(file, [&] { return std::make_shared<const Npz>(file); });
  for (const Npz::Array& array : archive->arrays()) {
    const auto load = [archive, array] {
      return detail::within([&] { return "array " + detail::in_quotes(array.name); },
                            [&] { return archive->load(array); });
    };
    arrays.push_back({array.name, load});
  }
  return arrays;
}

/// Finds the input that each file or array is meant for.
class InputMatcher {
 public:
  explicit InputMatcher(const Graph& graph) : required_(graph.inputs().size()) {
    for (const std::vector<NodeId>& nodes : {graph.inputs(), optional_inputs(graph)}) {
      for (const NodeId id : nodes) {
        positions_.emplace(graph[id].name, names_.size());
        names_.push_back(graph[id].name);
      }
    }
    given_.resize(names_.size());
  }

  /// `FILE` or `NAME=FILE`.
  void add(const std::string& argument) {
    const std::optional<std::size_t> length = name_length(argument);
    const std::filesystem::path file = length ? argument.substr(*length + 1) : argument;
    const bool is_archive =
        detail::has_extension(file, ".npz") || detail::has_extension(file, ".safetensors");
    if (length) {
      const std::string name = argument.substr(0, *length);
      GivenInput& place = place_of(name);
      place = {file, is_archive ? pick_array(file, name) : load_tensor(file)};
    } else if (is_archive) {
      const std::vector<ArchivedArray> arrays = arrays_in(file);
      detail::about_file(file, [&] { add_arrays(file, arrays); });
    } else {
      unnamed_.push_back({file, load_tensor(file)});
    }
  }

  std::vector<GivenInput> finish(Graph& graph) && {
    place_unnamed();
    std::vector<std::string> exposed;
    std::vector<GivenInput> inputs;
    for (std::size_t i = 0; i < given_.size(); ++i) {
      if (i >= required_ && !given_[i].tensor) continue;
      if (i >= required_) exposed.push_back(names_[i]);
      inputs.push_back(std::move(given_[i]));
    }
    if (!exposed.empty()) graph = expose_inputs(graph, exposed);
    return inputs;
  }

 private:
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

  GivenInput& place_of(const std::string& name) {
    const auto found = positions_.find(name);
    if (found == positions_.end()) fail(no_input_named(name));
    require(!given_[found->second].tensor, "input ", detail::in_quotes(name), " is given twice");
    return given_[found->second];
  }

  static Tensor pick_array(const std::filesystem::path& file, const std::string& name) {
    const std::vector<ArchivedArray> arrays = arrays_in(file);
    return detail::about_file(file, [&] {
      const auto found = arrays.size() == 1 ? arrays.begin()
                                            : std::ranges::find(arrays, name, &ArchivedArray::name);
      require(found != arrays.end(), "none of its ", arrays.size(), " arrays is named ",
              detail::in_quotes(name));
      return found->load();
    });
  }

  void add_arrays(const std::filesystem::path& file, const std::vector<ArchivedArray>& arrays) {
    int without_keyword = 0;
    for (const ArchivedArray& array : arrays) {
      if (positions_.contains(array.name)) {
        GivenInput& place = place_of(array.name);
        place = {file, array.load()};
      } else if (array.name == detail::concat("arr_", without_keyword)) {
        // NumPy numbers the arrays that `savez` was given by position.
        ++without_keyword;
        unnamed_.push_back({file, array.load()});
      } else {
        // Skipping it would hide a misspelt name of an optional input.
        fail(no_input_named(array.name), "; NAME=FILE takes a single array");
      }
    }
  }

  /// They go to the required inputs that are left, in order.
  void place_unnamed() {
    std::size_t next = 0;
    for (GivenInput& input : unnamed_) {
      while (next < required_ && given_[next].tensor) ++next;
      require(next < required_, input.file.string(), ": the model takes only ", required_,
              " input(s)", required_ < given_.size() ? " in order; name an optional one" : "");
      given_[next] = std::move(input);
    }
  }

  /// The required inputs come first, and then the optional ones.
  std::size_t required_;
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> positions_;
  std::vector<GivenInput> given_;

  std::vector<GivenInput> unnamed_;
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
    tensors.push_back({array.name, detail::about_file(file, array.load)});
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

std::vector<Tensor> read_inputs(const Arguments& arguments, const std::vector<NamedType>& inputs) {
  Graph interface;
  for (const auto& [name, type] : inputs) interface.input(name, type);
  return fit_inputs(read_inputs(arguments, interface), inputs);
}

}  // namespace tenon::cli
