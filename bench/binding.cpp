/// Times the binding of a model to sizes that it has not met, against the runs at those sizes:
///
///     binding MODEL.onnx FROM TO STEP
///
/// Each open dimension of the inputs takes the sizes in turn, except for a first one, which is 1.
/// Every binding follows a run, so it finds the caches as cold as a server's would.

#include <algorithm>
#include <cstdio>
#include <ctime>

#include <tenon/tenon.hpp>

#include "runtime/storage.hpp"

namespace {

using namespace tenon;

/// Processor time, which other programs on the machine disturb less than they do the clock.
template <class Work>
double milliseconds_of(const Work& work) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return 1e3 * static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_nsec);
  };
  const double start = now();
  work();
  return now() - start;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

std::vector<Tensor> inputs_of(const Program& program, std::int64_t size) {
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : program.inputs()) {
    Ints shape;
    for (const Dim& dim : type.shape)
      shape.push_back(dim.known() ? dim.size() : (shape.empty() ? 1 : size));
    inputs.push_back(Tensor::random(type.element(), shape, 1));
  }
  return inputs;
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 5, "usage: binding MODEL.onnx FROM TO STEP");
  const std::int64_t from = std::stoll(argv[2]);
  const std::int64_t to = std::stoll(argv[3]);
  const std::int64_t step = std::stoll(argv[4]);
  require(step > 0 && from + step <= to, "it needs at least two sizes");
  detail::Storage storage(compile(load_onnx(argv[1]), {cpu({.threads = 1})}));
  std::vector<double> bindings;
  std::vector<double> runs;
  for (std::int64_t size = to; size >= from; size -= step) {
    std::vector<Tensor> tensors = inputs_of(storage.program(), size);
    const double binding = milliseconds_of([&] { storage.bind(tensors); });
    for (std::size_t i = 0; i < storage.program().outputs().size(); ++i) {
      require(storage.activation().plan().outputs[i].place.is_sized_ahead,
              "the sizes of the outputs must not depend on data");
      const auto& [dtype, shape] = storage.activation().output_extent(i);
      tensors.emplace_back(dtype, shape);
    }
    std::ranges::transform(tensors, storage.given().begin(), &Tensor::data);
    const double run = milliseconds_of([&] { storage.run_from_host([&] { storage.run_plan(); }); });
    // The first makes the plan.
    if (size == to) continue;
    bindings.push_back(binding);
    runs.push_back(run);
  }
  std::printf("%zu instructions, binding %.3f ms, run %.2f ms: %.1f%%\n",
              storage.activation().plan().instructions.size(), median(bindings), median(runs),
              100 * median(bindings) / median(runs));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
