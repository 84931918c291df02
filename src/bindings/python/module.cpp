/// `tenon._core`: a class for each handle of the C API. `tenon/_core.pyi` has their types.

#include <bit>
#include <variant>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/data.hpp"

namespace tenon::python {
namespace {

template <class T>
struct Handle {
  Library library;
  Owned<T> owned;

  T* get() const { return owned.get(); }
};

using Graph = Handle<tenon_graph>;
using Model = Handle<tenon_model>;
using Stream = Handle<tenon_stream>;
using Generator = Handle<tenon_generator>;
using Backend = Handle<tenon_backend>;

/// Calls `create(options, &handle)`, which may take long.
template <class T, class Create>
Handle<T> create(const Library& library, const Options& options, void (*release)(T*),
                 const Create& create) {
  const Owned<tenon_options> converted = library.options(options);
  T* made = nullptr;
  library.unlocked([&] { return create(converted.get(), &made); });
  return {library, {made, release}};
}

/// The method of a graph that makes a model, a stream or a generator.
template <auto Create, auto Release>
auto compiled(const Graph& graph, const Backend& backend, const Options& options) {
  const Library& library = graph.library;
  if (backend.library.api_version != library.api_version)
    throw nb::value_error("the back end belongs to another library");
  return create(library, options, library.*Release, [&](const tenon_options* chosen, auto** made) {
    return (library.*Create)(graph.get(), backend.get(), chosen, made);
  });
}

template <auto Get, class T>
nb::list ports(const Handle<T>& self) {
  const tenon_port* first = nullptr;
  std::size_t count = 0;
  self.library.check((self.library.*Get)(self.get(), &first, &count));
  nb::list list;
  for (const tenon_port& port : std::span(first, count)) list.append(described(port));
  return list;
}

template <auto Get>
nb::list data_types(const Model& self) {
  const tenon_datum_type* first = nullptr;
  std::size_t count = 0;
  self.library.check((self.library.*Get)(self.get(), &first, &count));
  return described(std::span(first, count));
}

nb::object run_data(const Model& self, const nb::list& values, nb::handle names) {
  const DataViews inputs(values, names);
  tenon_datum* results = nullptr;
  self.library.unlocked([&] {
    return self.library.model_run_data(self.get(), inputs.data(), inputs.names(), inputs.size(),
                                       &results);
  });
  return take_data({results, self.library.datum_release});
}

template <class Value, auto Get, class T>
Value number(const Handle<T>& self) {
  Value value{};
  self.library.check((self.library.*Get)(self.get(), &value));
  return value;
}

template <auto Act, class T>
void act(const Handle<T>& self) {
  self.library.unlocked([&] { return (self.library.*Act)(self.get()); });
}

template <auto Run, class T>
void run_into(Results& results, const Handle<T>& self, const nb::list& arrays, nb::handle names) {
  const Views inputs(arrays, names);
  self.library.unlocked([&] {
    return (self.library.*Run)(self.get(), inputs.data(), inputs.names(), inputs.size(),
                               results.data(), results.size());
  });
}

template <auto Run, class T>
nb::list run(const Handle<T>& self, const nb::list& arrays, nb::handle names, std::size_t outputs,
             bool for_numpy) {
  Results results(outputs);
  run_into<Run>(results, self, arrays, names);
  return results.take_arrays(for_numpy);
}

/// A dtype, and for each axis a size or a name.
using InputType = std::pair<tenon_dtype, std::vector<std::variant<std::int64_t, std::string>>>;

Graph graph_of_operator(const Library& library, const std::string& name, const Options& attributes,
                        const std::vector<InputType>& inputs) {
  std::vector<std::vector<std::int64_t>> sizes(inputs.size());
  std::vector<std::vector<const char*>> names(inputs.size());
  std::vector<tenon_port> described;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& axis : inputs[i].second) {
      const auto* text = std::get_if<std::string>(&axis);
      sizes[i].push_back(text != nullptr ? -1 : std::get<std::int64_t>(axis));
      names[i].push_back(text != nullptr ? text->c_str() : "");
    }
    described.push_back({"", inputs[i].first, static_cast<std::int32_t>(sizes[i].size()),
                         sizes[i].data(), names[i].data()});
  }
  return create(library, attributes, library.graph_release, [&](auto chosen, auto made) {
    return library.graph_of_operator(name.c_str(), chosen, described.data(), described.size(),
                                     made);
  });
}

void define_library(nb::module_& module) {
  nb::class_<Backend>(module, "Backend").doc() = "A device and its threads.";
  nb::class_<Library>(module, "Library")
      .def(nb::init<std::string>())
      .def("operators",
           [](const Library& self) {
             char* text = nullptr;
             self.check(self.describe_operators(&text));
             return self.take_text(text);
           })
      .def("backend",
           [](const Library& self, const Options& options) {
             return create(self, options, self.backend_release, self.backend_create);
           })
      .def("load",
           [](const Library& self, const nb::bytes& file, const Options& options) {
             return create(self, options, self.graph_release,
                           [&, path = file.c_str()](auto chosen, auto made) {
                             return self.graph_load(path, chosen, made);
                           });
           })
      .def("load_plan",
           [](const Library& self, const nb::bytes& file, const Backend& backend) {
             return create(self, {}, self.model_release,
                           [&, path = file.c_str()](auto /*chosen*/, auto made) {
                             return self.model_load(path, backend.get(), made);
                           });
           })
      .def("load_bytes",
           [](const Library& self, const nb::bytes& bytes, const Options& options) {
             return create(self, options, self.graph_release,
                           [&, data = bytes.data(), size = bytes.size()](auto chosen, auto made) {
                             return self.graph_load_bytes(data, size, chosen, made);
                           });
           })
      .def("graph_of_operator", graph_of_operator);
}

void define_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def("inputs", ports<&Library::graph_inputs, tenon_graph>)
      .def("outputs", ports<&Library::graph_outputs, tenon_graph>)
      .def("describe",
           [](const Graph& self, const char* format) {
             char* text = nullptr;
             self.library.check(self.library.graph_describe(self.get(), format, &text));
             return self.library.take_text(text);
           })
      .def("transform",
           [](const Graph& self, const char* transform, const Options& options) {
             const Library& library = self.library;
             return create(library, options, library.graph_release, [&](auto chosen, auto made) {
               return library.graph_transform(self.get(), transform, chosen, made);
             });
           })
      .def("model", compiled<&Library::model_create, &Library::model_release>)
      .def("into_model", compiled<&Library::model_create_taking, &Library::model_release>)
      .def("stream", compiled<&Library::stream_create, &Library::stream_release>)
      .def("generator", compiled<&Library::generator_create, &Library::generator_release>);
}

void define_model(nb::module_& module) {
  const auto names = nb::arg().none();
  nb::class_<Model>(module, "Model")
      .def("inputs", ports<&Library::model_inputs, tenon_model>)
      .def("outputs", ports<&Library::model_outputs, tenon_model>)
      .def("input_data", data_types<&Library::model_input_data>)
      .def("output_data", data_types<&Library::model_output_data>)
      .def("run_data", run_data, nb::arg(), names)
      .def("plan_count", number<int, &Library::model_plan_count, tenon_model>)
      .def("address",
           [](const Model& self) { return reinterpret_cast<std::uintptr_t>(self.get()); })
      .def("run", run<&Library::model_run, tenon_model>, nb::arg(), names, nb::arg(), nb::arg())
      .def(
          "infer",
          [](const Model& self, const nb::list& arrays, nb::handle named, std::size_t outputs) {
            Results results(outputs);
            run_into<&Library::model_infer>(results, self, arrays, named);
            return results.types();
          },
          nb::arg(), names, nb::arg())
      .def(
          "enqueue",
          [](const Model& self, const nb::list& arrays, nb::handle named, const nb::list& targets,
             std::uintptr_t stream) {
            const Views inputs(arrays, named);
            const Views outputs(targets);
            self.library.unlocked([&] {
              return self.library.model_enqueue(self.get(), inputs.data(), inputs.names(),
                                                inputs.size(), outputs.data(), outputs.size(),
                                                std::bit_cast<void*>(stream));
            });
          },
          nb::arg(), names, nb::arg(), nb::arg())
      .def("wait", act<&Library::model_wait, tenon_model>);

  nb::class_<Stream>(module, "Stream")
      .def("inputs", ports<&Library::stream_inputs, tenon_stream>)
      .def("outputs", ports<&Library::stream_outputs, tenon_stream>)
      .def("stride", number<std::int64_t, &Library::stream_stride, tenon_stream>)
      .def("run", run<&Library::stream_run, tenon_stream>, nb::arg(), names, nb::arg(), nb::arg())
      .def("reset", act<&Library::stream_reset, tenon_stream>);
}

void define_generator(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def("set_inputs",
           [](const Generator& self, const nb::list& arrays, const nb::list& names) {
             const Views inputs(arrays, names);
             self.library.check(self.library.generator_set_inputs(self.get(), inputs.data(),
                                                                  inputs.names(), inputs.size()));
           })
      .def("prompt",
           [](const Generator& self, const std::vector<std::int64_t>& ids) {
             std::int64_t next = 0;
             self.library.unlocked([&] {
               return self.library.generator_prompt(self.get(), ids.data(), ids.size(), &next);
             });
             return next;
           })
      .def("logits",
           [](const Generator& self) -> nb::object {
             Results results(1);
             self.library.check(self.library.generator_logits(self.get(), results.data()));
             return results.take_arrays(true)[0];
           })
      .def("length", number<std::int64_t, &Library::generator_length, tenon_generator>)
      .def("rewind",
           [](const Generator& self, std::int64_t length) {
             self.library.check(self.library.generator_rewind(self.get(), length));
           })
      .def("reset", act<&Library::generator_reset, tenon_generator>);
}

}  // namespace
}  // namespace tenon::python

NB_MODULE(_core, module) {  // NOLINT: the names are the macro's.
  // Caches keep models until the process ends.
  nanobind::set_leak_warnings(false);
  tenon::python::define_library(module);
  tenon::python::define_graph(module);
  tenon::python::define_model(module);
  tenon::python::define_generator(module);
}
