/// Importing ONNX's functions, loops, and tensors that are not stored plainly.

#include <tenon/tenon.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

Graph load_with_functions(const Message& proto, const Messages& functions = {}, int opset = 17) {
  return load_onnx(Folder().write("m.onnx", Message{model(proto, opset)}.add(25, functions).bytes));
}

Message reference(const std::string& name, const std::string& to) {
  return Message().add(1, name).add(20, 2).add(21, to);
}

Tensor result(const Message& use, const Messages& functions) {
  const Graph g =
      load_with_functions(graph({use}, {value("x", {1, 2, 2})}, {value("y")}), functions);
  return run(g, {floats({1, 2, 2}, {1, 1, 1, 1})})[0];
}

TEST_CASE("a function's attribute comes from its call, its default, or its operator") {
  const Message inner =
      function("Inner", {"in"}, {node("Flatten", {"in"}, {"out"}, {reference("axis", "at")})});
  const Messages functions{
      Message(inner).add(6, "at"),
      function("Outer", {"in"}, {call("Inner", {"in"}, "out", {reference("at", "cut")})})
          .add(6, "cut")};
  CHECK(result(call("Outer", {"x"}, "y", {integer("cut", 2)}), functions).shape() == Ints{2, 2});
  CHECK(result(call("Outer", {"x"}, "y", {integer("cut", 3)}), functions).shape() == Ints{4, 1});
  CHECK(result(call("Outer", {"x"}, "y"), functions).shape() == Ints{1, 4});
  const Message tall = Message(inner).add(11, integer("at", 3)).add(13, "tall");
  CHECK(result(call("Inner", {"x"}, "y").add(8, "tall"), {functions[0], tall}).shape() ==
        Ints{4, 1});
  CHECK_ERROR(result(call("Outer", {"x"}, "y", {integer("at", 2)}), functions),
              "Outer \"y\": attribute \"at\" is not understood");
}

TEST_CASE("a function has its own opset and names, and may be left inputs") {
  const Messages nodes{node("Clip", {"in", "low"}, {"x"}),
                       node("Softmax", {"x"}, {"out"}, {integer("axis", 1)})};
  for (const int opset : {11, 13}) {
    check_close({result(call("F", {"x"}, "y"), {function("F", {"in", "low"}, nodes, opset)})},
                {Tensor::full(DType::f32, {1, 2, 2}, opset == 11 ? 0.25 : 0.5)});
  }
}

TEST_CASE("functions may not recurse, and only those that are called must be supported") {
  const Messages functions{function("A", {"in"}, {call("B", {"in"}, "out")}),
                           function("B", {"in"}, {call("A", {"in"}, "out")}),
                           function("C", {"in"}, {node("Frob", {"in"}, {"out"})})};
  CHECK_ERROR(result(call("A", {"x"}, "y"), functions), "the function calls itself");
  CHECK_ERROR(result(call("C", {"x"}, "y"), functions), "unsupported operators: Frob");
}

TEST_CASE("a Loop without a condition ignores its body's") {
  const Message body =
      graph({node("Not", {"c"}, {"stop"}), node("Add", {"a", "x"}, {"b"})},
            {value("i", {}, 7), value("c", {}, 9), value("a")}, {value("stop"), value("b")});
  const auto total = [&](const std::string& condition) {
    const Graph g = load_with_functions(graph(
        {node("Loop", {"n", condition, "x"}, {"y"}, {subgraph("body", body)})},
        {value("x"), value("n", {}, 7)}, {value("y")}, {initialiser("go", Tensor::scalar(true))}));
    return run(g, {floats({}, {2}), Tensor::scalar<std::int64_t>(4)})[0];
  };
  CHECK(total("") == floats({}, {10}));
  CHECK(total("go") == floats({}, {4}));
}

TEST_CASE("a sparse initialiser is loaded dense, with its indices checked") {
  const auto dense = [](const Ints& shape, const std::vector<std::int64_t>& indices) {
    const Message sparse = Message()
                               .add(1, initialiser("y", floats({2}, {5, 6})))
                               .add(2, initialiser("", Tensor::of(shape, indices)))
                               .add(3, 2)
                               .add(3, 2);
    return run(load_with_functions(graph({}, {}, {value("y")}).add(15, sparse)), {})[0];
  };
  CHECK(dense({2}, {1, 2}) == floats({2, 2}, {0, 5, 6, 0}));
  CHECK(dense({2, 2}, {0, 1, 1, 0}) == floats({2, 2}, {0, 5, 6, 0}));
  CHECK_ERROR(dense({2, 2}, {0, 2, 1, 0}), "initialiser \"y\": index 2 is out of range");
}

TEST_CASE("links to external data may lead within a Hugging Face cache, but not elsewhere") {
  const Folder folder;
  const auto reading = [](const std::string& location) {
    const Message tensor =
        Message().add(2, 2).add(8, "y").add(13, Message().add(1, "location").add(2, location));
    return model(graph({}, {}, {value("y")}, {tensor}));
  };
  const auto link = [&](const std::string& name, const std::string& target) {
    fs::create_directories((folder / name).parent_path());
    fs::create_symlink(target, folder / name);
    return folder / name;
  };
  const Tensors expected{Tensor::scalar<std::uint8_t>('A')};
  folder.write("repo/blobs/1", reading("data"));
  folder.write("repo/blobs/2", "A");
  link("repo/snapshots/main/onnx/data", "../../../blobs/2");
  CHECK(run(load_onnx(link("repo/snapshots/main/onnx/m.onnx", "../../../blobs/1")), {}) ==
        expected);
  CHECK(run(load_onnx(folder.write("repo/snapshots/main/onnx/copy.onnx", reading("data"))), {}) ==
        expected);

  folder.write("other/file", "B");
  link("repo/snapshots/main/out", "../../../other/file");
  link("repo/snapshots/main/door", "../../../other");
  for (const char* location : {"out", "door/file"}) {
    CHECK_ERROR(load_onnx(folder.write("repo/snapshots/main/m.onnx", reading(location))),
                "outside the model's folder");
  }
}

}  // namespace
}  // namespace tenon::test
