#include <cstring>

#include <tenon/version.hpp>

#include "cpu/engines.hpp"
#include "io/file.hpp"
#include "io/plan/checksum.hpp"
#include "io/plan/contents.hpp"
#include "op/attributes.hpp"
#include "runtime/binding/bind.hpp"

namespace tenon {
namespace detail::saved {
namespace {

constexpr const char* remedy =
    "; make it again from its model, with `tenon convert MODEL OUT.plan` or `save_plan`";

/// A user's operator is not part of the build, and so may have changed.
void check_rule(const PlanInstruction& instruction, const Registry& registry) {
  const auto extent_of = [](const Place& place) {
    return Extent{place.type.element(), place.type.shape.sizes()};
  };
  RecycledVector<std::optional<Extent>> inputs;
  for (const std::optional<Place>& input : instruction.inputs)
    inputs.push_back(input ? std::optional(extent_of(*input)) : std::nullopt);
  infer_extents(instruction, *instruction.op, inputs, registry);
}

/// Binds the instructions of fixed sizes, for the threads that this process has.
void bind_fixed(Plan& plan, const Target& target) {
  for (PlanInstruction& instruction : plan.instructions) {
    within([&] { return instruction.label; },
           [&] {
             for (const std::shared_ptr<const Plan>& body : instruction.bodies)
               bind_fixed(const_cast<Plan&>(*body), target);
             const Op& op = *instruction.op;
             if (!has_fixed_sizes(instruction, op)) return;
             if (!op.record().is_builtin) check_rule(instruction, target.registry);
             bind_once(target, plan, instruction, op);
           });
  }
}

class MappedPlans final : public SavedPlans {
 public:
  MappedPlans(std::filesystem::path file, ProgramParts parts, Weights weights)
      : file_(std::move(file)), parts_(std::move(parts)), weights_(std::move(weights)) {}

  const Interface& interface() const override { return parts_.interface; }
  const std::shared_ptr<const Target>& target() const override { return parts_.tables.target; }
  std::size_t count() const override { return parts_.plans.size(); }

  std::shared_ptr<const Plan> at(std::size_t i) const override {
    return about_file(file_, [&] {
      std::shared_ptr<Plan> plan = read_plan(parts_.plans[i], parts_.tables);
      check_form(plan->inputs.size() == interface().inputs.size() &&
                 plan->outputs.size() == interface().outputs.size() &&
                 plan->variables.size() == interface().variables.size());
      bind_fixed(*plan, *target());
      return plan;
    });
  }

  std::size_t find(std::span<const Tensor> tensors) const override {
    return about_file(file_, [&] {
      SizeValues values;
      for (std::size_t i = 0; i < count(); ++i) {
        const std::shared_ptr<const Plan> guards = read_guards(parts_.plans[i], parts_.tables);
        check_form(guards->inputs.size() == tensors.size());
        if (guards->admits(tensors, values)) return i;
      }
      std::vector<std::string> shapes;
      for (const auto& [name, type] : interface().inputs)
        shapes.push_back(concat(name, "=", join(tensors[shapes.size()].shape(), ",")));
      fail(
          "none of its plans takes inputs of these sizes. If the model does, save it again with "
          "them as an example: `tenon convert MODEL OUT.plan --example '",
          join(shapes, ";"), "'`");
    });
  }

 private:
  std::filesystem::path file_;
  ProgramParts parts_;
  /// This keeps the bytes of the plans mapped too.
  Weights weights_;
};

/// Returns the program of the generator or the other one, and the generator's capacity.
std::pair<Program, std::int64_t> load(const std::filesystem::path& path, bool is_generator,
                                      const Backend& backend, const PlanOperators& known) {
  ProgramParts parts;
  Weights weights;
  about_file(path, [&] {
    const Engines& engines = backend.engines();
    require(!engines.device(), "a saved plan runs only on the CPU");
    const InputFile file(path);
    check_kind(file);
    require(file.size() > 0, "it is empty", remedy);
    const std::shared_ptr<std::byte> bytes = file.map();
    const Contents contents(bytes, file.size());
    const std::span all(bytes.get(), file.size());
    require(checksum(all.subspan(offsetof(Header, file_bytes)), *engines.workers()) ==
                contents.header.checksum,
            "it is damaged", remedy);
    const Isa isa = arithmetic_of(engines).isa;
    require(contents.isa == to_string(isa), "it was saved for the instruction set ", contents.isa,
            ", but this back end has ", isa, remedy);
    require(!is_generator || !contents.generator.empty(), "it has no generator, since ",
            contents.why_no_generator);
    weights = contents.weights;
    parts = read_program(
        is_generator ? contents.generator : contents.program, weights,
        Backend(with_arithmetic(engines, {isa, contents.winograd, contents.round_activations})),
        known);
  });
  const std::int64_t capacity = parts.capacity;
  const auto saved =
      std::make_shared<const MappedPlans>(path, std::move(parts), std::move(weights));
  const auto is_static = [](const NamedType& input) { return input.type.is_static(); };
  const bool is_fixed = std::ranges::all_of(saved->interface().inputs, is_static);
  return {Program(is_fixed ? std::make_shared<Plans>(saved->at(0), saved->target())
                           : std::make_shared<Plans>(saved)),
          capacity};
}

}  // namespace

Maker this_maker(std::string isa) {
  return {concat(TENON_VERSION_MAJOR, ".", TENON_VERSION_MINOR, ".", TENON_VERSION_PATCH),
          static_cast<const char*>(build_digest), std::move(isa)};
}

Contents::Contents(const std::shared_ptr<std::byte>& file, std::int64_t bytes) {
  const std::string_view all(reinterpret_cast<const char*>(file.get()), bytes);
  require(all.starts_with(file_mark.substr(0, bytes)), "it is not a saved plan", remedy);
  require(all.size() >= sizeof header, "it is truncated", remedy);
  std::memcpy(&header, all.data(), sizeof header);
  require(bytes >= header.file_bytes, "it is truncated: it has ", bytes, " of its ",
          header.file_bytes, " bytes", remedy);
  try {
    check_form(bytes == header.file_bytes && header.description_bytes >= 0 &&
               header.description_bytes <= bytes && header.weights_start() <= bytes);
    weights = {{file, file.get() + header.weights_start()}, bytes - header.weights_start()};
    Decoder in(all.substr(sizeof header, header.description_bytes));
    const std::string_view release = in.text();
    const std::string_view build = in.text();
    isa = in.text();
    const Maker own = this_maker(isa);
    require(release == own.release && build == own.build, "it was saved by Tenon ", release,
            " (build ", build, "), but this is ", own.release, " (build ", own.build, ")");
    winograd = in.number() != 0;
    round_activations = in.number() != 0;
    generator = in.text();
    why_no_generator = in.text();
    program = in.text();
  } catch (const Error& error) {
    fail(error.what(), remedy);
  }
}

}  // namespace detail::saved

Program load_plan(const std::filesystem::path& file, const Backend& backend,
                  const PlanOperators& known) {
  return detail::saved::load(file, false, backend, known).first;
}

Generator load_generator(const std::filesystem::path& file, const Sampling& sampling,
                         const Backend& backend, const PlanOperators& known) {
  const auto [decoder, capacity] = detail::saved::load(file, true, backend, known);
  return {decoder, capacity, sampling};
}

}  // namespace tenon
