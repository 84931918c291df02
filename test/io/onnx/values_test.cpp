/// Strings, sequences, optionals and maps. ONNX's own cases and `agreement/onnx_values.py` compare
/// the operators with other engines.

#include "io/onnx/node.hpp"
#include "io/onnx/one_node.hpp"

namespace tenon::test {
namespace {

using Data = std::vector<Datum>;

constexpr int onnx_i64 = 7;
constexpr int onnx_string = 8;
constexpr int onnx_bool = 9;

Graph import_values(const Message& proto, const Registry& registry = onnx_ops::all) {
  const std::string bytes = model(proto, 21);
  return load_onnx(std::as_bytes(std::span(bytes)), registry);
}

Data run_values(const Message& proto, const Data& inputs) {
  return run_on_data(Model(import_values(proto)), inputs);
}

Tensor index_scalar(std::int64_t i) { return Tensor::scalar(i); }

/// Applies one operator to a vector of strings.
Datum on_words(const std::string& op, const Messages& attributes, const Names& words,
               const Names& reads = {"x"}) {
  const Message proto =
      graph({node(op, reads, {"y"}, attributes)}, {value("x", {"n"}, onnx_string)}, {value("y")});
  return run_values(proto, {Datum::strings(words)})[0];
}

/// `y = Loop(trips, start) { step }`, where the nodes of `step` make "after" of "before" and "i".
Message list_loop(Messages step, const std::string& start = "empty") {
  step.push_back(node("Identity", {"go"}, {"again"}));
  const Message body = graph(
      step, {value("i", {}, onnx_i64), value("go", {}, onnx_bool), sequence_of(value("before"))},
      {value("again"), value("after")});
  return node("Loop", {"trips", "", start}, {"y"}, {subgraph("body", body)});
}

Graph with_list_loop(const Messages& step, int code = 1) {
  return import_values(
      graph({node("SequenceEmpty", {}, {"empty"}, {integer("dtype", code)}), list_loop(step)},
            {value("trips", {}, onnx_i64), value("x", {3}, code)}, {value("y")},
            {initialiser("zero", longs({1}, {0}))}));
}

const ops::Loop& loop_in(const Graph& g) {
  NodeId id = 0;
  while (!g[id].op.is<ops::Loop>()) ++id;
  return *g[id].op.as<ops::Loop>();
}

TEST_CASE("a list of known length leaves only plain operators, which export") {
  const Graph g = import_values(graph(
      {node("SplitToSequence", {"x", "two"}, {"parts"}),
       node("SequenceAt", {"parts", "last"}, {"end"}), node("SequenceErase", {"parts"}, {"rest"}),
       node("SequenceInsert", {"rest", "end", "first"}, {"turned"}),
       node("ConcatFromSequence", {"turned"}, {"y"}, {integer("axis", 0)})},
      {value("x", {5})}, {value("y")},
      {initialiser("two", index_scalar(2)), initialiser("last", index_scalar(-1)),
       initialiser("first", index_scalar(0))}));
  CHECK(outline(g) == "Split Concat");
  const Folder folder;
  save_onnx(g, folder / "plain.onnx");
  CHECK(run(load_onnx(folder / "plain.onnx"), {floats({5}, {1, 2, 3, 4, 5})})[0] ==
        floats({5}, {5, 1, 2, 3, 4}));
}

TEST_CASE("a loop that only appends does not carry its list") {
  const Tensor x = floats({3}, {1, 2, 3});
  const Message append = node("SequenceInsert", {"before", "part"}, {"after"});
  const Messages ragged{node("Add", {"i", "zero"}, {"end"}),
                        node("Slice", {"x", "zero", "end"}, {"part"}), append};
  const Message keep =
      graph({node("SequenceInsert", {"before", "x"}, {"more"})}, {}, {value("more")});
  const Message skip = graph({node("Identity", {"before"}, {"same"})}, {}, {value("same")});
  const struct {
    Messages step;
    int joined;
    Data expected;
  } loops[] = {{{node("Identity", {"x"}, {"part"}), append}, 0, {x, x, x}},
               {ragged, 2, {floats({0}, {}), floats({1}, {1}), floats({2}, {1, 2})}},
               {{node("Cast", {"i"}, {"is_late"}, {integer("to", onnx_bool)}),
                 node("If", {"is_late"}, {"after"},
                      {subgraph("then_branch", keep), subgraph("else_branch", skip)})},
                2,
                {x, x}}};
  for (const auto& [step, joined, expected] : loops) {
    const Graph g = with_list_loop(step);
    CHECK(loop_in(g).carried == 0);
    CHECK(loop_in(g).joined == joined);
    const Model model(g);
    CHECK(run_on_data(model, {index_scalar(3), x})[0].items() == expected);
    CHECK(run_on_data(model, {index_scalar(0), x})[0].items().empty());
  }
  const Data words = run_on_data(Model(with_list_loop(ragged, onnx_string)),
                                 {index_scalar(3), Datum::strings({"ab", "c", "d"})});
  CHECK(words[0].items() ==
        Data{Datum::strings({}), Datum::strings({"ab"}), Datum::strings({"ab", "c"})});
}

TEST_CASE("a loop that reads its list carries it") {
  const Graph g = with_list_loop({node("SequenceLength", {"before"}, {"n"}),
                                  node("Cast", {"n"}, {"part"}, {integer("to", 1)}),
                                  node("SequenceInsert", {"before", "part", "zero"}, {"after"})});
  CHECK(run_on_data(Model(g), {index_scalar(3), floats({3}, {0, 0, 0})})[0].items() ==
        Data{floats({}, {2}), floats({}, {1}), floats({}, {0})});
}

TEST_CASE("a position out of range is an error that names the node, in every form of sequence") {
  const Messages makers{node("SequenceConstruct", {"x", "x"}, {"s"}),
                        node("SplitToSequence", {"x"}, {"s"}), node("Identity", {"given"}, {"s"})};
  const Messages users{node("SequenceAt", {"s", "i"}, {"pick"}),
                       node("SequenceErase", {"s", "i"}, {"pick"}),
                       node("SequenceInsert", {"s", "x", "i"}, {"pick"})};
  const Tensor x = floats({2}, {1, 2});
  for (const Message& make : makers) {
    for (const Message& use : users) {
      const Model model(import_values(graph(
          {make, use}, {value("x", {2}), sequence_of(value("given")), value("i", {}, onnx_i64)},
          {value("pick")})));
      const auto at = [&](std::int64_t i) {
        return run_on_data(model, {x, Datum::sequence({x, x}), index_scalar(i)});
      };
      CHECK_ERROR(at(3), "\"pick\": ");
      CHECK_ERROR(at(-3), "-3 is out of range");
      CHECK_NOTHROW(at(-2));
    }
  }
}

TEST_CASE("a string that is not UTF-8 is an error that names the node") {
  // A stray byte, a cut character, an overlong one and a surrogate.
  for (const std::string bad : {"a long start \xff", "\xe6\x97", "\xc0\xaf", "\xed\xa0\x80"}) {
    const char* cause = "\"y\": string 1 is not valid UTF-8";
    for (const char* op : {"StringNormalizer", "StringSplit", "Unique"})
      CHECK_ERROR(on_words(op, {}, {"é", bad}), cause);
    for (const char* op : {"StringConcat", "Equal"})
      CHECK_ERROR(on_words(op, {}, {"é", bad}, {"x", "x"}), cause);
    CHECK(on_words("Flatten", {}, {bad}).strings() == Names{bad});
  }
}

TEST_CASE("case is changed in all of Unicode, where that changes lengths too") {
  const Messages upper{text("case_change_action", "UPPER"), texts("stopwords", {"ÉTÉ"})};
  CHECK(on_words("StringNormalizer", upper, {"ɐɐɐ", "été", "σοφία ß", "ıx"}).strings() ==
        Names{"ⱯⱯⱯ", "ΣΟΦΊΑ ß", "IX"});
}

TEST_CASE("a regular expression matches a long string, and a malformed one is refused") {
  try {
    on_words("RegexFullMatch", {}, {});
  } catch (const Unsupported& refusal) {
    return skip(refusal.what());
  }
  const std::string many(1 << 20, 'a');
  CHECK(on_words("RegexFullMatch", {text("pattern", "(a|aa)*")}, {many, many + "b"}) ==
        Tensor::of<bool>({2}, {true, false}));
  CHECK_ERROR(on_words("RegexFullMatch", {text("pattern", "(a")}, {}),
              "\"y\": the pattern \"(a\" is malformed");
}

TEST_CASE("numbers are cast to strings and back") {
  const Message to_text = graph({node("Cast", {"x"}, {"y"}, {integer("to", onnx_string)})},
                                {value("x", {"n"})}, {value("y")});
  CHECK(run_values(to_text, {floats({4}, {0.3F, -1e20F, not_a_number, -infinity})})[0].strings() ==
        Names{"0.3", "-1e+20", "NaN", "-INF"});
  CHECK(on_words("Cast", {integer("to", 1)}, {"+INF", " 1E-2", "3"}) ==
        floats({3}, {infinity, 0.01F, 3}));
  CHECK(on_words("Cast", {integer("to", onnx_i64)}, {"9007199254740993", "-2.9"}) ==
        longs({2}, {9007199254740993, -2}));
  CHECK_ERROR(on_words("Cast", {integer("to", 1)}, {"1", "one"}),
              "\"y\": string 1 is not a number");
}

TEST_CASE("operators that move elements mix strings from several sources") {
  const Message proto =
      graph({node("Where", {"mask", "x", "fixed"}, {"mixed"}),
             node("Concat", {"fixed", "mixed"}, {"all"}, {integer("axis", 0)}),
             node("Pad", {"all", "pads"}, {"y"}), node("Size", {"y"}, {"n"})},
            {value("x", {2}, onnx_string), value("mask", {2}, onnx_bool)}, {value("y"), value("n")},
            {string_initialiser("fixed", {"-"}), initialiser("pads", longs({2}, {0, 1}))});
  CHECK(run_values(proto, {Datum::strings({"one", "two"}), Tensor::of<bool>({2}, {false, true})}) ==
        Data{Datum::strings({"-", "-", "two", ""}), index_scalar(4)});
  CHECK_ERROR(on_words("Add", {}, {}, {"x", "x"}), "Add \"y\": input 0 is not a tensor of numbers");
}

TEST_CASE("taking the value of an empty optional is an error that names the node") {
  const Message proto = graph({node("OptionalGetElement", {"x"}, {"y"})},
                              {optional_of(value("x", {"n"}))}, {value("y")});
  const Model model(import_values(proto));
  CHECK_ERROR(run_on_data(model, {Datum()}), "\"y\": the optional value is empty");
  CHECK(run_on_data(model, {floats({2}, {1, 2})})[0] == floats({2}, {1, 2}));
}

TEST_CASE("every kind of value passes through a model, Tenon's files and ONNX's messages") {
  const Datum words = Datum::strings({2, 1}, {"é", std::string("a\0b", 3)});
  const Datum counts = Datum::map(Datum::strings({"b", "a"}), floats({2}, {1, 2}));
  const Datum scores = Datum::map(longs({2}, {7, -1}), floats({2}, {3, 4}));
  const struct {
    Message declared;
    std::string type;
    Datum datum;
  } kinds[] = {{value("x#1", {2, "n"}, onnx_string), "string[2,n]", words},
               {sequence_of(value("x#1", {}, onnx_string)), "seq(string)",
                Datum::sequence({words, Datum::strings({})})},
               {sequence_of(value("x#1")), "seq(f32)",
                Datum::sequence({floats({}, {1}), floats({1, 2}, {2, 3})})},
               {optional_of(value("x#1", {2, 1}, onnx_string)), "optional(string[2,1])", Datum()},
               {optional_of(sequence_of(value("x#1"))), "optional(seq(f32))", Datum::sequence({})},
               {map_value("x#1", onnx_string), "map(string, f32)", counts},
               {sequence_of(map_value("x#1", onnx_i64)), "seq(map(i64, f32))",
                Datum::sequence({scores, scores})}};
  const Folder folder;
  for (const auto& [declared, type, datum] : kinds) {
    const Graph g =
        import_values(graph({node("Identity", {"x#1"}, {"y"})}, {declared}, {value("y")}));
    save_graph(g, folder / "g.json");
    const Model model(load_graph(folder / "g.json"));
    const std::vector<NamedDatumType> inputs = datum_types(model.inputs());
    REQUIRE(inputs.size() == 1);
    CHECK(inputs[0].name == "x#1");
    CHECK(to_string(inputs[0].type) == type);
    CHECK(run_on_data(model, {datum}) == Data{datum});
    save_datum(folder / "x.pb", datum, inputs[0].type);
    CHECK(load_datum(folder / "x.pb", inputs[0].type) == datum);
    CHECK_ERROR(save_onnx(g, folder / "g.onnx"), ("input \"x#1\" is " + type).c_str());
  }
}

TEST_CASE("no operator on such values ignores an attribute that it does not understand") {
  const Messages inputs{value("t", {2}, onnx_string), sequence_of(value("s", {}, onnx_string)),
                        value("i", {}, onnx_i64)};
  const std::map<std::string, Message> needed{{"Cast", integer("to", 1)},
                                              {"ConcatFromSequence", integer("axis", 0)}};
  for (const auto& [name, mapping] : detail::mappings_of<detail::onnx::Mapping>(onnx_ops::values)) {
    const std::string op(name.substr(name.rfind('.') + 1));
    Messages attributes{integer("mystery", 1)};
    if (needed.contains(op)) attributes.push_back(needed.at(op));
    std::string errors;
    for (const Names& reads :
         {Names{}, Names{"t"}, Names{"t", "t"}, Names{"s"}, Names{"s", "t"}, Names{"s", "i"}}) {
      try {
        import_values(graph({node(op, reads, {"y"}, attributes)}, inputs, {value("y")}));
        FAIL_CHECK(op, " loads");
      } catch (const Error& error) {
        errors += error.what();
      }
    }
    CHECK_MESSAGE(errors.find("\"mystery\" is not understood") != std::string::npos, errors);
  }
}

TEST_CASE("parts that a caller has made badly are refused") {
  const Model words(import_values(
      graph({node("StringSplit", {"x"}, {"y"})}, {value("x", {1}, onnx_string)}, {value("y")})));
  CHECK_ERROR(words.run({longs({1}, {3}), Tensor(DType::u8, {2})}), "lies outside the characters");
  const Model list(
      import_values(graph({node("SequenceAt", {"s", "i"}, {"y"})}, {sequence_of(value("s"))},
                          {value("y")}, {initialiser("i", index_scalar(0))})));
  Tensors parts = to_tensors(list.inputs(), {Datum::sequence({floats({2}, {1, 2})})});
  parts[1] = floats({1}, {1});
  CHECK_ERROR(list.run(parts), "does not fit its elements");
}

TEST_CASE("a registry without their families refuses such values, and loads the same tensors") {
  const auto plain = onnx_ops::structural | onnx_ops::control | onnx_ops::arithmetic;
  CHECK_ERROR(import_values(graph({}, {sequence_of(value("x"))}, {value("x")}), plain),
              "need onnx_ops::sequences");
  CHECK_ERROR(import_values(graph({}, {value("x", {}, onnx_string)}, {value("x")}), plain),
              "input \"x\": it holds strings");

  const Message half = graph({node("Add", {"a", "x"}, {"sum"})}, {}, {value("sum")});
  const Message body = graph(
      {node("If", {"go"}, {"b"}, {subgraph("then_branch", half), subgraph("else_branch", half)})},
      {value("i", {}, onnx_i64), value("go", {}, onnx_bool), value("a")},
      {value("go"), value("b"), value("a")});
  const Message proto =
      graph({node("Loop", {"n", "", "x"}, {"y", "all"}, {subgraph("body", body)})},
            {value("n", {}, onnx_i64), value("x", {2})}, {value("y"), value("all")});
  CHECK(to_string(import_values(proto, plain)) == to_string(import_values(proto)));
}

}  // namespace
}  // namespace tenon::test
