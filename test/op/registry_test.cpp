#include <tenon/io/mxnet.hpp>
#include <tenon/io/onnx.hpp>

#include "costs.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

struct Settings {
  static constexpr auto sig = signature({.name = "Settings", .outputs = {"y: f32[]"}});
  bool flag = false;
  std::uint8_t small = 0;
  float single = 0;
  double wide = 0;
  Ints list{7};
  Floats reals{};
  std::string text{};
  static constexpr auto attrs =
      fields(field("flag", &Settings::flag), field("small", &Settings::small),
             field("single", &Settings::single), field("wide", &Settings::wide),
             field("list", &Settings::list), field("reals", &Settings::reals),
             field("text", &Settings::text));
};

Ints parsed_list(const std::string& text) {
  return Op(Settings{}).parse({{"list", text}}).as<Settings>()->list;
}

TEST_CASE("an operator documents itself, its ports and its attributes") {
  static_assert(Dense::sig.support_level == 1 && Relu::sig.support_level == 10);
  static_assert(Dense::sig.inputs[1].doc == "A row for each unit.");
  static_assert(Dense::sig.inputs[1].dims == "[units, features]");
  CHECK(Op(Dense{}).attribute_names() ==
        std::vector<std::string_view>{"units", "has_bias", "flatten"});
  CHECK(Op(Dense{}).input_name(2) == "bias");
  CHECK(Op(Split{}).output_name(1) == "parts1");
  CHECK(&Op(Dense{}).sig() == &Registry(builtins).at("Dense").sig());
}

TEST_CASE("the stock registries have no clashes, and the same operators") {
  const auto check = [](const auto& stock, const Registry& expected) {
    const std::span lines = stock.listings;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      CHECK(detail::find_clash(lines.data(), i, &lines[i], 1) == detail::Clash::none);
    }
    CHECK(Registry(stock).all() == expected.all());
  };
  check(onnx_ops::all, builtins | onnx_ops::values | ops::text_features);
  check(mxnet_ops::all, builtins);
}

TEST_CASE("an alias gives the same operator, under its main name") {
  static_assert(builtins.contains("FullyConnected"));
  const Registry registry = linear;
  CHECK(registry.at("FullyConnected") == registry.at("Dense"));
  CHECK(registry.at("FullyConnected").name() == "Dense");
  CHECK(std::ranges::count(registry.all(), Op(Dense{})) == 1);
}

TEST_CASE("the numbers of inputs and outputs may depend on attributes") {
  Graph g(builtins);
  const AnyValue x = g.input<float>("x", {2, 6});
  const AnyValue w = weights(g, {1, 6});
  CHECK(g[g.add_node(g.op("Dense", {{"has_bias", "False"}}), {x, w})].inputs.size() == 2);
  CHECK_ERROR(g.add_node(g.op("Dense"), {x, w}), "got 2 inputs, but its attributes ask for 3");
  CHECK(g[g.add_node(g.op("Split", {{"axis", "1"}, {"count", "3"}}), {x})].outputs.size() == 3);
}

TEST_CASE("attributes become text and come back exactly, for every operator") {
  const Op awkward =
      Settings{true, 255, 0.1F, 0.1 + 0.2, {}, {-0.0F, 1e-40F, INFINITY}, " a,\"b\"\n"};
  CHECK(Op(Settings{}).parse(awkward.dictionary()) == awkward);
  for (const Op& op : Registry(builtins).all()) CHECK(op.parse(op.dictionary()) == op);
  CHECK(Op(Pad{{1, 2}, {}, Pad::Mode::edge}).dictionary() ==
        Dictionary{{"axes", "[]"}, {"mode", "edge"}, {"pads", "[1,2]"}});
}

TEST_CASE("lists and flags are read as Python writes them") {
  for (const char* text : {"(2, 3)", "[2,3]", "(2L, 3L)", " ( 2 , 3 , ) "})
    CHECK(parsed_list(text) == Ints{2, 3});
  for (const char* text : {"(3,)", "3"}) CHECK(parsed_list(text) == Ints{3});
  for (const char* text : {"()", "None"}) CHECK(parsed_list(text).empty());
  CHECK(parsed_list("(-1,0)") == Ints{-1, 0});
  for (const char* text : {"(1 2)", "(1,2", "(a)", "(,)", "1.5", ""}) {
    CHECK_ERROR(parsed_list(text), "attribute list: ");
  }
  CHECK(Op(Settings{}).parse({{"flag", "True"}, {"wide", "1e-05"}}) ==
        Op(Settings{.flag = true, .wide = 1e-5}));
  CHECK_ERROR(Op(Settings{}).parse({{"flag", "2"}}), "neither true nor false");
}

TEST_CASE("narrowing an integer is checked") {
  CHECK_ERROR(Op(Settings{}).parse({{"small", "256"}}), "256 is out of range");
  CHECK_ERROR((List<std::int32_t, 2>::from(Ints{1LL << 31})), "out of range");
  CHECK_ERROR(Ints::from(std::vector{UINT64_MAX}), "out of range");
  CHECK(List<std::int8_t, 2>::from(Ints{-128, 127})[0] == -128);
}

TEST_CASE("shapes merge their axes, and lists and entries hash by value") {
  const Shape shape{2, 3, 4, 5};
  CHECK(shape.merged({3}) == Shape{24, 5});
  CHECK(shape.merged({1, 2}) == Shape{2, 3, 20});
  CHECK(shape.slice(1, 3).element_count() == 12);
  CHECK(std::unordered_map<Ints, int>{{{2, 3}, 1}, {{3, 2}, 2}}.at({3, 2}) == 2);
  CHECK(std::unordered_map<Entry, int>{{{1, 0, 0}, 1}, {{1, 0, 1}, 2}, {{1, 1, 0}, 3}}.size() == 3);
}

TEST_CASE("properties from another header win by priority, in whatever order they are joined") {
  constexpr auto tuned = with<Relu>(Cost{0}, priority<11>);
  for (const Registry& registry :
       {Registry(activation | costs | tuned), Registry(tuned | costs | activation)}) {
    const PropertyTable<Cost> table = registry.table<Cost>();
    CHECK(table[Relu{}].cycles == 0);
    CHECK(table[Tanh{}].cycles == 20);
    CHECK(table[Elu{}].cycles == 1);
    CHECK_FALSE(table.contains(Add{}));
    CHECK(table.get(Add{}, {99}).cycles == 99);
    CHECK_ERROR(table[Add{}], "Add does not have this property");
    CHECK_FALSE(registry.table<double>().contains(Relu{}));
  }
}

}  // namespace
}  // namespace tenon::test
