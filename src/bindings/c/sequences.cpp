/// The C API's streams and generators. Both have state, so one thread at a time may use each.

#include "bindings/c/errors.hpp"
#include "bindings/c/handles.hpp"
#include "bindings/c/options.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are C's names.

struct tenon_stream {
  tenon::Stream stream;
  tenon::bindings::PortList inputs{stream.inputs()};
  tenon::bindings::PortList outputs{stream.outputs()};
  // A run must not allocate these.
  std::vector<tenon::Tensor> given_inputs = std::vector<tenon::Tensor>(stream.inputs().size());
  std::vector<tenon::Tensor> given_outputs = std::vector<tenon::Tensor>(stream.outputs().size());
  std::atomic<bool> is_in_use = false;
};

struct tenon_generator {
  tenon::Generator generator;
  std::atomic<bool> is_in_use = false;
};

// NOLINTEND(readability-identifier-naming)

namespace tenon::bindings {
namespace {

/// Calls `work`, unless another thread is using the handle. Python's would otherwise corrupt it.
template <class Handle, class Work>
void use_alone(Handle* handle, const char* kind, const Work& work) {
  require(!given(handle, kind).is_in_use.exchange(true), "another thread is using this ", kind);
  const auto end_use = [](Handle* used) { used->is_in_use = false; };
  const std::unique_ptr<Handle, decltype(end_use)> use(handle, end_use);
  work();
}

template <class Work>
tenon_error* with_generator(tenon_generator* handle, const Work& work) {
  return caught([&] { use_alone(handle, "generator", [&] { work(handle->generator); }); });
}

}  // namespace
}  // namespace tenon::bindings

using namespace tenon;
using namespace tenon::bindings;

tenon_error* tenon_stream_create(const tenon_graph* graph, const tenon_backend* backend,
                                 const tenon_options* options, tenon_stream** stream) {
  return created(stream, [&] {
    StreamOptions chosen;
    if (backend != nullptr) chosen.backend = backend->backend;
    OptionReader reader(options);
    reader.read("axis", chosen.axis);
    reader.read("max_block", chosen.max_block);
    reader.read("optimise", chosen.optimise);
    reader.finish();
    return tenon_stream{Stream(given(graph, "graph").graph, chosen)};
  });
}

tenon_error* tenon_stream_inputs(const tenon_stream* stream, const tenon_port** ports,
                                 size_t* count) {
  return caught([&] { given(stream, "stream").inputs.show(ports, count); });
}

tenon_error* tenon_stream_outputs(const tenon_stream* stream, const tenon_port** ports,
                                  size_t* count) {
  return caught([&] { given(stream, "stream").outputs.show(ports, count); });
}

tenon_error* tenon_stream_stride(const tenon_stream* stream, int64_t* stride) {
  return caught([&] { given(stride, "stride") = given(stream, "stream").stream.stride(); });
}

tenon_error* tenon_stream_run(tenon_stream* stream, const tenon_tensor* inputs,
                              const char* const* names, size_t input_count, tenon_result** results,
                              size_t output_count) {
  return caught([&] {
    const Results places(results, output_count);
    use_alone(stream, "stream", [&] {
      places.expect(stream->stream.outputs());
      borrow_all("input", stream->stream.inputs(), inputs, names, input_count, host_input,
                 stream->given_inputs);
      places.fill(stream->stream.run(stream->given_inputs));
    });
  });
}

tenon_error* tenon_stream_run_into(tenon_stream* stream, const tenon_tensor* inputs,
                                   const char* const* names, size_t input_count,
                                   const tenon_tensor* outputs, size_t output_count) {
  return caught([&] {
    use_alone(stream, "stream", [&] {
      borrow_all("input", stream->stream.inputs(), inputs, names, input_count, host_input,
                 stream->given_inputs);
      borrow_all("output", stream->stream.outputs(), outputs, nullptr, output_count, host_output,
                 stream->given_outputs);
      stream->stream.run(stream->given_inputs, stream->given_outputs);
    });
  });
}

tenon_error* tenon_stream_reset(tenon_stream* stream) {
  return caught([&] { use_alone(stream, "stream", [&] { stream->stream.reset(); }); });
}

void tenon_stream_release(tenon_stream* stream) { delete stream; }

tenon_error* tenon_generator_create(const tenon_graph* decoder, const tenon_backend* backend,
                                    const tenon_options* options, tenon_generator** generator) {
  return created(generator, [&] {
    const Graph& source = given(decoder, "decoder").graph;
    GeneratorOptions chosen{.backend = backend != nullptr ? backend->backend : cpu()};
    OptionReader reader(options);
    reader.read("capacity", chosen.capacity);
    reader.read("temperature", chosen.sampling.temperature);
    reader.read("top_k", chosen.sampling.top_k);
    reader.read("top_p", chosen.sampling.top_p);
    reader.read("seed", chosen.sampling.seed);
    reader.read("optimise", chosen.optimise);
    reader.finish();
    return tenon_generator{Generator(source, chosen)};
  });
}

tenon_error* tenon_generator_set_inputs(tenon_generator* generator, const tenon_tensor* inputs,
                                        const char* const* names, size_t count) {
  return with_generator(generator, [&](Generator& self) {
    const auto copy = [](const tenon_tensor& view) { return host_input(view).clone(); };
    self.set_inputs(borrow_named(inputs, names, count, copy));
  });
}

tenon_error* tenon_generator_prompt(tenon_generator* generator, const int64_t* ids, size_t count,
                                    int64_t* next) {
  return with_generator(generator, [&](Generator& self) {
    std::int64_t& chosen = given(next, "next");
    chosen = self.prompt(given_list(ids, count, "ids"));
  });
}

tenon_error* tenon_generator_logits(tenon_generator* generator, tenon_result** logits) {
  return caught([&] {
    const Results place(logits, 1);
    use_alone(generator, "generator", [&] {
      const std::span<const float> values = generator->generator.logits();
      place.fill({Tensor::borrow(values, {std::ssize(values)}).clone()});
    });
  });
}

tenon_error* tenon_generator_length(tenon_generator* generator, int64_t* length) {
  return with_generator(generator,
                        [&](Generator& self) { given(length, "length") = self.length(); });
}

tenon_error* tenon_generator_rewind(tenon_generator* generator, int64_t length) {
  return with_generator(generator, [&](Generator& self) { self.rewind(length); });
}

tenon_error* tenon_generator_reset(tenon_generator* generator) {
  return with_generator(generator, [](Generator& self) { self.reset(); });
}

void tenon_generator_release(tenon_generator* generator) { delete generator; }
