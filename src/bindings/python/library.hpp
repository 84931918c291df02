#pragma once

/// A shared library that exports Tenon's C API, as the extension calls it.
///
/// The extension links nothing of Tenon's. So the package's own library and each operator library
/// are used in the same way, and no object of C++ passes between them.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>

#include <tenon/c_api.h>

namespace tenon::python {

namespace nb = nanobind;

// clang-format off
#define TENON_FUNCTIONS(X) \
  X(api_version) X(error_status) X(error_message) X(error_release) X(set_cancel_callback) \
  X(options_create) X(options_add) X(options_release) X(describe_operators) X(text_release) \
  X(graph_load) X(graph_load_bytes) X(graph_of_operator) X(graph_transform) X(graph_inputs) \
  X(graph_outputs) X(graph_describe) X(graph_release) X(backend_create) X(backend_release) \
  X(model_create) X(model_inputs) X(model_outputs) X(model_plan_count) X(model_run) \
  X(model_load) X(model_infer) X(model_enqueue) X(model_wait) X(model_release) \
  X(model_create_taking) \
  X(model_input_data) X(model_output_data) X(model_run_data) X(datum_release) \
  X(stream_create) X(stream_inputs) X(stream_outputs) X(stream_stride) X(stream_run) \
  X(stream_reset) X(stream_release) \
  X(generator_create) X(generator_set_inputs) X(generator_prompt) X(generator_logits) \
  X(generator_length) X(generator_rewind) X(generator_reset) X(generator_release)
// clang-format on

using Options = std::vector<std::pair<std::string, std::string>>;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

class Library {
 public:
  /// The library is never closed, since arrays that it made may outlive everything else.
  explicit Library(const std::string& file);

#define TENON_MEMBER(name) decltype(&tenon_##name) name = nullptr;
  TENON_FUNCTIONS(TENON_MEMBER)
#undef TENON_MEMBER

  /// Raises the error, if there is one.
  void check(tenon_error* error) const;

  /// Calls `work` without the interpreter's lock, and lets Ctrl-C stop it.
  template <class Work>
  void unlocked(const Work& work) const {
    tenon_error* error = nullptr;
    {
      const nb::gil_scoped_release release;
      std::int64_t next_look = 0;
      set_cancel_callback(is_interrupted, &next_look);
      error = work();
      set_cancel_callback(nullptr, nullptr);
    }
    check(error);
  }

  Owned<tenon_options> options(const Options& entries) const;
  /// Releases the text.
  nb::str take_text(char* text) const;

 private:
  static int is_interrupted(void* next_look);
};

/// Decodes UTF-8, with escapes for what is none: a model's names may hold any bytes.
nb::str decoded(const char* text);

}  // namespace tenon::python
