#pragma once

/// The main part of a program of printed models. It knows nothing of Tenon. Each call reads its
/// arguments from the standard input, and writes its error and its outputs to the standard output.
/// A number is 8 bytes, and an array is its length in bytes and then those.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>

namespace driver {

struct Array {
  char* data;
  std::int64_t bytes;
};

inline Array outputs[256];
inline int output_count = 0;

inline void read(void* to, std::int64_t bytes) {
  if (bytes > 0 && std::fread(to, bytes, 1, stdin) != 1) std::abort();
}

inline void write(const char* data, std::int64_t bytes) {
  std::fwrite(&bytes, sizeof bytes, 1, stdout);
  std::fwrite(data, 1, bytes, stdout);
}

/// An array is of exactly its size, so that a sanitizer sees any access beyond it.
template <class Argument>
Argument next() {
  std::int64_t number = 0;
  read(&number, sizeof number);
  if constexpr (std::is_pointer_v<Argument>) {
    char* data = static_cast<char*>(std::malloc(number));
    read(data, number);
    if (!std::is_const_v<std::remove_pointer_t<Argument>>) outputs[output_count++] = {data, number};
    return reinterpret_cast<Argument>(data);
  } else {
    return number;
  }
}

/// Braces evaluate their elements in order, which a function's parentheses need not.
struct Result {
  template <class Model, class Run, class... Arguments>
  Result(Model& model, Run run, Arguments... arguments) : error((model.*run)(arguments...)) {}
  const char* error;
};

template <class Model, class... Arguments>
void call(Model& model, const char* (Model::*run)(Arguments...) noexcept) {
  output_count = 0;
  const char* error = Result{model, run, next<Arguments>()...}.error;
  write(error != nullptr ? error : "", error != nullptr ? std::strlen(error) : 0);
  for (int i = 0; i < output_count; ++i) write(outputs[i].data, outputs[i].bytes);
}

}  // namespace driver
