#include <charconv>
#include <cstdio>
#include <map>

#include <CLI/CLI.hpp>

#include <tenon/cli.hpp>
#include <tenon/version.hpp>

#include "cli/setup.hpp"
#include "cli/terminal/completion.hpp"
#include "core/limits.hpp"
#include "core/printable.hpp"

namespace tenon::cli {
namespace {

constexpr int refused = 1;
constexpr int wrong_usage = 2;

void add_limits(CLI::App& command, Arguments& arguments) {
  const auto set = [&arguments](const std::vector<std::string>& settings) {
    Limits limits = arguments.registry.limits();
    for (const std::string& text : settings) {
      const auto* named = std::ranges::find_if(detail::limit_names, [&](const auto& each) {
        return text.starts_with(detail::concat(each.first, "="));
      });
      const char* end = text.data() + text.size();
      if (named != std::end(detail::limit_names)) {
        const auto read =
            std::from_chars(&text[named->first.size() + 1], end, limits.*named->second);
        if (read.ec == std::errc() && read.ptr == end) continue;
      }
      const auto name = [](const auto& each) { return each.first; };
      throw CLI::ValidationError("--limit", "expected NAME=NUMBER, for one of " +
                                                detail::join(detail::limit_names, ", ", name));
    }
    arguments.registry = arguments.registry.with_limits(limits);
  };
  command
      .add_option_function<std::vector<std::string>>("--limit", set, "How much a model may ask for")
      ->type_name("NAME=NUMBER")
      ->allow_extra_args(false);
}

void add_model(CLI::App& command, Arguments& arguments) {
  add_limits(command, arguments);
  command
      .add_option("MODEL", arguments.model,
                  "An .onnx file, a .json of Tenon's or MXNet's, or a .plan")
      ->required();
  command
      .add_option("--params", arguments.params,
                  "The arrays of a .json; by default, those beside it")
      ->type_name("FILE");
  const CLI::Validator is_shape(
      [](const std::string& text) {
        return is_shape_setting(text)
                   ? ""
                   : "expected a name and sizes, as in input=1,3,224,224 or batch=8";
      },
      "");
  command
      .add_option("--shape", arguments.shapes,
                  "The shape of an input, or the size of a named dimension")
      ->type_name("NAME=1,3,224,224")
      ->allow_extra_args(false)
      ->check(is_shape);
}

void add_inputs(CLI::App& command, Arguments& arguments) {
  command
      .add_option("INPUTS", arguments.inputs,
                  ".npy or .pb tensors, by name or in order, or a .npz or .safetensors of them")
      ->type_name("[NAME=]FILE");
}

void add_backend(CLI::App& command, Arguments& arguments) {
  std::map<std::string, Isa> isas;
  for (const Isa isa : {Isa::portable, Isa::baseline, Isa::avx2, Isa::avx512, Isa::neon}) {
    isas[to_string(isa)] = isa;
  }
  command.add_option("--threads", arguments.threads, "By default, one for each core")
      ->check(CLI::Range(1, 1024));
  command.add_option("--device", arguments.device)->check(CLI::IsMember({"cpu", "cuda"}));
  command.add_flag("--tf32", arguments.tf32, "Let a GPU multiply f32 with 11 bits of precision");
  command
      .add_option_function<std::string>(
          "--isa", [&arguments, isas](const std::string& name) { arguments.isa = isas.at(name); },
          "By default, the fastest that the processor has")
      ->check(CLI::IsMember(isas));
  command.add_flag("--no-dot-products", arguments.no_dot_products,
                   "Multiply bytes without VNNI or NEON's dot product");
  command.add_flag("--round-activations", arguments.round_activations,
                   "Let products with weights in blocks round their inputs to 8 bits");
  command.add_flag("--no-optimise", arguments.no_optimise, "Run each node as it was written");
  command.add_flag("--no-winograd", arguments.no_winograd, "Convolve more slowly and more exactly");
}

void add_half(CLI::App& command, Arguments& arguments) {
  const auto set = [&arguments](const std::string& name) {
    arguments.half = name == "f16" ? DType::f16 : DType::bf16;
  };
  command.add_option_function<std::string>("--half", set, "Turn an f32 model to half precision")
      ->check(CLI::IsMember({"f16", "bf16"}));
}

void add_plan_options(CLI::App& command, Arguments& arguments) {
  add_backend(command, arguments);
  add_half(command, arguments);
  command
      .add_option("--example", arguments.examples,
                  "Sizes that OUT.plan must take, if they are open")
      ->type_name("'NAME=SIZES;...'")
      ->allow_extra_args(false);
  command
      .add_option("--capacity", arguments.capacity,
                  "The most tokens for a decoder's OUT.plan; by default 2048")
      ->check(CLI::Range(1, 1 << 24));
}

void add_streaming(CLI::App& command, Arguments& arguments) {
  CLI::Option* block = command.add_option("--block", arguments.block, "The steps of one call")
                           ->check(CLI::Range(1, 1 << 24));
  block->needs(
      command.add_option("--stream", arguments.stream, "Run in blocks along this dimension")
          ->type_name("AXIS")
          ->needs(block));
}

Sweep parse_sweep(const std::string& text) {
  constexpr std::int64_t most_sizes = 10'000'000;
  const std::size_t equals = text.rfind('=');
  Sweep sweep{text.substr(0, equals)};
  const char* next = text.data() + equals;
  const char* end = text.data() + text.size();
  int count = 0;
  for (std::int64_t* number : {&sweep.from, &sweep.to, &sweep.step}) {
    if (equals == std::string::npos || next == end || *next != (count == 0 ? '=' : ':')) break;
    const auto read = std::from_chars(next + 1, end, *number);
    if (read.ec != std::errc()) break;
    next = read.ptr;
    ++count;
  }
  if (count < 2 || next != end || sweep.from < 0 || sweep.to < sweep.from || sweep.step < 1 ||
      sweep.to >= std::numeric_limits<std::int32_t>::max() ||
      (sweep.to - sweep.from) / sweep.step >= most_sizes) {
    throw CLI::ValidationError("--sweep",
                               "expected a dimension and rising sizes, as in length=4:256:4");
  }
  return sweep;
}

void add_timing(CLI::App& command, Arguments& arguments) {
  CLI::Option* runs =
      command.add_option("--runs", arguments.runs, "By default, about a second's worth")
          ->check(CLI::Range(1, 100'000'000));
  CLI::Option* profile =
      command.add_flag("--profile", arguments.profile, "Time each step and each operator too");
  CLI::Option* trace =
      command.add_option("--trace", arguments.trace, "Write those times for Perfetto")
          ->type_name("FILE");
  CLI::Option* sweep =
      command
          .add_option_function<std::string>(
              "--sweep",
              [&arguments](const std::string& text) { arguments.sweep = parse_sweep(text); },
              "Run each of these sizes of a dimension once")
          ->type_name("NAME=FROM:TO[:STEP]");
  CLI::Option* each = command.add_option("--each", arguments.each, "Run each of these inputs once")
                          ->type_name("FILE")
                          ->excludes(sweep);
  for (CLI::Option* other : {runs, profile, trace, command.get_option("--stream")})
    other->excludes(sweep, each);
  command.add_flag("--json", arguments.json);
}

void add_generation(CLI::App& command, Arguments& arguments) {
  const auto add_ids = [&](const char* name, std::vector<std::int64_t>& ids, const char* summary) {
    return command.add_option(name, ids, summary)
        ->type_name("1,2,3")
        ->allow_extra_args(false)
        ->delimiter(',');
  };
  add_ids("--ids", arguments.ids, "The tokens of the prompt")->required();
  add_ids("--stop", arguments.stops, "Tokens that end the text");
  command.add_option("--tokens", arguments.tokens, "How many to generate")
      ->required()
      ->check(CLI::Range(1, 1 << 24));
  command.add_option("--encoder", arguments.encoder, "A model whose results the decoder takes")
      ->type_name("MODEL");
  command.add_option("--temperature", arguments.sampling.temperature,
                     "By default 0, which is greedy");
  command.add_option("--top-k", arguments.sampling.top_k, "Draw from this many tokens");
  command.add_option("--top-p", arguments.sampling.top_p, "Draw from this much of the probability");
  command.add_option("--seed", arguments.sampling.seed);
  command.add_flag("--json", arguments.json);
}

void add_quantising(CLI::App& command, Arguments& arguments) {
  QuantiseOptions& options = arguments.quantising;
  command.add_option("OUT", arguments.out, "An .onnx or a .json file")->required();
  command.add_option("--bits", options.bits, "By default 4; 16 means f16")
      ->check(CLI::IsMember({4, 8, 16}));
  command.add_option("--block-size", options.block_size, "How many weights share a scale")
      ->check(CLI::IsMember({16, 32, 64, 128, 256}))
      ->capture_default_str();
  command.add_flag("--zero-points", options.zero_points, "Give each block a zero point too");
  command
      .add_option("--accuracy-level", options.accuracy_level,
                  "With 4, an engine may round the activations to 8 bits")
      ->check(CLI::Range(0, 4));
  const auto add_patterns = [&](const char* name, auto& patterns, const char* summary) {
    command.add_option(name, patterns, summary)->type_name("PATTERN")->allow_extra_args(false);
  };
  add_patterns("--skip", options.skip, "Leave the layers with such names as they are");
  add_patterns("--only", options.only, "Leave all others");
  command.add_option("--min-matrix", options.min_matrix_size, "Leave matrices of fewer weights")
      ->capture_default_str();
  command.add_option("--min-table", options.min_table_size, "Likewise for embedding tables")
      ->capture_default_str();
  command.add_option("--threads", options.threads, "By default, one for each core")
      ->check(CLI::Range(1, 1024));
  command.add_flag("--json", arguments.json);
  command.add_flag("--force", arguments.force, "Replace MODEL, or weights that are not OUT's own");
}

int dispatch(int argc, char** argv, const Registry& registry) {
  Arguments arguments;
  arguments.registry = registry;
  int status = 0;
  CLI::App app(
      "Runs, checks, times, shows, converts and quantises models, and scaffolds operators.");
  app.require_subcommand(1);
  app.set_version_flag("--version", detail::concat(TENON_VERSION_MAJOR, ".", TENON_VERSION_MINOR,
                                                   ".", TENON_VERSION_PATCH));
  const auto add = [&](const char* name, const char* summary, auto* action) -> CLI::App& {
    return *app.add_subcommand(name, summary)->callback([&, action] {
      status = action(arguments);
    });
  };

  CLI::App& runner = add("run", "Run a model and save its outputs", run);
  add_model(runner, arguments);
  add_inputs(runner, arguments);
  add_backend(runner, arguments);
  add_half(runner, arguments);
  add_streaming(runner, arguments);
  runner
      .add_option("--out", arguments.out,
                  "The folder for output_<i>.<format>, or outputs.safetensors")
      ->type_name("DIR");
  runner.add_option("--format", arguments.format)
      ->check(CLI::IsMember({"npy", "pb", "safetensors"}));

  CLI::App& checker = add("check", "Compare models with their expected outputs", check);
  checker.add_option("CASE_DIR", arguments.cases, "Folders in ONNX's test layout, or of those")
      ->required();
  add_backend(checker, arguments);
  add_limits(checker, arguments);

  CLI::App& timer = add("bench", "Time a model, on random inputs where none are given", bench);
  add_model(timer, arguments);
  add_inputs(timer, arguments);
  add_backend(timer, arguments);
  add_half(timer, arguments);
  add_streaming(timer, arguments);
  add_timing(timer, arguments);

  CLI::App& generator = add("generate", "Continue a sequence of tokens with a decoder", generate);
  add_model(generator, arguments);
  add_inputs(generator, arguments);
  add_backend(generator, arguments);
  add_half(generator, arguments);
  add_generation(generator, arguments);

  CLI::App& inspector = add("inspect", "Show a model's graph after passes", inspect);
  add_model(inspector, arguments);
  add_backend(inspector, arguments);
  add_half(inspector, arguments);
  inspector.add_option("--passes", arguments.passes, "In place of the usual ones")
      ->type_name("A,B")
      ->allow_extra_args(false)
      ->delimiter(',');
  CLI::Option* dot =
      inspector.add_flag("--dot", arguments.dot, "Print only the graph, for Graphviz");
  inspector.add_flag("--plan", arguments.plan, "Print only the plan that a run follows")
      ->excludes(dot, inspector.get_option("--passes"));
  CLI::Option* html =
      inspector
          .add_flag("--html", arguments.html, "Print a page with graphs, memory and a profile")
          ->excludes(dot, inspector.get_option("--plan"));
  add_inputs(inspector, arguments);
  inspector.get_option("INPUTS")->needs(html);

  CLI::App& converter =
      add("convert", "Save a model, a tensor or named arrays in another format", convert);
  add_model(converter, arguments);
  converter.add_option("OUT", arguments.out, "A model's arrays go beside it")->required();
  converter.add_flag("--force", arguments.force, "Replace weights that are not OUT's own");
  add_streaming(converter, arguments);
  add_plan_options(converter, arguments);

  CLI::App& quantiser = add("quantise", "Save a model with weights of 4, 8 or 16 bits", quantise);
  quantiser.alias("quantize");
  add_model(quantiser, arguments);
  add_quantising(quantiser, arguments);

  CLI::App& lister = add("ops", "List the operators, or describe one", list_ops);
  lister.add_option("--for", arguments.model, "Write the least registry that loads a model")
      ->type_name("MODEL")
      ->excludes(lister.add_option("NAME", arguments.op));
  lister.add_flag("--markdown", arguments.markdown, "As a reference page")
      ->excludes(lister.add_flag("--json", arguments.json));

  CLI::App& scaffolder = add("new-op", "Write a project for a new operator", new_op);
  scaffolder.add_option("SPEC", arguments.spec, "A YAML file, as for tfopgen")->required();
  scaffolder.add_option("--out", arguments.out, "The folder for <library>/")->type_name("DIR");
  scaffolder.add_flag("--kernel", arguments.kernel, "A kernel-form body, with a .cu file");
  scaffolder.add_flag("--scatter", arguments.scatter, "A body that adds at computed positions")
      ->excludes("--kernel");
  scaffolder.add_flag("--python", arguments.python, "A Python package too, with tests for pytest");
  scaffolder.add_flag("--force", arguments.force, "Overwrite files that exist");

  add_completion(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : wrong_usage;
  }
  return status;
}

}  // namespace
}  // namespace tenon::cli

int tenon::run_command_line(int argc, char** argv, const Registry& registry) {
  try {
    const int status = cli::dispatch(argc, argv, registry);
    require(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "the output cannot be written");
    return status;
  } catch (const std::bad_alloc&) {
    std::fputs("tenon: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tenon: %s\n", detail::printable(error.what()).c_str());
  }
  return cli::refused;
}
