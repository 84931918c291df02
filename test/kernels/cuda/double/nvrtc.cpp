/// Compiles each program twice. The real NVRTC shows that it compiles for a GPU, and spills no
/// register. The host's compiler then makes the shared library that the double takes for a cubin.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fs = std::filesystem;

// NOLINTNEXTLINE(*-reserved-identifier, *-identifier-naming): NVIDIA's header names it.
struct _nvrtcProgram {
  std::string source;
  std::vector<const char*> header_texts;
  std::vector<const char*> header_names;
  std::string log{};
  std::string image{};
};

namespace {

void* real_function(const char* name) {
  static void* const library = dlopen(TENON_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL);
  return dlsym(library, name);
}
#define TENON_REAL(name) reinterpret_cast<decltype(&(name))>(real_function(#name))

std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// A call to the slow path of a function such as `pow` saves a few registers, which does not count.
bool spills(std::string_view log) {
  constexpr int most_saved_bytes = 64;
  for (std::size_t end = 0; (end = log.find(" bytes spill stores", end + 1)) != log.npos;) {
    if (std::stoi(std::string(log.substr(log.rfind(' ', end - 1)))) > most_saved_bytes) return true;
  }
  return false;
}

nvrtcResult compile_for_gpu(_nvrtcProgram& program, std::vector<const char*> options) {
  options.push_back("--ptxas-options=--warn-on-spills");
#if CUDA_VERSION >= 12090
  // It would ask the driver for its cache, through functions that are not documented.
  options.push_back("--no-cache");
#endif
  nvrtcProgram real = nullptr;
  TENON_REAL(nvrtcCreateProgram)
  (&real, program.source.c_str(), "kernels.cu", static_cast<int>(program.header_names.size()),
   program.header_texts.data(), program.header_names.data());
  const nvrtcResult status =
      TENON_REAL(nvrtcCompileProgram)(real, static_cast<int>(options.size()), options.data());
  std::size_t size = 0;
  TENON_REAL(nvrtcGetProgramLogSize)(real, &size);
  program.log.resize(size);
  TENON_REAL(nvrtcGetProgramLog)(real, program.log.data());
  TENON_REAL(nvrtcDestroyProgram)(&real);
  // A test sets this for a formula that has more live values than a GPU has registers.
  const bool may_spill = std::getenv("TENON_DOUBLE_ALLOWS_SPILLS") != nullptr;
  return spills(program.log) && !may_spill ? NVRTC_ERROR_COMPILATION : status;
}

bool succeeds(const std::vector<std::string>& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

nvrtcResult compile_for_host(_nvrtcProgram& program, const fs::path& folder) {
  for (std::size_t i = 0; i < program.header_names.size(); ++i) {
    const fs::path path = folder / "include" / program.header_names[i];
    fs::create_directories(path.parent_path());
    std::ofstream(path) << program.header_texts[i];
  }
  std::ofstream(folder / "kernels.cpp") << program.source;
  // A GPU faults on a misaligned access, so the host must too.
  if (!succeeds({TENON_HOST_COMPILER,
                 "-std=c++17",
                 "-Og",
                 "-pipe",
                 "-shared",
                 "-fPIC",
                 "-nostdlib",
                 "-w",
                 "-fvisibility=hidden",
                 "-fno-exceptions",
                 "-fno-strict-aliasing",
                 "-ffp-contract=off",
                 "-fsanitize=alignment",
                 "-fsanitize-undefined-trap-on-error",
                 "-I",
                 TENON_TWINS,
                 "-I",
                 folder / "include",
                 folder / "kernels.cpp",
                 "-o",
                 folder / "kernels.so",
                 TENON_DOUBLE_DRIVER})) {
    return NVRTC_ERROR_COMPILATION;
  }
  // A module is loaded from its address alone, so it starts with its size.
  const std::string library = contents_of(folder / "kernels.so");
  program.image = std::to_string(library.size()) + "\n" + library;
  return NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult result) {
  return TENON_REAL(nvrtcGetErrorString)(result);
}

/// No real version is this one, and it changes with the twins. So no cache mixes their code up.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  static const std::size_t twins = [] {
    std::size_t sum = 0;
    for (const auto& each : fs::recursive_directory_iterator(TENON_TWINS)) {
      if (each.is_regular_file()) sum += std::hash<std::string>{}(contents_of(each));
    }
    return sum;
  }();
  *major = 0;
  *minor = static_cast<int>(twins >> 33U);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int headers, const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram{source, {texts, texts + headers}, {names, names + headers}};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const nvrtcResult status = compile_for_gpu(*program, {options, options + count});
  if (status != NVRTC_SUCCESS) return status;
  std::string folder = fs::temp_directory_path() / "tenon-double-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_INTERNAL_ERROR;
  const nvrtcResult result = compile_for_host(*program, folder);
  fs::remove_all(folder);
  return result;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  *size = program->log.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::ranges::copy(program->log, log);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  *size = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::ranges::copy(program->image, cubin);
  return NVRTC_SUCCESS;
}
