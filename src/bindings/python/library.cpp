#include "bindings/python/library.hpp"

#include <cstring>
#include <ctime>

#include <dlfcn.h>
#include <unistd.h>

namespace tenon::python {
namespace {

[[noreturn]] void raise_error(const char* type, const char* message) {
  PyErr_SetObject(nb::module_::import_("tenon._errors").attr(type).ptr(), decoded(message).ptr());
  throw nb::python_error();
}

/// This clock is coarse, but takes only a few nanoseconds to read.
std::int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

Library::Library(const std::string& file) {
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) raise_error("Error", dlerror());
  const auto find = [&](const char* name) {
    void* found = dlsym(handle, name);
    if (found != nullptr) return found;
    raise_error("Error",
                (file + " is no operator library for this Tenon: it lacks " + name).c_str());
  };
#define TENON_FIND(name) name = reinterpret_cast<decltype(name)>(find("tenon_" #name));
  TENON_FUNCTIONS(TENON_FIND)
#undef TENON_FIND
}

void Library::check(tenon_error* error) const {
  if (error == nullptr) return;
  const Owned<tenon_error> owned(error, error_release);
  const tenon_status status = error_status(error);
  // A signal's handler has raised an exception.
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (status == TENON_OUT_OF_MEMORY) throw std::bad_alloc();
  raise_error(status == TENON_UNSUPPORTED ? "Unsupported" : "Error", error_message(error));
}

/// Python runs signals' handlers only on its main thread, and with the lock. Taking that may mean
/// waiting for another thread, so a short run never does, and a long one seldom.
int Library::is_interrupted(void* next_look) {
  constexpr std::int64_t interval = 50;
  auto& next = *static_cast<std::int64_t*>(next_look);
  const std::int64_t now = milliseconds();
  if (now < next) return 0;
  if (std::exchange(next, now + interval) == 0 || gettid() != getpid()) return 0;
  const nb::gil_scoped_acquire lock;
  return PyErr_CheckSignals();
}

Owned<tenon_options> Library::options(const Options& entries) const {
  tenon_options* made = nullptr;
  check(options_create(&made));
  Owned<tenon_options> owned(made, options_release);
  for (const auto& [key, value] : entries) check(options_add(made, key.c_str(), value.c_str()));
  return owned;
}

nb::str Library::take_text(char* text) const {
  const Owned<char> owned(text, text_release);
  return decoded(text);
}

nb::str decoded(const char* text) {
  const auto size = static_cast<Py_ssize_t>(std::strlen(text));
  PyObject* made = PyUnicode_DecodeUTF8(text, size, "backslashreplace");
  if (made == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(made);
}

}  // namespace tenon::python
