/// What surrounds a model's nodes: its files, its metadata, its defaults and its names.

#include <thread>

#include <tenon/tenon.hpp>

#include "graph/defaults.hpp"
#include "io/file.hpp"
#include "io/onnx/outline.hpp"
#include "io/tensor_bytes.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

Graph from_memory(const std::string& bytes) { return load_onnx(std::as_bytes(std::span(bytes))); }
Tensors outputs_of(const Graph& g, const Tensors& inputs = {}) {
  return Model(g, {cpu({1})}).run(inputs);
}

Message key_and_value(const std::string& key, const std::string& text) {
  return Message().add(1, key).add(2, text);
}

/// A model whose output is `count` bytes of external data.
std::string with_external_bytes(const std::string& location, int count, int length) {
  const Messages entries{key_and_value("location", location),
                         key_and_value("length", std::to_string(length))};
  const Message tensor = Message().add(1, count).add(2, 2).add(8, "y").add(13, entries).add(14, 1);
  return model(graph({}, {}, {value("y")}, {tensor}));
}

std::string text_in(const fs::path& file) {
  return std::string(detail::bytes_of(outputs_of(load_onnx(file))[0]));
}

TEST_CASE("large tensors are read from the file, wherever and however they are stored") {
  const Tensor reals = Tensor::random(DType::f32, {9000}, 1);
  const std::string bytes(detail::bytes_of(reals));
  const auto of_type = [](int code) { return Message().add(1, 9000).add(2, code).add(8, "y"); };
  std::string varints;
  for (int i = 0; i < 9000; ++i) protozero::add_varint_to_buffer(&varints, 30000);
  const std::tuple<Message, Tensor, bool> forms[] = {
      {of_type(1).add(9, bytes), reals, true},
      {of_type(1).add(4, bytes), reals, true},
      {of_type(1).add(4, bytes.substr(0, 20000)).add(4, bytes.substr(20000)), reals, false},
      {of_type(5).add(5, varints), Tensor::full(DType::i16, {9000}, 30000), true}};

  const Folder folder;
  for (const auto& form : forms) {
    const Message& tensor = std::get<0>(form);
    const Message as_weight = graph({}, {}, {value("y")}, {tensor});
    const Message constant =
        node("Constant", {}, {"y"}, {Message().add(1, "value").add(5, tensor).add(20, 4)});
    const Message choice =
        node("If", {"c"}, {"z"},
             {subgraph("then_branch", as_weight), subgraph("else_branch", as_weight)});
    for (const Message& proto :
         {as_weight, graph({constant}, {}, {value("y")}),
          graph({choice}, {}, {value("z")}, {initialiser("c", Tensor::scalar(true))})}) {
      const fs::path file = folder.write("m.onnx", model(proto));
      CHECK(outputs_of(load_onnx(file)) == Tensors{std::get<1>(form)});
      CHECK((detail::onnx::read_outline(detail::InputFile(file)).size() < 1000) ==
            std::get<2>(form));
      fs::resize_file(file, 10000);
      CHECK_ERROR(load_onnx(file), "it is truncated");
    }
  }
}

TEST_CASE(
    "a file that is written to while it is read is refused, and one that is renamed over is not") {
  const Folder folder;
  const fs::path path = folder.write("f", "old bytes");
  const detail::InputFile replaced(path);
  fs::rename(folder.write("g", "new bytes"), path);
  CHECK(detail::read_file(replaced) == "old bytes");

  const detail::InputFile shortened(path);
  fs::resize_file(path, 3);
  CHECK_ERROR(shortened.read(0, 9), "changed while it was being read");

  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  const detail::InputFile overwritten(path);
  folder.write("f", "NEW");
  CHECK_ERROR(detail::read_file(overwritten), "changed while it was being read");
}

TEST_CASE("external data must outlast the load, and so must its model") {
  const Folder folder;
  for (const char* replaced : {"m.onnx", "first"}) {
    for (const char* name : {"m.onnx", "first", "second"}) folder.write(name, "old");
    detail::onnx::SourceFiles files(folder / "m.onnx");
    files.external("first");
    files.external("second");
    files.check_unchanged();
    fs::rename(folder.write("next", "new"), folder / replaced);
    CHECK_ERROR(files.check_unchanged(), "changed while it was being read");
  }
}

TEST_CASE("a model that is copied over while it loads is whole or refused") {
  const auto version = [](float filling) {
    const Tensor weight = Tensor::full(DType::f32, {50'000}, filling);
    return model(graph({}, {}, {value("a"), value("b")},
                       {initialiser("a", weight), initialiser("b", weight)}));
  };
  const Folder folder;
  const std::array versions{version(1), version(2)};
  const std::jthread copier([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); i = 1 - i) {
      folder.write("m.onnx", versions.at(i));
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  int whole = 0;
  for (int trial = 0; whole < 100 && trial < 1'000'000; ++trial) {
    Graph g;
    try {
      g = load_onnx(folder / "m.onnx", onnx_ops::structural);
    } catch (const Error&) {
      continue;
    }
    const Tensor& a = g[0].op.as<Constant>()->value;
    CHECK(a == Tensor::full(DType::f32, a.shape(), a.values<float>()[0]));
    CHECK(a == g[1].op.as<Constant>()->value);
    ++whole;
  }
  CHECK(whole == 100);
}

TEST_CASE("a link to a model finds the model's own data, and no further") {
  const Folder folder;
  folder.write("src/m.onnx", with_external_bytes("data", 4, 4));
  folder.write("src/data", "real");
  fs::create_symlink("src/m.onnx", folder / "latest.onnx");
  CHECK(text_in(folder / "latest.onnx") == "real");
  folder.write("data", "fake");
  CHECK(text_in(folder / "latest.onnx") == "real");
  fs::remove(folder / "src/data");
  fs::create_symlink("../data", folder / "src/data");
  CHECK_ERROR(load_onnx(folder / "latest.onnx"), "outside the model's folder");

  // A Hugging Face cache.
  folder.write("hub/blobs/1", with_external_bytes("data", 4, 4));
  folder.write("hub/blobs/2", "blob");
  fs::create_directories(folder / "hub/snapshots/main");
  fs::create_symlink("../../blobs/1", folder / "hub/snapshots/main/m.onnx");
  fs::create_symlink("../../blobs/2", folder / "hub/snapshots/main/data");
  fs::create_symlink("hub/snapshots/main/m.onnx", folder / "cached.onnx");
  CHECK(text_in(folder / "hub/snapshots/main/m.onnx") == "blob");
  CHECK(text_in(folder / "cached.onnx") == "blob");
}

TEST_CASE("external data of length 0 is as long as its tensor") {
  const Folder folder;
  folder.write("data", "abcd");
  CHECK(text_in(folder.write("m.onnx", with_external_bytes("data", 3, 0))) == "abc");
  CHECK(text_in(folder.write("m.onnx", with_external_bytes("data", 0, 0))).empty());
  CHECK_ERROR(text_in(folder.write("m.onnx", with_external_bytes("data", 3, 4))), "takes 3 bytes");
}

TEST_CASE("metadata survives both formats and the passes") {
  const Metadata expected{.producer_name = "exporter",
                          .producer_version = "2.1",
                          .domain = "org.example",
                          .model_version = -(1LL << 40),
                          .doc_string = "100%\n\xFF",
                          .metadata_props = {{"rate", "16000"}, {"labels", ""}},
                          .graph_name = "net",
                          .graph_doc_string = "A rectifier",
                          .graph_metadata_props = {{"k", "v"}},
                          .value_doc_strings = {{"x", "Samples"}, {"y", "Scores"}}};
  const Message proto = graph({node("Relu", {"x"}, {"y"})}, {value("x", {"n"}).add(3, "Samples")},
                              {value("y").add(3, "Scores")})
                            .add(2, "net")
                            .add(10, "A rectifier")
                            .add(16, key_and_value("k", "v"));
  Graph g = from_memory(Message{model(proto)}
                            .add(2, "exporter")
                            .add(3, "2.1")
                            .add(4, "org.example")
                            .add(5, expected.model_version)
                            .add(6, expected.doc_string)
                            .add(14, key_and_value("rate", "16000"))
                            .add(14, key_and_value("labels", ""))
                            .bytes);
  CHECK(metadata_of(g) == expected);
  const Folder folder;
  save_graph(optimise(g), folder / "m.json");
  save_onnx(load_graph(folder / "m.json"), folder / "m.onnx");
  CHECK(metadata_of(load_onnx(folder / "m.onnx")) == expected);
  set_metadata(g, {.domain = "other"});
  CHECK(metadata_of(g) == Metadata{.domain = "other"});
}

/// `Reshape(x * gain, sizes)`, where both `gain` and `sizes` have defaults.
Message with_two_defaults() {
  return graph({node("Mul", {"x", "gain"}, {"p"}), node("Reshape", {"p", "sizes"}, {"y"})},
               {value("gain", {"m"}), value("x", {2}), value("sizes", {2}, 7)}, {value("y")},
               {initialiser("gain", floats({1}, {1})),
                initialiser("sizes", Tensor::of<std::int64_t>({2}, {1, 2}))});
}

TEST_CASE("an input with a default is a constant until it is exposed, in either format") {
  const Folder folder;
  const Graph loaded = from_memory(model(with_two_defaults()));
  save_graph(loaded, folder / "m.json");
  save_onnx(load_graph(folder / "m.json"), folder / "m.onnx");
  const Tensor x = floats({2}, {3, 4});
  const Tensor gain = floats({2}, {10, 100});
  const Tensor sizes = Tensor::of<std::int64_t>({2}, {2, 1});
  for (const Graph& g : {loaded, load_graph(folder / "m.json"), load_onnx(folder / "m.onnx")}) {
    CHECK(run(g, {x}) == Tensors{floats({1, 2}, {3, 4})});
    CHECK(outputs_of(expose_inputs(g, {"gain"}), {x, gain}) == Tensors{floats({1, 2}, {30, 400})});
    CHECK(outputs_of(expose_inputs(expose_inputs(g, {"sizes"}), {"gain"}), {x, sizes, gain}) ==
          Tensors{floats({2, 1}, {30, 400})});
  }
  CHECK_ERROR(expose_inputs(loaded, {"x"}), "no optional input \"x\"");
  // This pass drops a multiplication by 1.
  CHECK_ERROR(expose_inputs(optimise(loaded), {"gain"}), "no optional input \"gain\"");
}

TEST_CASE("the weights that a model of IR version 3 lists as inputs are only weights") {
  const Graph g = from_memory(Message{model(with_two_defaults())}.add(1, 3).bytes);
  CHECK(g.inputs().size() == 1);
  CHECK(optional_inputs(g).empty());
}

TEST_CASE("the defaults that a conversion needs to know are fixed, and only those") {
  detail::Defaults all;
  for (const char* name : {"a", "b", "c", "d", "e"}) all[name] = {};
  std::string last;
  const auto needing = [&](const std::string& known) {
    return [&last, known](const detail::Defaults& unknown) {
      last = detail::join(unknown, "", [](const auto& each) { return each.first; });
      require(last.find_first_of(known) == std::string::npos, "it must be known");
    };
  };
  detail::keep_most_overridable(all, needing(""));
  CHECK(last == "abcde");
  detail::keep_most_overridable(all, needing("be"));
  CHECK(last == "acd");
  CHECK_ERROR(detail::keep_most_overridable(all, [](const auto& /*unknown*/) { fail("broken"); }),
              "broken");
}

TEST_CASE("inputs that disagree about a dimension are blamed only if the model fails") {
  const auto of = [](const Message& proto) {
    return Model(
        from_memory(model(graph({proto}, {value("a", {"n"}), value("b", {"n"})}, {value("y")}))));
  };
  const Tensors inputs{floats({2}, {1, 2}), floats({3}, {3, 4, 5})};
  const Model sum = of(node("Add", {"a", "b"}, {"y"}));
  constexpr const char* blame = R"(disagree about dimension "n", which is 2 in "a" but 3 in "b")";
  CHECK_ERROR(sum.run(inputs), blame);
  CHECK_ERROR(sum.program(inputs), blame);
  CHECK(of(node("Concat", {"a", "b"}, {"y"}, {integer("axis", 0)})).run(inputs) ==
        Tensors{floats({5}, {1, 2, 3, 4, 5})});
}

TEST_CASE("what a terminal would obey is escaped in graphs, types and errors") {
  const std::string name = "é\n\x1b\x7f\xC2\x9B\xFF";
  constexpr const char* shown = R"(é\u000a\u001b\u007f\u009b\xff)";
  CHECK(to_string(Shape{name}) == detail::concat("[", shown, "]"));
  for (const std::string& each : {name, std::string("\x7f")}) {
    const Graph g = from_memory(model(
        graph({node("Relu", {each}, {each + "y"})}, {value(each, {each})}, {value(each + "y")})));
    CHECK((to_string(g) + to_dot(g)).find_first_of("\x1b\x7f\x9B\xFF") == std::string::npos);
  }
  CHECK_ERROR(from_memory(model(graph({node(name, {}, {"y"})}, {}, {value("y")}))), shown);
}

}  // namespace
}  // namespace tenon::test
