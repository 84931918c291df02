#include "cuda/generated/compiler.hpp"

#include <set>
#include <utility>

#include "cuda/generated/source.hpp"
#include "cuda/gpu.hpp"
#include "cuda/nvidia/nvrtc.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// Defines `header_names` and `header_texts`, from the files in `cuda/headers`.
#include <cuda_headers.inc>

/// The text and the log that NVRTC gives both end in a zero.
std::string fetch(const auto& size_of_it, const auto& get, nvrtcProgram program) {
  std::size_t size = 0;
  size_of_it(program, &size);
  std::string bytes(size, '\0');
  get(program, bytes.data());
  return bytes;
}

std::string compile(const std::string& source, std::span<const char* const> options) {
  const Nvrtc& nvrtc = Nvrtc::open();
  nvrtcProgram program = nullptr;
  nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", std::size(header_names),
                           header_texts, header_names);
  const auto destroy = [&](nvrtcProgram* held) { nvrtc.nvrtcDestroyProgram.unchecked(held); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);
  const nvrtcResult status = nvrtc.nvrtcCompileProgram.unchecked(
      program, static_cast<int>(options.size()), options.data());
  if (status != NVRTC_SUCCESS) {
    fail("NVRTC cannot compile for ", options[0], ": ", nvrtc.nvrtcGetErrorString.unchecked(status),
         "\n", fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program).c_str());
  }
  return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program);
}

}  // namespace

Compiler::Kernel& Compiler::add(KernelSource source) {
  const std::scoped_lock lock(mutex_);
  const auto [kernel, is_new] = kernels_.try_emplace(std::move(source));
  if (is_new && !kernel->first.is_rare) waiting_.push_back(&*kernel);
  return *kernel;
}

std::size_t Compiler::size() {
  const std::scoped_lock lock(mutex_);
  return kernels_.size();
}

CUfunction Compiler::function_of(Kernel& kernel) {
  if (kernel.second == nullptr) finish();
  if (kernel.second == nullptr) {
    // It is rare, or its list has failed before, perhaps because of another kernel.
    const std::scoped_lock lock(mutex_);
    load(std::array{&kernel});
  }
  return kernel.second;
}

void Compiler::finish() {
  const std::scoped_lock lock(mutex_);
  if (!waiting_.empty()) load(std::exchange(waiting_, {}));
}

void Compiler::load(std::span<Kernel* const> kernels) {
  std::set<std::string_view> headers;
  for (const Kernel* each : kernels) headers.insert(each->first.header);
  std::string source;
  for (const std::string_view header : headers)
    source += concat("#include \"cuda/headers/", header, "\"\n");
  const auto name_of = [&](std::size_t i) { return concat(kernels[i]->first.kind, "_", i); };
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    source += concat("\nnamespace ", name_of(i),
                     " {\nconstexpr int threads = ", kernels[i]->first.threads, ";\n",
                     kernels[i]->first.text, "}\nTENON_KERNEL(", name_of(i), ")\n");
  }

  const std::string cubin = cubin_of(source);
  const Current driver = gpu_.current();
  CUmodule module = nullptr;
  driver->cuModuleLoadData(&module, cubin.data());
  modules_.push_back(gpu_.own(module, driver->cuModuleUnload));
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    CUfunction function = nullptr;
    driver->cuModuleGetFunction(&function, module, ("tenon_" + name_of(i)).c_str());
    kernels[i]->second = function;
  }
}

/// Machine code and not PTX, which a driver that is older than NVRTC would refuse.
std::string Compiler::cubin_of(const std::string& source) const {
  const std::string architecture = concat("-arch=sm_", gpu_.compute_capability());
  // Fusing a product with a sum would make a result depend on what is fused with it.
  const std::array options{architecture.c_str(), "-std=c++17", "--fmad=false"};
  int major = 0;
  int minor = 0;
  Nvrtc::open().nvrtcVersion(&major, &minor);
  std::string key = concat("NVRTC ", major, ".", minor, " ", join(options, " "), "\n");
  for (const std::string_view text : header_texts)
    key += concat(std::hash<std::string_view>{}(text), "\n");
  key += source;

  if (std::optional<std::string> known = cache_.find(key)) return *std::move(known);
  std::string cubin = compile(source, options);
  cache_.store(key, cubin);
  return cubin;
}

}  // namespace tenon::detail::kernels::cuda
