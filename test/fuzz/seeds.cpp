/// usage: seeds SPECS_FOLDER OUT_FOLDER
///
/// Writes the files that the fuzzers start from, a folder for each format, and checks that some of
/// each get all the way through.

#include <iostream>

#include <tenon/tenon.hpp>

#include "io/arrays.hpp"
#include "io/file.hpp"
#include "io/npy.hpp"
#include "io/safetensors.hpp"
#include "io/values/datum_proto.hpp"
#include "support/classical_nodes.hpp"
#include "support/examples.hpp"
#include "support/onnx_writer.hpp"
#include "support/subjects.hpp"
#include "targets.hpp"

namespace tenon::test {
namespace {

using detail::concat;
using detail::read_file;
using Seeds = std::map<std::string, std::vector<std::string>>;

void add_saved(Seeds& seeds, const Graph& g) {
  const Folder folder;
  save_graph(g, folder / "g.json");
  seeds["json"].push_back(read_file(folder / "g.json") + '\0' + read_file(folder / "g.params"));
  save_plan(g, folder / "g.plan", {{cpu({.threads = 1})}});
  seeds["plan"].push_back(read_file(folder / "g.plan"));
  try {
    save_onnx(g, folder / "g.onnx");
    seeds["onnx"].push_back(read_file(folder / "g.onnx"));
  } catch (const Unsupported&) {
    return;
  }
}

void add_graphs(Seeds& seeds) {
  for (const Example& example : examples()) add_saved(seeds, graph_of(example));
  for (const Subject& subject : subjects()) {
    if (subject.op.record().trace == nullptr) continue;
    Graph g;
    std::vector<AnyValue> inputs;
    for (const Port& port : subject.op.sig().inputs) {
      const DType dtype =
          port.allowed.contains(DType::f32) ? DType::f32 : port.allowed.members()[0];
      inputs.push_back(g.input(std::string(port.name), {dtype, {"n", 3}}));
    }
    if (!subject.op.sig().free_types().empty() || subject.op.is<ops::Formula>()) continue;
    g.output("y", g.value({g.add_node(subject.op, inputs)}));
    add_saved(seeds, g);
  }

  Graph body;
  body.input<std::int64_t>("trip", {});
  const AnyValue x = body.input<float>("x", {"n"});
  body.output("goes_on", body.add(ops::ReduceMax{}, x) < 9);
  body.output("x", body.add(ops::Exp{}, x));
  body.output("stacked", x);
  Graph g;
  const ops::Loop loop{std::make_shared<const Graph>(body), 1};
  const auto results = g.add(loop, g.input<bool>("starts", {}),
                             g.constant(Tensor::scalar<std::int64_t>(3)), g.input<float>("x", {4}));
  for (const AnyValue& each : results) g.output("", each);
  add_saved(seeds, g);

  Graph waves(builtins);
  const AnyValue weight = waves.variable("w", Tensor::random(DType::f32, {9}, 1));
  const AnyValue angle = waves.input<float>("a", {7, 1}) * weight;
  waves.output("y", waves.add(ops::ReduceSum{{0}}, waves.add(ops::Sin{}, angle)));
  add_saved(seeds, (infer | passes::Tile{100, 100} | fuse)(waves));
  add_saved(seeds, minimise("y", Adam{})(waves));
}

/// Each operator of the two formats, bare. The fuzzer finds the names of their attributes.
void add_bare_operators(Seeds& seeds) {
  const Messages inputs{value("a", {2, 4, 4, 4}), value("b", {4, 4}), value("c", {4})};
  const Messages constants{initialiser("i", Tensor::of<std::int64_t>({2}, {1, 0}))};
  for (const std::string_view op : onnx_operator_names(onnx_ops::all)) {
    for (const Names& reads : {Names{"a"}, Names{"a", "i"}, Names{"b", "b", "c"}}) {
      const Messages attributes(reads.size() == 2 ? 1 : 0, integer("axis", 1));
      const Message use = node(std::string(op), reads, {"y"}, attributes);
      seeds["onnx"].push_back(model(graph({use}, inputs, {value("y")}, constants), 24));
    }
  }
  const Message same = graph({node("Neg", {"a"}, {"r"})}, {}, {value("r")});
  const Message branch =
      node("If", {"flag"}, {"z"}, {subgraph("then_branch", same), subgraph("else_branch", same)});
  const Message whole = graph({branch, call("Twice", {"z"}, "y")},
                              {value("flag", {}, 9), value("a", {"n"})}, {value("y")});
  seeds["onnx"].push_back(
      Message{model(whole)}
          .add(25, function("Twice", {"in"}, {node("Add", {"in", "in"}, {"out"})}))
          .bytes);

  const std::map<std::string_view, std::string_view> attributes{
      {"Convolution", R"-("kernel":"(3,3)","num_filter":"2","pad":"(1,1)")-"},
      {"Deconvolution", R"-("kernel":"(2,2)","num_filter":"2","stride":"(2,2)")-"},
      {"Pooling", R"-("kernel":"(2,2)","pool_type":"avg")-"},
      {"FullyConnected", R"("num_hidden":"3")"},
      {"RNN", R"("mode":"lstm","state_size":"2","num_layers":"1")"},
      {"Reshape", R"-("shape":"(-3,-4,2,-1,0)")-"},
      {"slice", R"-("begin":"(None,1)","end":"(1,None)")-"},
      {"SliceChannel", R"("num_outputs":"2")"}};
  const auto variable = [](std::string_view name) {
    return concat(R"({"op":"null","name":")", name, R"(","inputs":[]},)");
  };
  for (const std::string_view op : mxnet_operator_names(mxnet_ops::all)) {
    for (const char* reads : {"[0,0]", "[0,0],[1,0]", "[0,0],[1,0],[2,0]"}) {
      seeds["json"].push_back(concat(
          R"-({"nodes":[{"op":"null","name":"a","attrs":{"__shape__":"(2,4,5,6)"},"inputs":[]},)-",
          variable("b"), variable("c"), R"({"op":")", op, R"(","name":"n","attrs":{)",
          attributes.contains(op) ? attributes.at(op) : "", R"(},"inputs":[)", reads,
          R"(]}],"arg_nodes":[0,1,2],"heads":[[3,0]]})"));
    }
  }
}

/// What they are saved as adds the forms that only Tenon writes, such as ONNX's TreeEnsemble.
void add_classical_models(Seeds& seeds) {
  for (const auto& [op, use] : classical_nodes()) {
    const std::string bytes = seeds["onnx"].emplace_back(use.model_of(op));
    add_saved(seeds, load_onnx(std::as_bytes(std::span(bytes))));
  }
}

/// Strings, sequences, optionals and maps, in models and in files of their own.
void add_values(Seeds& seeds) {
  const Message body =
      graph({node("Identity", {"go"}, {"again"}), node("SequenceAt", {"s", "zero"}, {"e"}),
             node("SequenceInsert", {"before", "e"}, {"after"})},
            {value("i", {}, 7), value("go", {}, 9), sequence_of(value("before"))},
            {value("again"), value("after")});
  const Message same = graph({node("Identity", {"e"}, {"r"})}, {value("e")}, {value("r")});
  const Messages uses{
      node("SequenceInsert", {"s", "x", "at"}, {"y"}),
      node("SequenceErase", {"s", "at"}, {"y"}),
      node("SequenceAt", {"s", "at"}, {"y"}),
      node("SplitToSequence", {"x", "two"}, {"y"}, {integer("keepdims", 1)}),
      node("ConcatFromSequence", {"s"}, {"y"}, {integer("axis", 0), integer("new_axis", 0)}),
      node("SequenceMap", {"s"}, {"y"}, {subgraph("body", same)}),
      node("Loop", {"two", "", "s"}, {"y"}, {subgraph("body", body)}),
      node("Optional", {"s"}, {"y"}),
      node("OptionalGetElement", {"maybe"}, {"y"}),
      node("Cast", {"x"}, {"y"}, {integer("to", 8)}),
      node("Cast", {"words"}, {"y"}, {integer("to", 1)}),
      node("Equal", {"words", "words"}, {"y"}),
      node("StringConcat", {"words", "words"}, {"y"}),
      node("StringSplit", {"words"}, {"y", "n"}, {integer("maxsplit", 2)}),
      node("StringNormalizer", {"words"}, {"y"},
           {Message().add(1, "stopwords").add(9, "É").add(20, 8)}),
      node("RegexFullMatch", {"words"}, {"y"},
           {Message().add(1, "pattern").add(4, "[1-3]+.*").add(20, 3)})};
  const Messages constants{string_initialiser("words", {"1.5", " 2", "3e2"}),
                           initialiser("zero", Tensor::scalar<std::int64_t>(0)),
                           initialiser("two", Tensor::scalar<std::int64_t>(2))};
  for (const Message& use : uses) {
    for (const int code : {1, 8}) {
      const Messages inputs{value("x", {"n", 2}, code), value("at", {}, 7),
                            optional_of(sequence_of(value("maybe", {}, code)))};
      const Messages nodes{node("SequenceConstruct", {"x", "x"}, {"s"}), use};
      seeds["onnx"].push_back(model(graph(nodes, inputs, {value("y")}, constants), 24));
    }
  }

  const Datum words = Datum::strings({2, 1}, {"é", ""});
  const Tensor numbers = Tensor::of<float>({2}, {1, 2});
  const std::pair<Message, Datum> files[] = {
      {value("", {2, 1}, 8), words},
      {sequence_of(value("", {}, 8)), Datum::sequence({words, words})},
      {optional_of(sequence_of(value(""))), Datum::sequence({numbers})},
      {map_value("", 8), Datum::map(Datum::strings({"a", "b"}), numbers)},
      {sequence_of(map_value("", 7)),
       Datum::sequence({Datum::map(numbers.cast(DType::i64), numbers)})}};
  for (const auto& [declared, datum] : files) {
    const std::string_view type = detail::onnx::bytes_at(declared.bytes, 2);
    seeds["pb"].push_back(
        concat(std::string(1, static_cast<char>(type.size())), type,
               detail::onnx::encode_datum(datum, detail::onnx::decode_datum_type(type))));
  }
  seeds["npy"].push_back(detail::encode_npy_datum(words));
}

template <class T>
std::string raw(const std::vector<T>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)};
}

void add_tensors(Seeds& seeds) {
  for (const DType dtype : DTypeSet(DType::boolean, DType::u2).members()) {
    const Tensor tensor = Tensor::random(dtype, {2, 3}, 1);
    seeds["params"].push_back(detail::encode_arrays({{"arg:w", tensor}, {"aux:none", {}}}));
    if (dtype != DType::c128 && dtype < DType::i4) {
      seeds["safetensors"].push_back(detail::encode_safetensors(
          {{"w", tensor}, {"step", Tensor::scalar(1.0F)}, {"none", Tensor(dtype, {0})}},
          {{"format", "pt"}}));
    }
    if (dtype == DType::bf16 || is_compact(dtype)) continue;
    std::string npy = seeds["npy"].emplace_back(detail::encode_npy(tensor));
    std::ranges::replace(npy, '<', '>');
    seeds["npy"].push_back(npy.replace(npy.find("False"), 5, "True "));
  }
  // One row of a sparse 3 by 2 matrix.
  using Words = std::vector<std::uint32_t>;
  seeds["params"].push_back(
      raw<std::uint64_t>({0x112, 0, 1}) +
      raw(Words{0xF993FAC9, 1, 2, 1, 0, 2, 0, 2, 3, 0, 2, 0, 1, 0, 0, 6, 1, 1, 0}) +
      raw<float>({1, 2}) + raw<std::int64_t>({2, 0}));
}

bool write_seeds(const std::filesystem::path& specs, const std::filesystem::path& out) {
  Seeds seeds;
  add_graphs(seeds);
  add_bare_operators(seeds);
  add_classical_models(seeds);
  add_tensors(seeds);
  add_values(seeds);
  for (const auto& entry : std::filesystem::directory_iterator(specs)) {
    seeds["spec"].push_back(read_file(entry.path()));
  }
  bool all_reach = true;
  for (const auto& [format, files] : seeds) {
    std::filesystem::create_directories(out / format);
    std::size_t consumed = 0;
    for (std::size_t i = 0; i < files.size(); ++i) {
      std::ofstream(out / format / concat("seed_", i), std::ios::binary) << files[i];
      consumed += consume(format, files[i]) ? 1 : 0;
    }
    std::cout << format << ": " << consumed << " of " << files.size() << " seeds run\n";
    all_reach = all_reach && consumed > files.size() / 4;
  }
  return all_reach;
}

}  // namespace
}  // namespace tenon::test

int main(int argc, char** argv) try {
  tenon::require(argc == 3, "usage: seeds SPECS_FOLDER OUT_FOLDER");
  return tenon::test::write_seeds(argv[1], argv[2]) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
