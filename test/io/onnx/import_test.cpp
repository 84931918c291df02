#include <tenon/tenon.hpp>

#include "io/file.hpp"
#include "io/onnx/node.hpp"
#include "support/classical_nodes.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace std::string_literals;

Graph load(const Message& proto, int opset = 17) {
  return load_onnx(Folder().write("model.onnx", model(proto, opset)));
}

Message one_node(const Message& proto) {
  return graph({proto}, {value("x", {1, 1, 4})}, {value("y")});
}

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  std::string size(version == 1 ? 2 : 4, '\0');
  size[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + size + header + data;
}

TEST_CASE("tensors of every type and awkward shape survive both formats") {
  const Folder folder;
  for (const DType dtype : DTypeSet(DType::boolean, DType::c128).members()) {
    for (const Ints& shape : {Ints{}, Ints{3}, Ints{2, 0}, Ints{2, 1, 3}}) {
      for (const char* name : {"t.pb", "t.npy"}) {
        if (dtype == DType::bf16 && name == "t.npy"s) continue;
        const Tensor tensor = Tensor::random(dtype, shape, 1);
        save_tensor(folder / name, tensor);
        CHECK(load_tensor(folder / name) == tensor);
      }
    }
  }
}

TEST_CASE(".npy files are written as NumPy writes them") {
  const Folder folder;
  save_tensor(folder / "t.npy", Tensor::of<std::int16_t>({2}, {1, 258}));
  std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  CHECK(detail::read_file(folder / "t.npy") == npy(header + "\n", "\1\0\2\1"s));
}

TEST_CASE(".npy files may be big-endian, in Fortran order, and of any version") {
  const std::string header = "{'shape': (2L, 3L), 'fortran_order': True, 'descr': '>u2'}\n";
  for (const char version : {'\1', '\2', '\3'}) {
    const std::string bytes = npy(header, "\0\1\0\4\0\2\0\5\0\3\1\0"s, version);
    CHECK(load_tensor(Folder().write("t.npy", bytes)) ==
          Tensor::of<std::uint16_t>({2, 3}, {1, 2, 3, 4, 5, 256}));
  }
}

TEST_CASE(".pb tensors may hold their elements in the typed fields") {
  const auto read = [](const Message& tensor) {
    return load_tensor(Folder().write("t.pb", tensor.bytes));
  };
  CHECK(read(Message().add(1, 2).add(2, 3).add(5, -3).add(5, 4)) ==
        Tensor::of<std::int8_t>({2}, {-3, 4}));
  CHECK(read(Message().add(2, 10).add(5, 0x3c00)) == Tensor::scalar(f16(1.0F)));
  CHECK(read(Message().add(2, 1).add(4, "\0\0\x80\x3f"s)) == Tensor::scalar(1.0F));
  CHECK_ERROR(read(Message().add(1, 1LL << 40).add(2, 1)), "t.pb: it is truncated");
}

struct Offset {
  static constexpr auto sig =
      signature({.name = "Offset", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  std::int64_t by = 0;
  static constexpr auto attrs = fields(field("by", &Offset::by, {.min = 0}));

  template <class T>
  T operator()(T x) const {
    return x + T(by);
  }
};

TEST_CASE("a user's operator loads under its ONNX name") {
  const auto result = [](const Registry& registry, const Message& proto) {
    const Graph g = load_onnx(Folder().write("model.onnx", model(one_node(proto))), registry);
    return run(g, {floats({1, 1, 4}, {-1, 0, 1, 2})})[0].to_vector<float>();
  };
  const auto use = [](const char* domain, const char* op, const Message& attribute) {
    return node(op, {"x"}, {"y"}, {attribute}).add(7, domain);
  };
  const auto named = [](const OnnxName& name) {
    return Registry(onnx_ops::activation | operators<Offset> | with<Offset>(name));
  };
  const Message by_two = integer("by", 2);
  const std::vector<float> moved{1, 2, 3, 4};
  const Registry own = named({"com.example"});
  CHECK(result(own, use("com.example", "Offset", by_two)) == moved);
  CHECK(result(named({"com.example", "Plus"}), use("com.example", "Plus", by_two)) == moved);
  CHECK(result(named({"ai.onnx", "Relu"}), use("", "Relu", by_two)) == moved);

  CHECK_ERROR(result(own, use("org.other", "Offset", by_two)), "operators: org.other.Offset");
  CHECK_ERROR(result(own, use("", "Offset", by_two)), "unsupported operators: Offset");
  CHECK_ERROR(result(own, use("com.example", "Offset", integer("to", 2))), "\"to\" is not under");
  CHECK_ERROR(result(own, use("com.example", "Offset", integer("by", -2))), "by");
  CHECK_ERROR(result(operators<Offset, ops::Relu> | with<Offset, ops::Relu>(OnnxName{"a", "b"}),
                     use("a", "b", by_two)),
              "gives Offset and Relu the same ONNX name");
}

TEST_CASE("a file that is missing, cut short or of another kind is named") {
  const Folder folder;
  CHECK_ERROR(load_onnx(folder / "absent.onnx"), "absent.onnx: cannot be read: No such file");
  CHECK_ERROR(load_tensor(folder.write("t.txt", "1")), "t.txt: a tensor file's name must end in");
  CHECK_ERROR(load_onnx(folder.write("m.onnx", "version https://git-lfs.github.com/spec/v1\n")),
              "m.onnx: this is a Git LFS pointer");
  CHECK_ERROR(load_graph(folder.write("m.json", "<!DOCTYPE html>")), "m.json: this is a web page");
  CHECK_ERROR(load_tensor(folder.write("t.npy", "PK\3\4")), "t.npy: this is a ZIP archive");
  CHECK_ERROR(load_arrays(folder.write("m.params", "\x1f\x8b")), "this is compressed with gzip");
  CHECK_ERROR(load_tensor(folder.write("t.npy", npy("{'descr': '<U3', 'shape': ()}", ""))),
              "t.npy: NumPy's type \"<U3\"");

  const Tensor tensor = floats({2}, {1, 2});
  for (const char* name : {"t.npy", "t.pb"}) {
    save_tensor(folder / name, tensor);
    const std::string whole = detail::read_file(folder / name);
    for (std::size_t size = 0; size < whole.size(); ++size) {
      CHECK_ERROR(load_tensor(folder.write(name, whole.substr(0, size))), name);
    }
  }
  const std::string whole = model(one_node(node("Relu", {"x"}, {"y"})));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK_ERROR(load_onnx(folder.write("m.onnx", whole.substr(0, size))),
                "m.onnx: it is truncated");
  }
}

TEST_CASE("a save that fails leaves the old file whole") {
  const Folder folder;
  save_tensor(folder / "t.npy", floats({}, {1}));
  CHECK_ERROR(save_tensor(folder / "t.npy", Tensor(DType::bf16, {})), "NumPy has no type for bf16");
  CHECK_ERROR(save_tensor(folder / "absent/t.npy", floats({}, {1})), "t.npy: cannot be written");
  CHECK(load_tensor(folder / "t.npy") == floats({}, {1}));
}

TEST_CASE("all missing operators are listed at once, those in subgraphs too") {
  const Message inner = graph({node("Warble", {"x"}, {"w"})}, {}, {value("w")});
  const Message proto =
      graph({node("Frob", {"x"}, {"a"}), node("Relu", {"a"}, {"b"}).add(7, "com.example"),
             node("If", {"b"}, {"y"}, {subgraph("then_branch", inner)})},
            {value("x")}, {value("y")});
  CHECK_THROWS_WITH_AS(load(proto),
                       doctest::Contains("unsupported operators: Frob, Warble, com.example.Relu"),
                       Unsupported);
}

TEST_CASE("a small registry loads only its own families") {
  const Folder folder;
  const auto file = folder.write("m.onnx", model(one_node(node("Relu", {"x"}, {"y"}))));
  CHECK(outline(load_onnx(file, onnx_ops::activation)) == "Relu");
  CHECK_ERROR(load_onnx(file, onnx_ops::linear), "unsupported operators: Relu");
}

/// The inputs and attributes of a node. Each letter names an input of `error_of_loading`'s graph,
/// and a dash leaves one out.
struct NodeForm {
  std::string inputs;
  Messages attributes{};
};

/// Forms of which at least one is good enough for the operator to look at all its attributes.
std::vector<NodeForm> forms_to_try(std::string_view op) {
  const Message one_head = integer("num_heads", 1);
  const std::map<std::string_view, NodeForm> particular{
      {"BitCast", {"x", {integer("to", 6)}}},
      {"BitShift", {"uu", {Message().add(1, "direction").add(4, "LEFT").add(20, 3)}}},
      {"BitwiseAnd", {"uu"}},
      {"BitwiseOr", {"uu"}},
      {"BitwiseXor", {"uu"}},
      {"Cast", {"x", {integer("to", 1)}}},
      {"ConvInteger", {"qq"}},
      {"MatMulInteger", {"uu"}},
      {"MeanVarianceNormalization", {"p"}},
      {"NegativeLogLikelihoodLoss", {"ml"}},
      {"QLinearConv", {"qszqszsz"}},
      {"QLinearMatMul", {"uszuszsz"}},
      {"SoftmaxCrossEntropyLoss", {"ml"}},
      {"ai.onnx.ml.ArrayFeatureExtractor", {"ml"}},
      {"com.microsoft.Attention", {"xwb", {one_head}}},
      {"com.microsoft.GroupNorm", {"xvv"}},
      {"com.microsoft.SkipGroupNorm", {"xvvx"}},
      {"com.microsoft.GatedRMSNorm", {"xvx"}},
      {"com.microsoft.FusedGemm", {"mm"}},
      {"com.microsoft.GemmFastGelu", {"xm"}},
      {"com.microsoft.MRotaryEmbedding", {"xImm"}},
      {"com.microsoft.QMoE", {"mmLm-Lm", {integer("block_size", 16)}}},
      {"com.microsoft.EmbedLayerNormalization", {"i-mm-vv"}},
      {"com.microsoft.GatherBlockQuantized",
       {"ulm", {integer("bits", 8), integer("block_size", 1)}}},
      {"com.microsoft.MatMulNBits",
       {"xus", {integer("K", 4), integer("N", 1), integer("block_size", 32)}}},
      {"com.microsoft.QLinearAdd", {"qszqszsz"}},
      {"com.microsoft.QLinearMul", {"qszqszsz"}},
      {"com.microsoft.QLinearSigmoid", {"qszsz"}},
      {"com.microsoft.QLinearLeakyRelu", {"qszsz"}},
      {"com.microsoft.QLinearSoftmax", {"qszsz"}},
      {"com.microsoft.QLinearAveragePool",
       {"qszsz", {Message().add(1, "kernel_shape").add(8, 2).add(20, 7)}}},
      {"com.microsoft.QLinearGlobalAveragePool", {"qszsz"}},
      {"com.microsoft.QLinearConcat", {"szqsz", {integer("axis", 0)}}},
      {"com.microsoft.QLinearWhere", {"Cqszqszsz"}},
      {"com.microsoft.QGemm", {"uszusz"}},
      {"com.microsoft.MatMulIntegerToFloat", {"uuss"}},
      {"com.microsoft.DynamicQuantizeMatMul", {"xus"}},
      {"com.microsoft.DynamicQuantizeLSTM", {"xLL-----SZSZ"}},
      {"com.microsoft.QAttention", {"qWbss", {one_head}}},
      {"com.microsoft.MultiHeadAttention", {"xxx", {one_head}}},
      {"com.microsoft.GroupQueryAttention", {"hhh--kn", {one_head, integer("kv_num_heads", 1)}}}};
  if (const auto found = particular.find(op); found != particular.end()) return {found->second};
  std::vector<NodeForm> forms;
  for (std::size_t count = 0; count < 10; ++count) forms.push_back({std::string(count, 'x')});
  return forms;
}

/// Empty if the model loads. The operator's name starts with its domain, if it has one.
std::string error_of_loading(const std::string& op, const NodeForm& form) {
  constexpr int u8 = 2, i32 = 6, i64 = 7, boolean = 9;
  const Messages inputs{value("x", {1, 1, 4}),
                        value("h", {1, 1, 8}),
                        value("p", {1, 1, 4, 4}),
                        value("m", {4, 4}),
                        value("w", {4, 12}),
                        value("b", {12}),
                        value("v", {4}),
                        value("s", Ints{}),
                        value("u", {4, 4}, u8),
                        value("z", Ints{}, u8),
                        value("i", {1, 1}, i32),
                        value("k", {1}, i32),
                        value("n", Ints{}, i32),
                        value("l", {4}, i64),
                        value("q", {1, 1, 4}, u8),
                        value("C", {4}, boolean),
                        value("W", {4, 12}, u8),
                        value("L", {1, 4, 16}, u8),
                        value("I", {3, 1, 1}, i64),
                        value("S", {1}),
                        value("Z", {1}, u8)};
  Names names;
  for (const char letter : form.inputs) names.emplace_back(letter == '-' ? 0 : 1, letter);
  const std::size_t dot = op.rfind('.');
  const bool is_old = op.starts_with("opset6.");
  const std::string domain = dot == std::string::npos || is_old ? "" : op.substr(0, dot);
  const Message proto = node(op.substr(dot + 1), names, {"y"}, form.attributes).add(7, domain);
  try {
    load(graph({proto}, inputs, {value("y")}), is_old ? 6 : 29);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST_CASE("no operator ignores an attribute that it does not understand") {
  // These need other inputs than numbers, which `values_test.cpp` gives them.
  const auto on_values = detail::mappings_of<detail::onnx::Mapping>(onnx_ops::values);
  for (const auto& entry : detail::mappings_of<detail::onnx::Mapping>(onnx_ops::all)) {
    if (on_values.contains(entry.first)) continue;
    const std::string op(entry.first);
    // These need attributes of their own, which `classical_test.cpp` gives them.
    if (classical_nodes().contains(op.substr(op.rfind('.') + 1))) continue;
    std::string errors;
    for (NodeForm form : forms_to_try(op)) {
      form.attributes.push_back(integer("mystery", 1));
      const std::string error = error_of_loading(op, form);
      CHECK_MESSAGE(!error.empty(), op, " loads with inputs ", form.inputs);
      errors += error + "\n";
    }
    CHECK_MESSAGE(errors.find("attribute \"mystery\" is not understood") != std::string::npos, op,
                  " gave only:\n", errors);
  }
}

TEST_CASE("IsInf sees a half value overflow its own type") {
  constexpr int half = 10;
  const Graph g =
      load(graph({node("Mul", {"x", "x"}, {"square"}), node("IsInf", {"square"}, {"y"})},
                 {value("x", {2}, half)}, {value("y")}),
           20);
  const Tensors inputs{floats({2}, {600, 200}).cast(DType::f16)};
  CHECK(run(g, inputs)[0].to_vector<int>() == std::vector{1, 0});
  CHECK(run_reference(g, inputs)[0].to_vector<int>() == std::vector{1, 0});
}

TEST_CASE("what cannot be honoured is refused by name") {
  const Message relu = one_node(node("Relu", {"x"}, {"y"}));
  CHECK_ERROR(load(relu, 999), "opset 999 is newer");
  CHECK_ERROR(load(one_node(node("Selu", {"x"}, {"y"})), 5), "Selu of opset 5");
  CHECK_ERROR(load(one_node(node("Softmax", {"x", "x"}, {"y"}))), "input 1 is not understood");
  CHECK_ERROR(load(one_node(node("Dropout", {"x"}, {"z", "y"})), 9), "output 1 of Dropout \"z\"");
  CHECK_ERROR(load(graph({}, {value("x", {}, 99)}, {value("x")})),
              "input \"x\": ONNX element type 99");
}

TEST_CASE("nodes may come in any order, but not in a cycle") {
  const auto with_input = [](const std::string& name) {
    return load(
        graph({node("Neg", {"a"}, {"y"}), node("Abs", {name}, {"a"})}, {value("x")}, {value("y")}));
  };
  CHECK(outline(with_input("x")) == "Abs Neg");
  CHECK_ERROR(with_input("y"), "Neg \"y\" is part of a cycle");
  CHECK_ERROR(with_input("z"), "Abs \"a\": nothing produces \"z\"");
}

TEST_CASE("a branch reads values of the graphs around it") {
  const Message sum = graph({node("Add", {"x", "c"}, {"r"})}, {}, {value("r")});
  const Message same = graph({}, {}, {value("x")});
  const Model loaded(load(graph(
      {node("If", {"flag"}, {"y"}, {subgraph("then_branch", sum), subgraph("else_branch", same)})},
      {value("flag", {}, 9), value("x", {"n"})}, {value("y")},
      {initialiser("c", floats({}, {10}))})));
  check_close(loaded.run({Tensor::scalar(true), floats({2}, {1, 2})}), {floats({2}, {11, 12})}, 0);
  check_close(loaded.run({Tensor::scalar(false), floats({1}, {1})}), {floats({1}, {1})}, 0);
}

TEST_CASE("external data is read from the model's folder, and from nowhere else") {
  const Folder folder;
  const auto with_location = [&](const std::string& location, const std::string& offset) {
    const auto entry = [](const std::string& key, const std::string& text) {
      return Message().add(1, key).add(2, text);
    };
    const Message tensor = Message().add(2, 2).add(8, "y").add(
        13, Messages{entry("location", location), entry("offset", offset), entry("length", "1")});
    return load_onnx(folder.write("inner/m.onnx", model(graph({}, {}, {value("y")}, {tensor}))));
  };
  folder.write("inner/data", "AB");
  folder.write("data", "AB");
  CHECK(run(with_location("data", "1"), {})[0] == Tensor::scalar<std::uint8_t>('B'));
  CHECK_ERROR(with_location("data", "2"), "inner/data: it is truncated");
  CHECK_ERROR(with_location("a/../../data", "0"), "outside the model's folder");
  CHECK_ERROR(with_location(folder / "data", "0"), "outside the model's folder");
}

}  // namespace
}  // namespace tenon::test
