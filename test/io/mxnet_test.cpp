#include <tenon/tenon.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using detail::concat;

/// JSON is written here with single quotes.
std::string variable(const std::string& name, const std::string& more = "") {
  return concat("{'op':'null','name':'", name, "','inputs':[]", more.empty() ? "" : ",", more, "}");
}

/// It is called `n`, and reads the first nodes of the file.
std::string op(const std::string& name, int inputs, const std::string& attrs = "",
               const std::string& dictionary = "attrs") {
  const auto entry = [](std::int64_t id) { return concat("[", id, ",0]"); };
  return concat("{'op':'", name, "','name':'n','", dictionary, "':{", attrs, "},'inputs':[",
                detail::join(detail::iota(inputs), ",", entry), "]}");
}

std::string version(int number) {
  return concat(",'attrs':{'mxnet_version':['int',", number, "]}");
}

std::vector<std::string> input_names(const Graph& g) {
  std::vector<std::string> names;
  for (const NodeId id : g.inputs()) names.push_back(g[id].name);
  return names;
}

const Node& named(const Graph& g, const std::string& name) {
  for (NodeId id = 0; id < g.size(); ++id) {
    if (g[id].name == name) return g[id];
  }
  fail("there is no node ", name);
}

Graph inferred(Graph g, const Shape& data) {
  g.refine({g.inputs()[0]}, {{}, data});
  return infer(std::move(g));
}

Shape output_shape(const Graph& g, const Shape& data) {
  return inferred(g, data).type(g.outputs()[0].entry).shape;
}

Tensor output(const Graph& g, const Tensors& inputs) { return Model(g).run(inputs).at(0); }

struct Symbols {
  Folder folder;
  std::string data = variable("data");

  std::filesystem::path write(std::string json) const {
    std::ranges::replace(json, '\'', '"');
    return folder.write("m-symbol.json", json);
  }
  /// The last node is the head.
  Graph load(const std::vector<std::string>& nodes,
             const std::string& more = version(10500)) const {
    return load_mxnet(
        write(concat("{'nodes':[", detail::join(nodes, ","), "],'arg_nodes':[0],'heads':[[",
                     nodes.size() - 1, ",0]]", more, "}")));
  }
  void store(const std::vector<NamedTensor>& arrays,
             const std::string& name = "m-0000.params") const {
    save_arrays(folder / name, arrays);
  }
};

TEST_CASE_FIXTURE(Symbols, "the fields of a symbol and of its nodes are checked") {
  const std::string nodes = "{'nodes':[" + data + "," + op("relu", 1) + "]";
  CHECK_ERROR(load_mxnet(write(nodes + ",'arg_nodes':[0]}")), "field \"heads\" is missing");
  CHECK_ERROR(load_mxnet(write(nodes + ",'arg_nodes':[1],'heads':[]}")),
              "relu \"n\" is not a variable");
  CHECK_ERROR(load_mxnet(write(nodes + ",'arg_nodes':[0],'heads':[[2,0]]}")),
              "heads: there is no node 2");
  CHECK_ERROR(load_mxnet(write(nodes)), "m-symbol.json: it is not valid JSON");
  CHECK_ERROR(load({data}, ",'extra':1"), "field \"extra\" is not understood");
  CHECK_ERROR(load({"{'op':'relu','name':'r'}"}), "relu \"r\": field \"inputs\" is missing");
  CHECK_ERROR(load({variable("v", "'attrs':{'k':1}")}), "\"k\": expected a string, got 1");
}

TEST_CASE_FIXTURE(Symbols, "old and optional fields, a byte order mark and CRLF are accepted") {
  const Graph g = load_graph(
      write("\xEF\xBB\xBF{'nodes':[{'op':'negative','name':'n','inputs':[[1,0,1]]},\r\n" +
            variable("data", "'backward_source_id':-1") +
            "],\r\n'arg_nodes':[1],'node_row_ptr':[0,7,9],'heads':[[0,0,0],[1,0]]" +
            version(99999) + "}\r\n"));
  CHECK(output(g, {floats({1}, {2})}) == floats({1}, {-2}));
  CHECK(g.outputs()[0].name == "n_output");
  CHECK(g.outputs()[1].name == "data");
}

TEST_CASE_FIXTURE(Symbols, "a cycle, a bad index or a wrong arity names the node") {
  const auto relu = [](const std::string& inputs) {
    return "{'op':'relu','name':'r','inputs':[" + inputs + "]}";
  };
  CHECK_ERROR(load({data, relu("[1,0]")}), "relu \"r\" is part of a cycle");
  CHECK_ERROR(load({data, relu("[5,0]")}), "relu \"r\": there is no node 5");
  CHECK_ERROR(load({data, relu("[0,1]")}), "relu \"r\": variable \"data\" has no output 1");
  CHECK_ERROR(load({data, relu("[-1,0]")}), "relu \"r\": inputs: an entry must be");
  CHECK_ERROR(load({data, relu("")}), "relu \"r\": it needs at least 1 inputs, got 0");
  CHECK_ERROR(load({data, relu("[0,0],[0,0]")}), "relu \"r\": it takes 1 inputs, got 2");
}

TEST_CASE_FIXTURE(Symbols,
                  "what is not understood is refused, and missing operators are all listed") {
  const std::string loop = "{'op':'_foreach','name':'f','inputs':[[1,0]],'subgraphs':[{'nodes':[" +
                           op("Inner", 0) + "],'arg_nodes':[],'heads':[[0,0]]}]}";
  CHECK_THROWS_WITH_AS(load({data, op("Odd", 1), loop}),
                       doctest::Contains("unsupported operators: Inner, Odd, _foreach"),
                       Unsupported);
  CHECK_ERROR(load({data, op("relu", 1, "'slope':'1'")}),
              "relu \"n\": attribute \"slope\" is not understood");
  CHECK_ERROR(load({data, op("Activation", 1, "'act_type':'mish'")}), "act_type is \"mish\"");
  CHECK_ERROR(load_mxnet(folder / "m-symbol.json", mxnet_ops::pooling), "operators: Activation");
}

TEST_CASE_FIXTURE(Symbols, "the dictionary has three names, and attr outranks param") {
  for (const char* dictionary : {"attrs", "attr", "param"}) {
    const Graph g = load({data, op("_mul_scalar", 1, "'scalar':'3'", dictionary)});
    CHECK(output(g, {floats({1}, {2})}) == floats({1}, {6}));
  }
  const Graph g = load({data,
                        "{'op':'_mul_scalar','name':'n','inputs':[[0,0]],"
                        "'attr':{'scalar':'5','mood':'calm'},'param':{'scalar':'3'}}"});
  CHECK(output(g, {floats({1}, {2})}) == floats({1}, {10}));
  CHECK(named(g, "n").annotations.at("mood") == "calm");
}

TEST_CASE_FIXTURE(Symbols, "control dependencies and graph attributes are kept") {
  const Graph g =
      load({data, op("relu", 1), "{'op':'abs','name':'a','inputs':[[0,0]],'control_deps':[1,0]}"},
           ",'attrs':{'a':['int',-1],'b':['size_t',2],'c':['str','50%'],'d':['list_int',[1]],"
           "'e':['list_str',['x']],'f':['list_shape',[[2,0]]],'g':['list_layout',['NC']],"
           "'h':['dict_str_int',{'k':3}]}");
  REQUIRE(named(g, "a").after.size() == 1);
  CHECK(g[named(g, "a").after[0]].name == "n");
  save_graph(g, folder / "saved.json");
  for (const GraphAttributes& kept :
       {g.attributes(), load_graph(folder / "saved.json").attributes()}) {
    CHECK(kept.get<int>("a") == -1);
    CHECK(kept.get<std::size_t>("b") == 2);
    CHECK(kept.get<std::string>("c") == "50%");
    CHECK(kept.get<std::vector<int>>("d") == std::vector{1});
    CHECK(kept.get<std::vector<std::string>>("e").at(0) == "x");
    CHECK(kept.get<std::vector<Shape>>("f").at(0) == Shape{2, {}});
    CHECK(kept.get<std::vector<Layout>>("g").at(0) == Layout("NC"));
    CHECK(kept.get<std::map<std::string, int>>("h").at("k") == 3);
  }
  CHECK_ERROR(load({data}, ",'attrs':{'a':['float',1]}"), "type \"float\" is not understood");
}

TEST_CASE_FIXTURE(Symbols, "values are read as Python spells them, and variables keep theirs") {
  const Graph g = load({variable("data", "'attrs':{'__shape__':'(32, 3, 9, 9)','__dtype__':'1'}"),
                        variable("w", "'attrs':{'__shape__':'(0, 3L, 0, 0)','kernel':'anything'}"),
                        op("Convolution", 2,
                           "'kernel':'(3L,1L)','pad':'(1, 0)','stride':'()','num_filter':'4',"
                           "'no_bias':'1','layout':'None','workspace':'9','cudnn_tune':'off',"
                           "'cudnn_off':'True','__layout__':'NCHW'")});
  CHECK(to_string(g.type({0})) == "f64[?,?,?,?]");
  CHECK(to_string(g.type({1})) == "f64[4,3,3,1]");
  CHECK(g[1].annotations.at("kernel") == "anything");
  CHECK(named(g, "n").annotations == Dictionary{{"__layout__", "NCHW"}});
  CHECK(output_shape(g, {1, 3, 5, 6}) == Shape{1, 4, 5, 6});
}

TEST_CASE_FIXTURE(Symbols,
                  "old annotations get their underscores, and move to the inputs they name") {
  const Graph g =
      load({data, variable("w", "'attr':{'wd_mult':'0'}"), op("relu", 1),
            "{'op':'FullyConnected','name':'fc','inputs':[[2,0],[1,0]],'attr':{'num_hidden':'2',"
            "'no_bias':'True','ctx_group':'a','weight_lr_mult':'3','data_lr_mult':'4'}}"},
           "");
  CHECK(named(g, "w").annotations == Dictionary{{"__lr_mult__", "3"}, {"__wd_mult__", "0"}});
  CHECK(named(g, "fc").annotations == Dictionary{{"__ctx_group__", "a"}, {"data_lr_mult", "4"}});
}

TEST_CASE_FIXTURE(Symbols, "an old BatchNorm gets its statistics, and by default a scale of 1") {
  const std::vector nodes{data, variable("g"), variable("b"), op("BatchNorm", 3)};
  CHECK_ERROR(load(nodes, version(900)), "BatchNorm \"n\": it needs at least 5 inputs, got 3");
  const Graph bare = inferred(load(nodes, ""), {1, 2});
  CHECK(bare.analysis<Inferred>().unknown == 0);
  CHECK(named(bare, "n_moving_mean").annotations.at("__init__") == "zero");
  CHECK(named(bare, "n_moving_var").annotations.at("__init__") == "one");

  store({{"arg:g", floats({2}, {0, -7})},
         {"arg:b", floats({2}, {10, 20})},
         {"aux:n_moving_mean", floats({2}, {1, 2})},
         {"aux:n_moving_var", floats({2}, {3.999F, 0.999F})}});
  check_close({output(load(nodes, ""), {floats({1, 2}, {5, 5})})}, {floats({1, 2}, {12, 23})});
}

TEST_CASE_FIXTURE(Symbols, "statistics are told how to start only in files from before 0.9.4") {
  const std::vector nodes{data,
                          variable("g"),
                          variable("b"),
                          variable("m"),
                          variable("v", "'attr':{'__init__':'own'}"),
                          op("BatchNorm", 5)};
  CHECK(named(load(nodes, version(903)), "m").annotations.contains("__init__"));
  CHECK(named(load(nodes, version(903)), "v").annotations.at("__init__") == "own");
  CHECK(named(load(nodes, version(904)), "m").annotations.empty());
}

TEST_CASE_FIXTURE(Symbols, "axis -1 of argmax once meant all axes") {
  const std::vector nodes{data, op("argmax", 1, "'axis':'-1'")};
  const Tensor x = floats({2, 2}, {1, 0, 2, 5});
  CHECK(output(load(nodes, version(904)), {x}) == floats({1}, {3}));
  CHECK(output(load(nodes, version(905)), {x}) == floats({2}, {0, 1}));
}

TEST_CASE_FIXTURE(Symbols, "operators are known by their old names") {
  const Tensor x = floats({1, 2}, {1, 1});
  for (const char* name : {"_Plus", "_plus", "_add", "ElementWiseSum"}) {
    CHECK(output(load({data, data, op(name, 2)}), {x}) == floats({1, 2}, {2, 2}));
  }
  CHECK(output_shape(load({data, data, op("concat", 2)}), {1, 2}) == Shape{1, 4});
  CHECK(output_shape(load({data, op("split", 1, "'num_outputs':'2'")}), {1, 2}) == Shape{1, 1});
  CHECK(output_shape(load({data, op("reshape", 1, "'shape':'(-3,-2)'")}), {2, 3, 4}) ==
        Shape{6, 4});
  CHECK(output_shape(load({data, op("flatten", 1)}), {2, 3, 4}) == Shape{2, 12});
  // Unlike softmax, it takes a label, and all axes but the first together.
  const Graph g = load({data, variable("label"), op("Softmax", 2)});
  CHECK(input_names(g) == std::vector<std::string>{"data"});
  check_close({output(g, {Tensor(DType::f32, {1, 2, 2})})},
              {Tensor::full(DType::f32, {1, 2, 2}, 0.25)});
}

TEST_CASE_FIXTURE(Symbols, "pooling rounds down, unless it says otherwise or predates the choice") {
  const std::string window = "'kernel':'(3,3)','stride':'(2,2)'";
  const auto size = [&](const std::string& node, const std::string& more) {
    return output_shape(load({data, node}, more), {1, 1, 28, 28})[2].size();
  };
  CHECK(size(op("Pooling", 1, window), version(10000)) == 13);
  CHECK(size(op("Pooling", 1, window + ",'pooling_convention':'full'"), version(10000)) == 14);
  CHECK(size(op("Pooling", 1, window, "param"), "") == 14);
  CHECK(size(op("Pooling", 1, window + ",'pooling_convention':'valid'", "param"), "") == 13);
}

TEST_CASE_FIXTURE(Symbols, "Pooling_v1 pads with zeros, and divides by the whole kernel") {
  const auto pooled = [&](const std::string& name, const std::string& attrs) {
    const Graph g = load({data, op(name, 1, "'kernel':'(1,2)','stride':'(1,2)'," + attrs)});
    return output(g, {floats({1, 1, 1, 3}, {-2, -4, -6})}).to_vector<int>();
  };
  CHECK(pooled("Pooling", "'pad':'(0,1)'") == std::vector{-2, -4});
  CHECK(pooled("Pooling_v1", "'pad':'(0,1)'") == std::vector{0, -4});
  const std::string full = "'pooling_convention':'full'";
  CHECK(pooled("Pooling_v1", full) == std::vector{-2, -6});
  CHECK(pooled("Pooling", full + ",'pool_type':'avg'") == std::vector{-3, -6});
  CHECK(pooled("Pooling_v1", full + ",'pool_type':'avg'") == std::vector{-3, -3});
}

TEST_CASE_FIXTURE(Symbols, "a window outside the image has a finite maximum and a mean of 0") {
  const std::string window = "'kernel':'(1,)','stride':'(2,)','pooling_convention':'full'";
  const Tensor x = floats({1, 1, 2}, {3, 4});
  CHECK(output(load({data, op("Pooling", 1, window)}), {x}) ==
        floats({1, 1, 2}, {3, std::numeric_limits<float>::lowest()}));
  CHECK(output(load({data, op("Pooling", 1, window + ",'pool_type':'avg'")}), {x}) ==
        floats({1, 1, 2}, {3, 0}));
}

TEST_CASE_FIXTURE(Symbols, "resizing to one row takes the first") {
  const std::string size = "'height':'1','width':'1','align_corners':'False'";
  CHECK(output(load({data, op("_contrib_BilinearResize2D", 1, size)}),
               {floats({1, 1, 3, 1}, {1, 2, 3})}) == floats({1, 1, 1, 1}, {1}));
}

TEST_CASE_FIXTURE(Symbols, "no operator needs its input's rank, and none gives a scalar") {
  const auto result = [&](const std::string& name, const std::string& attrs, const Ints& shape) {
    return output(load({data, op(name, 1, attrs)}), {Tensor::full(DType::f32, shape, 1)});
  };
  CHECK(result("squeeze", "", {1, 1}) == floats({1}, {1}));
  CHECK(result("sum", "'axis':'0'", {3}) == floats({1}, {3}));
  CHECK(result("argmax", "'axis':'0'", {3}) == floats({1}, {0}));
  CHECK(result("argmax", "'keepdims':'1'", {2, 3}) == floats({1, 1}, {0}));
  CHECK(result("sum", "'axis':'(0,-1)','exclude':'1'", {1, 3, 2}) == floats({1, 2}, {3, 3}));
  CHECK(result("sum", "'axis':'0','exclude':'1'", {2}) == floats({2}, {1, 1}));
  CHECK(result("Pooling", "'global_pool':'1','pool_type':'sum'", {1, 2, 3}) ==
        floats({1, 2, 1}, {3, 3}));
  CHECK(output(load({data, data, op("batch_dot", 2, "'transpose_b':'1'")}),
               {floats({1, 2, 1, 2}, {1, 2, 3, 4})}) == floats({1, 2, 1, 1}, {5, 25}));
}

TEST_CASE_FIXTURE(Symbols, "zeros of an open batch take that of what they are joined to") {
  const Graph g = load({data, op("_zeros", 0, "'shape':'(0, 2)'"), op("Concat", 2)});
  CHECK(output(g, {floats({2, 1}, {5, 6})}) == floats({2, 3}, {5, 0, 0, 6, 0, 0}));
}

TEST_CASE_FIXTURE(Symbols, "_split_v2 cuts at indices, or gives the first sections what is over") {
  const Tensor x = floats({4}, {1, 2, 3, 4});
  const auto second = [&](const std::string& attrs) {
    const std::string copy = "{'op':'_copy','name':'c','inputs':[[1,1]]}";
    return output(load({data, op("_split_v2", 1, "'axis':'0'," + attrs), copy}), {x});
  };
  CHECK(second("'indices':'[0, 1]'") == floats({3}, {2, 3, 4}));
  CHECK(second("'indices':'[]','sections':'3'") == floats({1}, {3}));
}

TEST_CASE_FIXTURE(Symbols, "integers stay integers, unless a scalar says that it is not one") {
  const std::string ids = variable("data", "'attrs':{'__dtype__':'4'}");
  const Tensor x = Tensor::of<std::int32_t>({1}, {3});
  CHECK(output(load({ids, op("amp_cast", 1, "'dtype':'float16'")}), {x}) == x);
  CHECK(output(load({ids, op("_mul_scalar", 1, "'scalar':'1.5'")}), {x}) == x);
  CHECK(output(load({ids, op("_mul_scalar", 1, "'scalar':'1.5','is_int':'False'")}), {x}) ==
        doubles({4.5}));
}

TEST_CASE_FIXTURE(Symbols, "a BatchNorm of f16 keeps its statistics in f32") {
  store({{"g", floats({1}, {1})},
         {"b", floats({1}, {0})},
         {"m", floats({1}, {0})},
         {"v", floats({1}, {1e6F})}});
  const Graph g = load({variable("data", "'attrs':{'__dtype__':'2'}"), variable("g"), variable("b"),
                        variable("m"), variable("v"), op("BatchNorm", 5)});
  CHECK(output(g, {Tensor::full(DType::f16, {1, 1}, 2000)}) == Tensor::full(DType::f16, {1, 1}, 2));
}

TEST_CASE_FIXTURE(Symbols, "the latest checkpoint is found, and a model runs at any size") {
  const std::vector nodes{
      data, variable("w"),
      op("Deconvolution", 2, "'kernel':'(3,)','stride':'(2,)','num_filter':'1'")};
  CHECK(input_names(load(nodes)) == std::vector<std::string>{"data", "w"});
  store({{"arg:w", floats({1, 1, 3}, {0, 0, 0})}}, "m-9999.params");
  store({{"w", floats({1, 1, 3}, {1, 2, 3})}}, "m-10000.params");
  store({{"arg:w", floats({3}, {1, 2, 3})}}, "m-10001-other.params");
  const Model model(load(nodes));
  CHECK(model.run({floats({1, 1, 1}, {2})})[0] == floats({1, 1, 3}, {2, 4, 6}));
  CHECK(model.run({floats({1, 1, 2}, {1, 10})})[0] == floats({1, 1, 5}, {1, 2, 13, 20, 30}));
  CHECK_ERROR(load_mxnet(folder / "m-symbol.json", folder / "m-10001-other.params"),
              "Deconvolution \"n\": Constant \"w\" gives f32[3], which cannot be");
}

TEST_CASE_FIXTURE(Symbols,
                  "a fused RNN unpacks its parameters, and starts from zeros of any batch") {
  const std::vector nodes{
      data, variable("p"), op("_zeros", 0, "'shape':'(2, 0, 1)'"),
      op("RNN", 3, "'mode':'rnn_relu','state_size':'1','num_layers':'1','bidirectional':'True'")};
  CHECK(inferred(load(nodes), {5, 3, 7}).type({1}).shape == Shape{20});
  // Forwards h = x + 2h + 1, and backwards h = 3x + h.
  store({{"arg:p", floats({8}, {1, 2, 3, 1, 0.5, 0.5, 0, 0})}});
  CHECK(output(load(nodes), {floats({2, 2, 1}, {1, 0, 2, 0})}) ==
        floats({2, 2, 2}, {2, 9, 1, 0, 7, 6, 3, 0}));
}

TEST_CASE("published symbols load, and all their shapes follow from that of the data" *
          may_skip()) {
  const auto root = test_data();
  if (!root) return;
  const std::tuple<const char*, Shape, Shape> models[] = {
      {"mtcnn-det1-symbol.json", {1, 3, 240, 320}, {1, 4, 115, 155}},
      {"mtcnn-det2-symbol.json", {1, 3, 24, 24}, {1, 4}},
      {"mtcnn-det4-symbol.json", {1, 15, 24, 24}, {1, 2}},
      {"cifar_resnet20_v1-symbol.json", {2, 3, 32, 32}, {2, 10}},
      {"cifar_resnet20_v2-symbol.json", {2, 3, 32, 32}, {2, 10}},
      {"lffd-plate-small-symbol.json", {1, 3, 640, 640}, {1, 1, 39, 39}},
      {"resnet-152-symbol.json", {1, 3, 224, 224}, {1, 11221}},
      {"squeezenet_v1.1-symbol.json", {1, 3, 224, 224}, {1, 1000}},
      {"lstm_ptb-symbol.json", {35, 4}, {140, 10000}},
      {"save_000800.json", {3, 200}, {3, 10}}};
  const std::filesystem::path folder = *root / "mxnet";
  for (const auto& [name, data, expected] : models) {
    const Graph g = inferred(load_mxnet(folder / name), data);
    CHECK(g.analysis<Inferred>().unknown == 0);
    CHECK(to_string(g.type(g.outputs()[0].entry).shape) == to_string(expected));
  }
  const std::vector<NamedTensor> arrays = load_arrays(folder / "legacy_ndarray.v0");
  CHECK(arrays.size() == 6);
  for (const NamedTensor& array : arrays) CHECK(array.tensor.to_vector<int>().at(127) == 127);
}

}  // namespace
}  // namespace tenon::test
