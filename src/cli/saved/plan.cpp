#include "cli/saved/plan.hpp"

#include <sstream>

#include <tenon/io/plan_file.hpp>

#include "cli/setup.hpp"
#include "cpu/engines.hpp"
#include "io/file.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"
#include "runtime/plans.hpp"

namespace tenon::cli {
namespace {

/// `NAME=SIZES;NAME=SIZES`, each as in `--shape`.
std::vector<Ints> parse_example(const std::string& text, const Graph& model) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, ';');) {
    require(is_shape_setting(part), "expected names and sizes, as in 'x=1,3,97,75;mask=1,7'");
    parts.push_back(part);
  }
  std::vector<Ints> shapes;
  for (const auto& [name, type] : with_shapes(detail::input_types(model), parts)) {
    require(type.shape.is_static(), "it leaves input ", detail::in_quotes(name), " as ", type);
    shapes.push_back(type.shape.sizes());
  }
  return shapes;
}

void check_options(const Arguments& arguments, const Program& program) {
  const detail::Target& target = *program.plans().target();
  const detail::CpuArithmetic saved = detail::arithmetic_of(target.engines(0));
  const std::pair<const char*, bool> options[] = {
      {"--half", arguments.half.has_value()},
      {"--no-optimise", arguments.no_optimise && target.optimise},
      {"--no-winograd", arguments.no_winograd && saved.winograd},
      {"--round-activations", arguments.round_activations && !saved.round_activations},
      {"--params", !arguments.params.empty()}};
  for (const auto& [option, is_too_late] : options)
    require(!is_too_late, option, " cannot change a saved plan; give it to `tenon convert`");
  require(arguments.stream.empty(), "--stream needs the model, not a saved plan");
}

}  // namespace

bool is_plan(const std::filesystem::path& file) { return detail::has_extension(file, ".plan"); }

void convert_to_plan(const Arguments& arguments) {
  PlanOptions options{compile_options(arguments)};
  if (arguments.capacity > 0) options.capacity = arguments.capacity;
  Graph graph = load_model(arguments);
  for (const std::string& text : arguments.examples) {
    detail::within([&] { return "--example " + text; },
                   [&] { options.examples.push_back(parse_example(text, graph)); });
  }
  save_plan(std::move(graph), arguments.out, options);
}

Program load_saved_program(const Arguments& arguments, const Backend& backend) {
  Program program = load_plan(arguments.model, backend, arguments.registry);
  check_options(arguments, program);
  return program;
}

Generator load_saved_generator(const Arguments& arguments, const Backend& backend) {
  require(arguments.shapes.empty(),
          "--shape cannot change a saved plan; give it to `tenon convert`");
  Generator generator =
      load_generator(arguments.model, arguments.sampling, backend, arguments.registry);
  check_options(arguments, generator.program());
  return generator;
}

}  // namespace tenon::cli
