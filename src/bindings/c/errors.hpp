#pragma once

/// Keeps exceptions and null pointers from crossing the C API:
///
///     return caught([&] { given(count, "count") = given(model, "model").size(); });

#include <memory>
#include <span>

#include <tenon/c_api.h>
#include <tenon/core/error.hpp>

namespace tenon::bindings {

/// Returns the exception that is being handled as a value.
tenon_error* current_error() noexcept;

template <class Work>
tenon_error* caught(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

[[noreturn]] void refuse_null(const char* parameter);

template <class T>
T& given(T* pointer, const char* parameter) {
  if (pointer == nullptr) refuse_null(parameter);
  return *pointer;
}

inline std::string_view given_text(const char* text, const char* parameter) {
  return &given(text, parameter);
}

/// The pointer may be null if there are no items.
template <class T>
std::span<T> given_list(T* items, std::size_t count, const char* parameter) {
  if (count > 0) given(items, parameter);
  return {items, count};
}

/// Sets `*handle` to a new object with the value that `make` returns, or to null if that throws.
template <class Handle, class Make>
tenon_error* created(Handle** handle, const Make& make) noexcept {
  return caught([&] {
    given(handle, "the place for the new handle") = nullptr;
    *handle = new Handle(make());  // NOLINT(bugprone-unhandled-exception-at-new): it is `caught`.
  });
}

}  // namespace tenon::bindings
