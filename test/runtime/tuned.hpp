#pragma once

/// Compares the tuned back ends with the portable one, and checks which steps they run.

#include "support/allocations.hpp"
#include "support/support.hpp"

namespace tenon::test {

/// The operators of each step, as in "MatMul+Add LayerNorm".
inline std::string steps_of(Context& context, const Tensors& inputs) {
  return detail::join(context.profile(inputs), " ", [](const Context::StepTime& time) {
    return time.step.substr(0, time.step.find(' '));
  });
}

/// On each vector instruction set and on 1 to 3 threads. `steps` are those of one thread.
inline void check_tuned(const Graph& g, const Tensors& inputs, std::optional<std::string> steps,
                        double tolerance = 1e-5) {
  const Tensors expected = run_reference(g, inputs);
  for (const Isa isa : supported_isas()) {
    for (int threads = 1; threads <= 3 && isa != Isa::portable; ++threads) {
      INFO(to_string(isa), " on ", threads, " threads");
      Context context(compile(g, {cpu({threads, isa})}));
      const Tensors outputs = context.run(inputs);
      check_close(outputs, expected, tolerance);
      const std::int64_t before = allocation_count();
      context.run(inputs, outputs);
      const std::int64_t allocated = allocation_count() - before;
      CHECK(allocated == 0);
      check_close(outputs, expected, tolerance);
      if (steps && threads == 1) CHECK(steps_of(context, inputs) == *steps);
    }
  }
}

inline void check_tuned(const Graph& g, const std::string& steps) {
  check_tuned(g, random_inputs(g), steps);
}

}  // namespace tenon::test
