#include "ways.hpp"

#include <tenon/tenon.hpp>

#include "resized.hpp"
#include "runtime/stages.hpp"
#include "support/onnx_writer.hpp"

namespace tenon::test {
namespace {

Tensors run_optimised(const Case& subject, const Backend& backend) {
  return Context(compile(subject.graph, {backend})).run(subject.inputs);
}

Tensors run_unoptimised(const Case& subject, const Backend& backend) {
  return Context(compile(subject.graph, {backend, false})).run(subject.inputs);
}

Tensors run_with_open_sizes(const Case& subject, const Backend& backend) {
  const Graph open = detail::prepare_weights(with_open_sizes(subject.graph), {backend});
  return Model(open, {backend}).run(subject.inputs);
}

Tensors run_in_tiles(const Case& subject, const Backend& backend) {
  const Graph tiled = passes::Tile{256, 256}(detail::prepare_weights(subject.graph, {backend}));
  return Context(lower(backend)(plan_memory(fuse(tiled)))).run(subject.inputs);
}

/// It also requires the bits of the program that was not saved.
Tensors run_from_saved_plan(const Case& subject, const Backend& backend) {
  const Folder folder;
  save_plan(subject.graph, folder / "case.plan", {{backend}});
  const Tensors results = Context(load_plan(folder / "case.plan", backend)).run(subject.inputs);
  require(results == run_optimised(subject, backend), "it differs from the unsaved program");
  return results;
}

Way way_of(const std::string& name, Tensors (*run)(const Case&, const Backend&),
           const Backend& backend) {
  return {name, [=](const Case& subject) { return run(subject, backend); }};
}

/// It also requires that three threads give the same results as one.
Way way_on(Isa isa) {
  const auto run = [one = cpu({1, isa}), three = cpu({3, isa})](const Case& subject) {
    const Tensors results = run_optimised(subject, one);
    // Small steps stay on one thread anyway.
    const auto is_large = [](const Tensor& input) { return input.size() >= 500; };
    if (std::ranges::any_of(subject.inputs, is_large)) {
      detail::within(
          [] { return "against 3 threads"; },
          [&] { detail::kit::require_close(run_optimised(subject, three), results, {}); });
    }
    return results;
  };
  return {to_string(isa), run};
}

}  // namespace

Tensors run_plainly(const Case& subject) {
  return run_unoptimised(subject, cpu({1, Isa::portable}));
}

std::vector<Way> ways_on_cpu() {
  const Backend fastest = cpu({.threads = 1});
  std::vector<Way> ways{way_of("unoptimised", run_unoptimised, fastest)};
  for (const Isa isa : supported_isas()) ways.push_back(way_on(isa));
  ways.push_back(way_of("with open sizes", run_with_open_sizes, fastest));
  ways.push_back(way_of("in tiles", run_in_tiles, fastest));
  ways.push_back(way_of("from a saved plan", run_from_saved_plan, fastest));
  return ways;
}

std::vector<Way> ways_on_cuda() {
  const Backend gpu = cuda();
  return {way_of("cuda", run_optimised, gpu), way_of("with open sizes", run_with_open_sizes, gpu)};
}

}  // namespace tenon::test
