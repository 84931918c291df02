/// Compiling kernels at run time, and keeping them on disk.

#include <csignal>
#include <fstream>

#include <sys/wait.h>
#include <unistd.h>

#include <tenon/ops/builtins.hpp>

#include "cuda/gpu.hpp"
#include "gpu.hpp"
#include "support/onnx_writer.hpp"
#include "support/setting.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;
using detail::kernels::cuda::DiskCache;

std::vector<fs::path> files_in(const fs::path& folder) {
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

TEST_CASE("a cache gives back what it was given, or nothing") {
  const Folder folder;
  const DiskCache cache(folder / "new/kernels");
  const std::string code("a\0\nb", 4);
  CHECK(!cache.find("key"));
  cache.store("key", code);
  CHECK(cache.find("key") == code);
  CHECK(!cache.find("ke"));

  const fs::path file = files_in(folder / "new/kernels").at(0);
  const auto size = static_cast<std::streamoff>(fs::file_size(file));
  for (std::streamoff at = 0; at < size; ++at) {
    cache.store("key", code);
    (std::fstream(file).seekp(at)) << '~';
    CHECK(!cache.find("key"));
    cache.store("key", code);
    fs::resize_file(file, at);
    CHECK(!cache.find("key"));
  }

  const DiskCache unusable(file / "folder");
  unusable.store("key", code);
  CHECK(!unusable.find("key"));
}

TEST_CASE("a full cache drops the entries that were used longest ago, and no other file") {
  const Folder folder;
  const DiskCache cache(folder / "", 2500);
  std::ofstream(folder / "notes") << std::string(5000, 'x');
  for (const char* key : {"a", "b"}) cache.store(key, std::string(1000, 'x'));
  for (const fs::path& file : files_in(folder / ""))
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  CHECK(cache.find("a"));
  cache.store("c", std::string(1000, 'x'));
  CHECK((cache.find("a") && !cache.find("b") && cache.find("c")));
  CHECK(fs::exists(folder / "notes"));
}

TEST_CASE("an entry stays whole while writers race and are killed") {
  const Folder folder;
  const DiskCache cache(folder / "");
  const auto code_of = [](char letter) { return std::string(300'000, letter); };
  cache.store("key", code_of('a'));
  std::vector<pid_t> writers;
  for (const char letter : {'b', 'c', 'd'}) {
    if (writers.emplace_back(fork()) != 0) continue;
    for (;;) cache.store("key", code_of(letter));
  }
  for (const pid_t writer : writers) {
    for (int i = 0; i < 30; ++i) {
      const std::string found = cache.find("key").value_or("missing");
      CHECK((found == code_of(found[0])));
    }
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
  }
  CHECK(cache.find("key"));
}

TEST_CASE("a plan's kernels are one program, which another back end finds on disk") {
  const Folder folder;
  Graph g;
  const auto x = g.input<float>("x", {3, 40});
  g.output("", g.add(ops::Softmax{}, x));
  g.output("", g.add(ops::Tanh{}, x));
  g.output("", x * x);
  const Tensors inputs = random_inputs(g);
  const auto check_run = [&] {
    const Setting cache("TENON_KERNEL_CACHE", (folder / "").c_str());
    check_close(run(g, inputs, {cuda()}), run_reference(g, inputs));
    REQUIRE(files_in(folder / "").size() == 1);
  };
  check_run();
  // Compiling again would put another file in its place.
  const fs::path entry = files_in(folder / "")[0];
  const Folder elsewhere;
  fs::create_hard_link(entry, elsewhere / "link");
  check_run();
  CHECK(fs::equivalent(entry, elsewhere / "link"));
  fs::resize_file(entry, fs::file_size(entry) / 2);
  check_run();
  CHECK(!fs::equivalent(entry, elsewhere / "link"));
}

TEST_CASE("a kernel that does not compile fails alone") {
  const Backend backend = cuda();
  auto& compiler =
      static_cast<const detail::kernels::cuda::Gpu&>(*backend.engines().device()).compiler();
  const std::string start =
      "struct Parameters { int n; };\n__device__ void run(const Parameters&) ";
  auto& sound = compiler.add({"sound", "scalars.cuh", 32, start + "{}\n"});
  auto& broken = compiler.add({"broken", "scalars.cuh", 32, start + "{ undeclared(); }\n"});
  CHECK_ERROR(compiler.finish(), "NVRTC cannot compile");
  CHECK(compiler.function_of(sound) != nullptr);
  CHECK_ERROR(compiler.function_of(broken), "undeclared");
}

}  // namespace
}  // namespace tenon::test
