#include <algorithm>

#include <fmt/format.h>

#include <tenon/runtime/generator.hpp>

#include "cli/inputs.hpp"
#include "cli/json.hpp"
#include "cli/saved/plan.hpp"
#include "cli/setup.hpp"
#include "cli/terminal/progress.hpp"
#include "cli/timing.hpp"
#include "op/attributes.hpp"

namespace tenon::cli {
namespace {

bool has_name(const std::vector<NamedType>& types, std::string_view name) {
  return std::ranges::count(types, name, &NamedType::name) > 0;
}

/// The tensors on the command line, for inputs of these types. Those not given are left out.
NamedTensors given_inputs(const Arguments& arguments, const std::vector<NamedType>& types) {
  const std::vector<Tensor> tensors = read_inputs(arguments, types);
  NamedTensors named;
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (tensors[i]) named.emplace(types[i].name, tensors[i]);
  }
  return named;
}

NamedTensors picked(NamedTensors tensors, const std::vector<NamedType>& wanted) {
  std::erase_if(tensors, [&](const auto& each) { return !has_name(wanted, each.first); });
  return tensors;
}

/// Runs the encoder, and returns its results under the names of the decoder's inputs.
NamedTensors encoded(const Model& encoder, const NamedTensors& inputs,
                     const std::vector<NamedType>& wanted) {
  NamedTensors results = encoder.run_named(picked(inputs, encoder.inputs()));
  // These two are the names of Hugging Face's exports.
  if (results.contains("last_hidden_state"))
    results.emplace("encoder_hidden_states", results["last_hidden_state"]);
  if (inputs.contains("attention_mask"))
    results.emplace("encoder_attention_mask", inputs.at("attention_mask"));
  return picked(std::move(results), wanted);
}

}  // namespace

int generate(const Arguments& arguments) {
  const CompileOptions compilation = compile_options(arguments);
  const GeneratorOptions options{std::ssize(arguments.ids) + arguments.tokens, arguments.sampling,
                                 compilation.backend, compilation.optimise};
  std::unique_ptr<Generator> decoder;
  std::optional<Model> encoder;
  const double load_ms = milliseconds([&] {
    decoder = std::make_unique<Generator>(is_plan(arguments.model)
                                              ? load_saved_generator(arguments, options.backend)
                                              : Generator(load_model(arguments), options));
    if (arguments.encoder.empty()) return;
    Arguments own;
    own.registry = arguments.registry;
    own.model = arguments.encoder;
    encoder = is_plan(own.model) ? Model(load_saved_program(own, options.backend))
                                 : Model(load_model(own), compilation);
  });
  Generator& generator = *decoder;

  std::vector<NamedType> takers = encoder ? encoder->inputs() : std::vector<NamedType>();
  for (const NamedType& input : generator.other_inputs()) {
    if (!has_name(takers, input.name)) takers.push_back(input);
  }
  const NamedTensors inputs = given_inputs(arguments, takers);
  const double encoder_ms = milliseconds([&] {
    if (encoder) generator.set_inputs(encoded(*encoder, inputs, generator.other_inputs()));
  });
  generator.set_inputs(picked(inputs, generator.other_inputs()));

  std::vector<std::int64_t> ids;
  ids.reserve(arguments.tokens);
  const double prompt_ms = milliseconds([&] { ids.push_back(generator.prompt(arguments.ids)); });
  double steps_ms = 0;
  double last_ms = 0;
  for (Progress progress; std::ssize(ids) < arguments.tokens &&
                          std::ranges::count(arguments.stops, ids.back()) == 0;) {
    progress.show("generating", ids.size(), arguments.tokens);
    steps_ms += last_ms = milliseconds([&] { ids.push_back(generator.step(ids.back())); });
  }

  const double prompt_rate = 1e3 * static_cast<double>(arguments.ids.size()) / prompt_ms;
  const double step_rate =
      ids.size() > 1 ? 1e3 * static_cast<double>(ids.size() - 1) / steps_ms : 0;
  if (!arguments.json) {
    fmt::print("{}\n", fmt::join(ids, ","));
    fmt::print(stderr, "{:.4g} tokens/s in the prompt, and {:.4g} after it\n", prompt_rate,
               step_rate);
    return 0;
  }
  print_json({{"ids", ids},
              {"prompt_tokens_per_s", prompt_rate},
              {"tokens_per_s", step_rate},
              {"last_token_ms", last_ms},
              {"load_ms", load_ms},
              {"encoder_ms", encoder_ms},
              {"total_ms", encoder_ms + prompt_ms + steps_ms},
              {"plans",
               generator.program().plan_count() + (encoder ? encoder->program().plan_count() : 0)},
              {"peak_bytes", peak_resident_bytes()},
              {"backend", to_string(options.backend)}});
  return 0;
}

}  // namespace tenon::cli
