/// A C interface for `gpu/cuda_peers.py`, so that Tenon and PyTorch take turns in one process, on
/// the same tensors and the same stream. A function that fails prints why, and returns null or
/// false.

#include <cstdio>

#include <tenon/io/onnx.hpp>
#include <tenon/runtime/generator.hpp>
#include <tenon/tenon.hpp>

#include "../../docs/examples/loop_bodies.hpp"

namespace {

using namespace tenon;

template <class Work>
auto attempt(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tenon: %s\n", error.what());
    return {};
  }
}

Context* context_for(const Graph& graph, bool tf32) {
  const Program program = compile(graph, {cuda({.tf32 = tf32, .graphs = true})});
  require(program.fallbacks().empty(), "some nodes fall back to the CPU");
  return new Context(program);
}

std::vector<Tensor> borrowed(const std::vector<NamedType>& ports, void* const* data) {
  std::vector<Tensor> tensors;
  for (const auto& [name, type] : ports)
    tensors.push_back(Tensor::borrow(type.element(), type.shape.sizes(), *data++));
  return tensors;
}

}  // namespace

extern "C" {

Context* tenon_open(const char* file, bool tf32) {
  return attempt([&] { return context_for(load_onnx(file), tf32); });
}

/// The first output of one of the manual's bodies, and the gradients of its sum. `shapes` has the
/// rank and then the sizes of each input.
Context* tenon_open_body(const char* name, const std::int64_t* shapes, int input_count) {
  return attempt([&] {
    Graph g;
    std::vector<AnyValue> inputs;
    for (int i = 0; i < input_count; ++i, shapes += 1 + *shapes)
      inputs.push_back(
          g.input<float>(std::to_string(i), Ints::from(std::span(shapes + 1, *shapes))));
    const Op op =
        std::string_view(name) == "Gravity" ? Op(example::Gravity{}) : Op(example::SelectiveScan{});
    g.output("y", g.value({g.add_node(op, inputs)}));
    return context_for(gradient()(g), false);
  });
}

bool tenon_enqueue(Context* context, void* const* inputs, void* const* outputs, void* stream) {
  return attempt([&] {
    const Program& program = context->program();
    context->enqueue({inputs, program.inputs().size()}, {outputs, program.outputs().size()},
                     stream);
    return true;
  });
}

/// On tensors in the host's memory.
bool tenon_run(Context* context, void* const* inputs, void* const* outputs) {
  return attempt([&] {
    const Program& program = context->program();
    context->run(borrowed(program.inputs(), inputs), borrowed(program.outputs(), outputs));
    return true;
  });
}

Generator* tenon_open_decoder(const char* file, std::int64_t capacity) {
  return attempt([&] {
    return new Generator(load_onnx(file),
                         {.capacity = capacity, .backend = cuda({.graphs = true})});
  });
}

/// Starts a sequence, and gives the logits that follow it.
bool tenon_prompt(Generator* generator, const std::int64_t* ids, std::size_t count, float* logits) {
  return attempt([&] {
    generator->reset();
    generator->prompt({ids, count});
    std::ranges::copy(generator->logits(), logits);
    return true;
  });
}

/// Decodes greedily, and then forgets those steps.
bool tenon_decode(Generator* generator, std::int64_t id, int steps) {
  return attempt([&] {
    const std::int64_t length = generator->length();
    for (int step = 0; step < steps; ++step) id = generator->step(id);
    generator->rewind(length);
    return true;
  });
}

}  // extern "C"
