#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <tenon/core/isa.hpp>
#include <tenon/op/registry.hpp>
#include <tenon/runtime/generator.hpp>
#include <tenon/runtime/quantise.hpp>

namespace tenon::cli {

/// `--sweep NAME=FROM:TO[:STEP]`
struct Sweep {
  std::string name;
  std::int64_t from = 0;
  std::int64_t to = 0;
  std::int64_t step = 1;
};

/// The command line, parsed. Each command reads the members that apply to it.
struct Arguments {
  Registry registry;

  std::filesystem::path model;
  std::filesystem::path params;
  /// `[NAME=]FILE`
  std::vector<std::string> inputs;
  /// `INPUT=1,3,224,224` or `DIMENSION=8`
  std::vector<std::string> shapes;
  std::vector<std::filesystem::path> cases;

  int threads = 0;
  std::string device = "cpu";
  bool tf32 = false;
  /// The type that the model is turned to.
  std::optional<DType> half;
  std::optional<Isa> isa;
  bool no_optimise = false;
  bool no_winograd = false;
  bool no_dot_products = false;
  bool round_activations = false;
  /// The name of a dimension.
  std::string stream;
  std::int64_t block = 0;

  std::filesystem::path out = ".";
  std::string format = "npy";
  int runs = 0;
  std::optional<Sweep> sweep;
  /// Files of inputs, each for one run.
  std::vector<std::string> each;
  bool profile = false;
  std::filesystem::path trace;
  bool json = false;
  std::vector<std::string> passes;
  bool dot = false;
  bool plan = false;
  bool html = false;
  std::string op;
  bool markdown = false;

  std::vector<std::int64_t> ids;
  std::int64_t tokens = 0;
  std::vector<std::int64_t> stops;
  Sampling sampling;
  std::filesystem::path encoder;

  /// For a saved plan. Each is `--shape` settings, between semicolons.
  std::vector<std::string> examples;
  std::int64_t capacity = 0;

  QuantiseOptions quantising;

  std::filesystem::path spec;
  bool kernel = false;
  bool scatter = false;
  bool python = false;
  bool force = false;
};

// Each returns the exit status, or throws.
int run(const Arguments& arguments);
int check(const Arguments& arguments);
int bench(const Arguments& arguments);
int generate(const Arguments& arguments);
int inspect(const Arguments& arguments);
int convert(const Arguments& arguments);
int quantise(const Arguments& arguments);
int list_ops(const Arguments& arguments);
int new_op(const Arguments& arguments);

}  // namespace tenon::cli
