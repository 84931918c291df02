#include <algorithm>

#include <fmt/core.h>

#include <tenon/io/datum.hpp>
#include <tenon/io/onnx.hpp>

#include "cli/setup.hpp"
#include "core/printable.hpp"
#include "io/file.hpp"
#include "io/json.hpp"
#include "io/values/parts.hpp"
#include "op/attributes.hpp"
#include "runtime/plans.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

/// The defaults are those of ONNX's own test runner.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;

  bool admits(c128 actual, c128 expected) const {
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    if (same(actual.real(), expected.real()) && same(actual.imag(), expected.imag())) return true;
    const double gap = std::abs(actual - expected);
    return std::isfinite(gap) && gap <= absolute + relative * std::abs(expected);
  }
};

Tolerance tolerance_of(const fs::path& folder) {
  const fs::path file = folder / "data.json";
  if (!fs::exists(file)) return {};
  return detail::about_file(file, [&] {
    try {
      const auto json = detail::parse_json(detail::read_file(file));
      return Tolerance{json.value("rtol", Tolerance{}.relative),
                       json.value("atol", Tolerance{}.absolute)};
    } catch (const nlohmann::json::exception& error) {
      fail(error.what());
    }
  });
}

void compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  require(actual.type() == expected.type(), "expected ", expected.type(), ", got ", actual.type());
  if (actual == expected) return;
  const bool is_exact = detail::compute_type(actual.dtype()) <= DType::u64;
  const std::vector<c128> got = actual.to_vector<c128>();
  const std::vector<c128> wanted = expected.to_vector<c128>();
  std::vector<std::size_t> wrong;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (is_exact ? got[i] != wanted[i] : !tolerance.admits(got[i], wanted[i])) wrong.push_back(i);
  }
  if (!wrong.empty()) {
    fail(fmt::format("{} of {} elements differ; element {} is {:.9g}, not {:.9g}", wrong.size(),
                     got.size(), wrong[0], got[wrong[0]].real(), wanted[wrong[0]].real()));
  }
  require(!is_exact, "integers beyond 2^53 differ");
}

/// The order of a map's keys means nothing.
std::map<std::string, Datum> entries_of(const Datum& map) {
  std::map<std::string, Datum> entries;
  const Datum& keys = map.keys();
  for (std::int64_t i = 0; i < keys.shape()[0]; ++i) {
    const Datum key = detail::part_of_array(keys, i, {});
    const bool is_text = key.kind() == Datum::Kind::strings;
    entries[is_text ? detail::in_quotes(key.strings()[0])
                    : detail::concat(key.tensor().to_vector<std::int64_t>()[0])] =
        detail::part_of_array(map.values(), i, {});
  }
  return entries;
}

void compare(const Datum& actual, const Datum& expected, const Tolerance& tolerance) {
  // That has the kind, and the shape or the length.
  require(to_string(actual) == to_string(expected), "expected ", expected, ", got ", actual);
  const auto compare_part = [&](const std::string& place, const Datum& got, const Datum& wanted) {
    detail::within([&] { return place; }, [&] { compare(got, wanted, tolerance); });
  };
  if (actual.kind() == Datum::Kind::tensor) {
    compare(actual.tensor(), expected.tensor(), tolerance);
  } else if (actual.kind() == Datum::Kind::strings) {
    const auto [got, wanted] = std::ranges::mismatch(actual.strings(), expected.strings());
    if (got == actual.strings().end()) return;
    fail("string ", got - actual.strings().begin(), " is ", detail::in_quotes(*got), ", not ",
         detail::in_quotes(*wanted));
  } else if (actual.kind() == Datum::Kind::sequence) {
    for (std::size_t i = 0; i < actual.items().size(); ++i)
      compare_part(detail::concat("item ", i), actual.items()[i], expected.items()[i]);
  } else if (actual.kind() == Datum::Kind::map) {
    std::map<std::string, Datum> got = entries_of(actual);
    for (const auto& [key, wanted] : entries_of(expected))
      compare_part("key " + key, got[key], wanted);
  }
}

std::vector<fs::path> subfolders(const fs::path& folder) {
  std::vector<fs::path> found;
  for (const auto& entry :
       fs::directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (entry.is_directory()) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

std::vector<fs::path> data_sets(const fs::path& folder) {
  std::vector<fs::path> sets = subfolders(folder);
  std::erase_if(sets, [](const fs::path& set) {
    return !set.filename().string().starts_with("test_data_set");
  });
  return sets;
}

/// Unlike `run`, it converts nothing: a case whose types are wrong is a faulty case.
std::vector<Tensor> load_input(const fs::path& file, const NamedDatumType& input) {
  const Datum datum = load_datum(file, input.type);
  std::vector<Tensor> parts;
  detail::about_file(file, [&] {
    detail::append_parts(parts, datum, input.type);
    detail::check_tensors("input", detail::parts_of(input.name, input.type), parts);
  });
  return parts;
}

void check_case(const fs::path& folder, const Registry& registry, const CompileOptions& options) {
  const Model model(load_onnx(folder / "model.onnx", registry), options);
  const Tolerance tolerance = tolerance_of(folder);
  const std::vector<fs::path> sets = data_sets(folder);
  require(!sets.empty(), "it has no test_data_set folder");
  const std::vector<NamedDatumType> input_types = datum_types(model.inputs());
  const std::vector<NamedDatumType> output_types = datum_types(model.outputs());
  for (const fs::path& set : sets) {
    const auto file = [&](std::string_view role, std::size_t i) {
      return set / fmt::format("{}_{}.pb", role, i);
    };
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < input_types.size(); ++i)
      std::ranges::copy(load_input(file("input", i), input_types[i]), std::back_inserter(inputs));
    // The second run finds what the first left in the arena.
    for (int run = 0; run < 2; ++run) {
      const std::vector<Datum> outputs = to_data(model.outputs(), model.run(inputs));
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Datum expected = load_datum(file("output", i), output_types[i].type);
        detail::about_file(file("output", i), [&] { compare(outputs[i], expected, tolerance); });
      }
    }
    for (std::size_t i = 0, part = 0; i < input_types.size(); ++i) {
      for (const Tensor& original : load_input(file("input", i), input_types[i]))
        require(inputs[part++] == original, file("input", i).string(),
                ": a run changed this input");
    }
    const fs::path surplus = file("output", output_types.size());
    require(!fs::exists(surplus), surplus.string(), ": the model has no such output");
  }
}

void find_cases(const fs::path& folder, std::vector<fs::path>& cases) {
  if (fs::exists(folder / "model.onnx") || !data_sets(folder).empty())
    return cases.push_back(folder);
  for (const fs::path& inner : subfolders(folder)) find_cases(inner, cases);
}

}  // namespace

int check(const Arguments& arguments) {
  const CompileOptions options = compile_options(arguments);
  std::vector<fs::path> cases;
  for (const fs::path& folder : arguments.cases) {
    require(fs::is_directory(folder), folder.string(), ": there is no such folder");
    const std::size_t before = cases.size();
    find_cases(folder, cases);
    require(cases.size() > before, folder.string(), ": there is no model.onnx in or below it");
  }

  int passed = 0;
  int failed = 0;
  int skipped = 0;
  for (const fs::path& folder : cases) {
    const std::string name = detail::printable(folder.string());
    try {
      check_case(folder, arguments.registry, options);
      fmt::print("pass  {}\n", name);
      ++passed;
    } catch (const Unsupported& refusal) {
      fmt::print("skip  {}\n      {}\n", name, detail::printable(refusal.what()));
      ++skipped;
    } catch (const std::exception& error) {
      fmt::print("FAIL  {}\n      {}\n", name, detail::printable(error.what()));
      ++failed;
    }
  }
  fmt::print("{} passed, {} failed, {} skipped\n", passed, failed, skipped);
  return failed == 0 && passed > 0 ? 0 : 1;
}

}  // namespace tenon::cli
