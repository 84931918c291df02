#include <cstring>

#include <tenon/io/plan_file.hpp>

#include "cpu/engines.hpp"
#include "io/draft.hpp"
#include "io/file.hpp"
#include "io/plan/checksum.hpp"
#include "io/plan/examples.hpp"
#include "io/plan/writer.hpp"
#include "op/attributes.hpp"
#include "runtime/decoding/cache.hpp"
#include "runtime/stages.hpp"
#include "runtime/storage.hpp"

namespace tenon {
namespace detail::saved {
namespace {

/// A program, and contexts that keep alive each form of the weights that its examples need.
class Rehearsal {
 public:
  Rehearsal(Graph graph, const PlanOptions& options)
      : program_(
            compile_keeping(std::move(graph), options.compile, std::numeric_limits<int>::max())) {
    for (const auto& [name, type] : program_.variables())
      require(type.is_static(), "variable ", in_quotes(name), " is ", type,
              ", but a saved plan must know its sizes");
    if (plans().has_fixed_inputs()) return;
    for (const auto& [name, type] : program_.inputs())
      require(type.dtype.has_value(), "input ", in_quotes(name), " has no type");
    for (const std::vector<Ints>& shapes : options.examples)
      within([] { return "for an example"; }, [&] { bind(shapes); });
    // A new context binds the sizes within its bounds.
    contexts_.push_back(std::make_unique<Storage>(program_));
    std::string refusal = "the rank of an input is unknown";
    for (const std::vector<Ints>& shapes :
         likely_examples(program_.inputs(), options.compile.bounds)) {
      try {
        bind(shapes);
      } catch (const Error& error) {
        refusal = error.what();
      }
    }
    require(!plans().kept().empty(),
            "the model takes none of the likely sizes, so fix its sizes or give an example; ",
            refusal);
  }

  const Plans& plans() const { return program_.plans(); }

 private:
  void bind(const std::vector<Ints>& shapes) {
    check_count("input", program_.inputs(), shapes.size());
    std::vector<Tensor> inputs;
    for (const auto& [name, type] : program_.inputs())
      inputs.push_back(Tensor::borrow(type.element(), shapes[inputs.size()], nullptr));
    auto context = std::make_unique<Storage>(program_);
    context->bind(inputs);
    context->activation().bind_bodies();
    contexts_.push_back(std::move(context));
  }

  Program program_;
  std::vector<std::unique_ptr<Storage>> contexts_;
};

/// Puts the program of a generator, or else the reason why there is none.
void put_generator(const Graph& graph, const PlanOptions& options, Encoder& description,
                   WeightWriter& weights) {
  std::optional<Program> decoder;
  std::string refusal;
  try {
    decoder = decoder_with_all_plans(
        graph, {options.capacity, {}, options.compile.backend, options.compile.optimise});
  } catch (const Error& error) {
    refusal = error.what();
  }
  description.text(decoder ? encode_program(decoder->plans(), {}, options.capacity, weights) : "");
  description.text(refusal);
}

std::string file_of(Graph graph, const PlanOptions& options) {
  const Engines& engines = options.compile.backend.engines();
  require(!engines.device(), "only a plan for the CPU can be saved");
  require(options.capacity > 0, "the capacity must be positive, got ", options.capacity);
  const CpuArithmetic arithmetic = arithmetic_of(engines);
  const Maker maker = this_maker(to_string(arithmetic.isa));
  Encoder description;
  for (const std::string& each : {maker.release, maker.build, maker.isa}) description.text(each);
  description.number(arithmetic.winograd ? 1 : 0);
  description.number(arithmetic.round_activations ? 1 : 0);

  WeightWriter weights;
  graph.attributes().set(std::string(for_saving_key), true);
  put_generator(graph, options, description, weights);
  description.text(encode_program(Rehearsal(std::move(graph), options).plans(),
                                  options.compile.bounds, 0, weights));

  Header header{.mark = {},
                .checksum = 0,
                .file_bytes = 0,
                .description_bytes = std::ssize(description.bytes)};
  file_mark.copy(header.mark, sizeof header.mark);
  header.file_bytes = header.weights_start() + weights.size();
  std::string file(header.file_bytes, '\0');
  std::memcpy(file.data(), &header, sizeof header);
  description.bytes.copy(&file[sizeof header], description.bytes.size());
  weights.copy_to(&file[header.weights_start()]);
  header.checksum = checksum(std::as_bytes(std::span(file)).subspan(offsetof(Header, file_bytes)),
                             *engines.workers());
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

}  // namespace
}  // namespace detail::saved

void save_plan(Graph graph, const std::filesystem::path& file, const PlanOptions& options) {
  // One large write lets the system cache the file in huge pages, which are quick to map.
  const std::string bytes = detail::saved::file_of(std::move(graph), options);
  detail::about_file(file, [&] { detail::write_file(file, bytes); });
}

}  // namespace tenon
