/// Lets `bench/engines.py` time a C function without the cost of calling it from Python.

#include <chrono>
#include <span>

using Word = void*;

/// Calls a function of eight words once for each of `seconds`. Returns its first result that is not
/// null, which for ONNX Runtime is an error.
extern "C" Word time_calls(Word (*function)(Word, Word, Word, Word, Word, Word, Word, Word),
                           const Word* words, double* seconds, std::size_t count) {
  using Clock = std::chrono::steady_clock;
  for (double& time : std::span(seconds, count)) {
    const auto start = Clock::now();
    Word status =
        function(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]);
    time = std::chrono::duration<double>(Clock::now() - start).count();
    if (status != nullptr) return status;
  }
  return nullptr;
}
