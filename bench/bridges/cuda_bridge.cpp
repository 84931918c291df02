/// A C interface for `cuda_peers.py`, so that Tenon and PyTorch take turns in one process, on the
/// same tensors and the same stream.

#include <cstdio>

#include <tenon/io/onnx.hpp>
#include <tenon/tenon.hpp>

namespace {

/// Returns false, having printed why, if `work` throws.
template <class Work>
bool succeeds(const Work& work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tenon: %s\n", error.what());
    return false;
  }
}

}  // namespace

extern "C" {

/// Null if it fails, or if any node would run on the CPU.
tenon::Context* tenon_open(const char* file, bool tf32, bool cudnn, bool graphs) {
  using namespace tenon;
  Context* context = nullptr;
  succeeds([&] {
    const Program program =
        compile(load_onnx(file), {cuda({.tf32 = tf32, .cudnn = cudnn, .graphs = graphs})});
    require(program.fallbacks().empty(), "some nodes fall back to the CPU");
    context = new Context(program);
  });
  return context;
}

void tenon_close(tenon::Context* context) { delete context; }

bool tenon_enqueue(tenon::Context* context, const void* const* inputs, void* output, void* stream) {
  return succeeds([&] {
    context->enqueue({inputs, context->program().inputs().size()}, {&output, 1}, stream);
  });
}

}  // extern "C"
