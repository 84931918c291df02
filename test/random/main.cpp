/// usage: random_graphs FIRST COUNT [cuda | export FOLDER]
///
/// Judges Tenon's results on random graphs by the oracle, for COUNT seeds from FIRST on. With
/// `export` it writes them in ONNX's test layout instead, for test/agreement/random_graphs.py.

#include <iostream>

#include <tenon/tenon.hpp>

#include "hunt.hpp"

namespace tenon::test {
namespace {

using detail::concat;

/// Only cases whose results do not hang on rounding, or on what ONNX leaves open about NaN.
void export_case(std::uint64_t seed, const std::filesystem::path& parent) {
  const Case subject = make_case(recipe_for(seed));
  const std::optional<Oracle> oracle = oracle_for(subject);
  if (!oracle || !oracle->is_well_conditioned(1e-4)) return;
  const std::filesystem::path folder = parent / concat(seed);
  std::filesystem::create_directories(folder / "test_data_set_0");
  const auto save = [&](std::string_view role, const Tensors& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      save_tensor(folder / "test_data_set_0" / concat(role, "_", i, ".pb"), tensors[i]);
    }
  };
  try {
    save_onnx(subject.graph, folder / "model.onnx");
    save("input", subject.inputs);
    save("output", run_plainly(subject));
  } catch (const Unsupported&) {
    std::filesystem::remove_all(folder);
  }
}

int run_command(const std::vector<std::string>& words) {
  const bool exports = words.size() == 4 && words[2] == "export";
  const bool on_gpu = words.size() == 3 && words[2] == "cuda";
  require(words.size() == 2 || exports || on_gpu,
          "usage: random_graphs FIRST COUNT [cuda | export FOLDER]");
  const std::uint64_t first = std::stoull(words[0]);
  const std::uint64_t last = first + std::stoull(words[1]);
  const auto for_each_seed = [&](const auto& action) {
    for (std::uint64_t seed = first; seed < last; ++seed) {
      detail::within([&] { return concat("seed ", seed); }, [&] { action(seed); });
    }
  };
  if (exports) {
    for_each_seed([&](std::uint64_t seed) { export_case(seed, words[3]); });
    return 0;
  }
  Hunt hunt(on_gpu ? ways_on_cuda() : ways_on_cpu(),
            on_gpu ? HalfRounding::around_products : HalfRounding::where_stored);
  for_each_seed([&](std::uint64_t seed) { hunt.try_seed(seed); });
  return hunt.report() ? 0 : 1;
}

}  // namespace
}  // namespace tenon::test

int main(int argc, char** argv) try {
  return tenon::test::run_command({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
