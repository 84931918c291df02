/// What a save may touch, and what it leaves behind when it is cut short.

#include <set>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <tenon/tenon.hpp>

#include "io/draft.hpp"
#include "io/onnx/export/writer.hpp"
#include "io/onnx/outline.hpp"
#include "io/symbol/params.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

Graph filled_with(float value) {
  Graph g;
  g.output("y", g.constant(Tensor::full(DType::f32, {5000}, value)));
  return g;
}

float filling_of(const Graph& g) { return run(g, {}, {cpu({1})})[0].values<float>().back(); }

struct Saves {
  static constexpr fs::perms private_mode = fs::perms::owner_read | fs::perms::owner_write;
  Folder folder;

  std::string listing(const std::string& inner = "") const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder / inner)) {
      names.insert(entry.path().filename());
    }
    return detail::join(names, " ");
  }

  /// Saves an ONNX model of two weights as if they were too large for it.
  void save_with_data(const std::string& name, float value, const SaveOptions& options = {}) const {
    detail::onnx::ModelWriter writer;
    detail::onnx::GraphWriter out(writer);
    const Tensor weight = Tensor::full(DType::f32, {300}, value / 2);
    out.add_named("Add", {writer.constant(weight), writer.constant(weight.clone())}, {"y"});
    out.output("y", weight.type());
    writer.save(folder / name, std::move(out).finish("main"), {}, options, 0);
  }

  /// Runs `work` in a child, which `meanwhile` or the work itself must kill. Returns the signal.
  static int dies_of(const std::function<void()>& work,
                     const std::function<void(pid_t)>& meanwhile = {}) {
    const pid_t child = ::fork();
    if (child == 0) {
      // The test runner has handlers of its own, and a shell may have told it to ignore some.
      for (const int each : {SIGINT, SIGTERM, SIGXFSZ}) std::signal(each, SIG_DFL);
      try {
        work();
      } catch (const Error&) {
        ::_exit(1);
      }
      ::_exit(0);
    }
    REQUIRE(child > 0);
    if (meanwhile) meanwhile(child);
    int status = 0;
    ::waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  }

  /// Kills a child that saves again and again, `delay` microseconds after its first save.
  void interrupt_saves(int signal, int delay) const {
    std::array<int, 2> ends{};
    REQUIRE(::pipe(ends.data()) == 0);
    const detail::FileDescriptor reader(ends[0]);
    detail::FileDescriptor writer(ends[1]);
    const auto save_for_ever = [&] {
      for (int i = 0;; ++i) {
        save_graph(filled_with(static_cast<float>(delay + i % 2)), folder / "g.json");
        save_tensor(folder / "t.npy", floats({}, {1}));
        writer = detail::FileDescriptor();
      }
    };
    const auto interrupt = [&](pid_t child) {
      writer = detail::FileDescriptor();
      char nothing = 0;
      CHECK(::read(reader.get(), &nothing, 1) == 0);
      ::usleep(delay);
      ::kill(child, signal);
    };
    CHECK(dies_of(save_for_ever, interrupt) == signal);
    CHECK(std::abs(filling_of(load_graph(folder / "g.json")) - (delay + 0.5)) == 0.5);
  }

  bool has_nameless_files() const {
    const detail::FileDescriptor file(::open((folder / "").c_str(), O_TMPFILE | O_WRONLY, 0600));
    if (!file) skip("the folder for temporary files has no O_TMPFILE");
    return static_cast<bool>(file);
  }
};

TEST_CASE_FIXTURE(Saves, "a graph replaces only the arrays that were saved with it") {
  const std::vector<NamedTensor> precious{{"w", floats({}, {7})}};
  save_arrays(folder / "g.params", precious);
  CHECK_ERROR(save_graph(filled_with(1), folder / "g.json"), "was not saved with g.json");
  CHECK(listing() == "g.params");
  save_graph(filled_with(1), folder / "g.json", {.force = true});
  save_graph(filled_with(2), folder / "g.json");
  CHECK(filling_of(load_graph(folder / "g.json")) == 2);
  CHECK_ERROR(save_graph(filled_with(3), folder / "g.json", {.keep = {folder / "g.params"}}),
              "holds the input's weights");

  // Writing the same bytes again loses nothing, whoever they belong to.
  fs::remove(folder / "g.json");
  save_graph(filled_with(2), folder / "g.json");

  save_arrays(folder / "g.params", precious);
  CHECK_ERROR(save_graph(filled_with(3), folder / "g.json"), "was not saved with g.json");
  CHECK(load_arrays(folder / "g.params") == precious);
}

TEST_CASE_FIXTURE(Saves, "an export aligns its external data, and removes only its own old data") {
  folder.write("m.onnx.data", "somebody else's");
  save_with_data("m.onnx", 2);
  CHECK(listing() == "m.onnx m.onnx.1.data m.onnx.data");
  CHECK(fs::file_size(folder / "m.onnx.1.data") == 4096 + 1200);
  save_with_data("m.onnx", 4);
  CHECK(listing() == "m.onnx m.onnx.2.data m.onnx.data");
  CHECK(filling_of(load_onnx(folder / "m.onnx")) == 4);

  fs::copy(folder / "m.onnx", folder / "copy.onnx");
  save_with_data("m.onnx", 6, {.keep = detail::onnx::external_files(folder / "copy.onnx")});
  CHECK(filling_of(load_onnx(folder / "copy.onnx")) == 4);
  save_with_data("copy.onnx", 8);
  CHECK(fs::exists(folder / "m.onnx.2.data"));
  CHECK(detail::read_file(folder / "m.onnx.data") == "somebody else's");
}

TEST_CASE_FIXTURE(Saves, "a link stays one, and the weights go beside its target") {
  fs::create_directory(folder / "real");
  for (const std::string name : {"g.json", "m.onnx", "t.npy"}) {
    fs::create_symlink("real/" + name, folder / ("to_" + name));
  }
  // The links dangle the first time.
  for (const float value : {2.0F, 4.0F}) {
    save_graph(filled_with(value), folder / "to_g.json");
    save_with_data("to_m.onnx", value);
    save_tensor(folder / "to_t.npy", floats({}, {value}));
    for (const std::string prefix : {"to_", "real/"}) {
      CHECK(filling_of(load_graph(folder / (prefix + "g.json"))) == value);
      CHECK(filling_of(load_onnx(folder / (prefix + "m.onnx"))) == value);
      CHECK(load_tensor(folder / (prefix + "t.npy")) == floats({}, {value}));
    }
  }
  CHECK(listing() == "real to_g.json to_m.onnx to_t.npy");
  fs::create_symlink("loop.npy", folder / "loop.npy");
  CHECK_ERROR(save_tensor(folder / "loop.npy", floats({}, {1})), "links form a loop");
}

TEST_CASE_FIXTURE(Saves,
                  "a draft is as private as its file from the start, and so are new weights") {
  fs::permissions(folder.write("g.json", ""), private_mode);
  {
    const detail::Draft draft(folder / "g.json", "secret");
    int drafts = 0;
    for (const auto& open : fs::directory_iterator("/proc/self/fd")) {
      if (fs::read_symlink(open).parent_path() != fs::canonical(folder / "")) continue;
      CHECK(fs::status(open).permissions() == private_mode);
      ++drafts;
    }
    CHECK(drafts == 1);
  }
  save_graph(filled_with(1), folder / "g.json");
  CHECK(fs::status(folder / "g.params").permissions() == private_mode);
  fs::permissions(folder.write("m.onnx", ""), private_mode);
  save_with_data("m.onnx", 1);
  CHECK(fs::status(folder / "m.onnx.data").permissions() == private_mode);
}

TEST_CASE_FIXTURE(Saves, "Ctrl-C or a limit on the size of files leaves no draft" * may_skip()) {
  if (!has_nameless_files()) return;
  for (int trial = 0; trial < 20; ++trial) {
    interrupt_saves(trial % 2 == 0 ? SIGINT : SIGTERM, 211 * trial);
    CHECK(listing() == "g.json g.params t.npy");
  }
  const auto save_too_much = [&] {
    const rlimit small{4096, 4096};
    const rlimit none{0, 0};
    ::setrlimit(RLIMIT_FSIZE, &small);
    ::setrlimit(RLIMIT_CORE, &none);
    save_graph(filled_with(-1), folder / "g.json");
  };
  CHECK(dies_of(save_too_much) == SIGXFSZ);
  CHECK(listing() == "g.json g.params t.npy");
}

TEST_CASE_FIXTURE(Saves, "a save clears up after those that were killed, and after no other") {
  for (int trial = 0; trial < 20; ++trial) interrupt_saves(SIGKILL, 211 * trial);
  folder.write("g.params.1", "a user's backup");
  folder.write(detail::pending_params("g.params", detail::crc32("lost")), "lost");
  folder.write(detail::hidden_draft_name({}, 3), "abandoned");
  const fs::path live = folder.write(detail::hidden_draft_name({}, 0), "in use");
  {
    const detail::FileDescriptor writer(::open(live.c_str(), O_WRONLY));
    REQUIRE(::flock(writer.get(), LOCK_EX) == 0);
    save_graph(filled_with(1), folder / "g.json");
    CHECK(listing() == live.filename().string() + " g.json g.params g.params.1 t.npy");
  }
  save_tensor(folder / "u.npy", floats({}, {1}));
  CHECK(listing() == "g.json g.params g.params.1 t.npy u.npy");
}

}  // namespace
}  // namespace tenon::test
