#include "io/plan/reader.hpp"

#include <bit>

#include "io/plan/validate.hpp"
#include "op/attributes.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/movement/size_functions.hpp"

namespace tenon::detail::saved {
namespace {

constexpr DType last_of(DType /*kind*/) {
  return static_cast<DType>(std::tuple_size_v<Elements> - 1);
}
constexpr Primitive last_of(Primitive /*kind*/) { return Primitive::where; }
constexpr Origin last_of(Origin /*kind*/) { return Origin::user; }
constexpr FunctionKind last_of(FunctionKind /*kind*/) { return FunctionKind::rule_result; }
constexpr auto last_of(SizeTable::Relation /*kind*/) { return SizeTable::Relation::not_negative; }
constexpr auto last_of(PlanInstruction::Kind /*kind*/) { return PlanInstruction::Kind::tiles; }
constexpr auto last_of(kernels::simd::PackedForm /*kind*/) {
  return kernels::simd::PackedForm::winograd_guard;
}

/// Each `get` is the inverse of a `put` in `writer.cpp`.
class Reader {
 public:
  Reader(std::string_view bytes, const Tables& tables) : in_(bytes), tables_(tables) {}

  template <class T>
  T get() {
    T value{};
    get(value);
    return value;
  }
  template <class T>
  void get(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(in_.number(0, static_cast<std::int64_t>(last_of(T()))));
    } else if constexpr (std::is_integral_v<T>) {
      value = narrow<T>(in_.number());
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      value = in_.text();
    } else if constexpr (std::ranges::range<T>) {
      for (std::size_t left = in_.count(); left > 0; --left)
        value.push_back(get<std::ranges::range_value_t<T>>());
    } else if constexpr (requires { members(value); }) {
      get_all(members(value));
    } else {
      get_all(value);
    }
  }
  void get_all(auto&& values) {
    std::apply([&](auto&... each) { (get(each), ...); }, values);
  }
  std::size_t count() { return in_.count(); }

  const OpRecord& named_operator(const PlanOperators& known) {
    const auto origin = get<Origin>();
    const auto name = get<std::string_view>();
    const auto attributes = get<std::vector<std::string_view>>();
    for (const OpRecord* record : origin == Origin::planned ? known.planned : known.named) {
      if (record->sig->name != name || record->is_builtin != (origin == Origin::builtin)) continue;
      require(std::ranges::equal(record->attributes, attributes, {}, &AttributeInfo::name),
              "the operator ", in_quotes(name), " had other attributes when it was saved");
      return *record;
    }
    throw Unsupported(concat("it needs the operator ", in_quotes(name),
                             origin == Origin::user ? ", so load it with a registry that has that"
                                                    : ", which this program does not name"));
  }

  Tables::Constant constant(const Weights& weights) {
    using namespace kernels::simd;
    const auto tensor_at = [&](const Stretch& stretch) {
      check_form(stretch.offset >= -1 && stretch.bytes >= 0);
      if (stretch.offset < 0) return Tensor();
      check_form(stretch.offset % alignment == 0 &&
                 stretch.bytes <= weights.bytes - stretch.offset);
      return Tensor::borrow(DType::u8, {stretch.bytes}, weights.start.get() + stretch.offset,
                            weights.start);
    };
    const auto own = get<Stretch>();
    const Tensor elements = tensor_at(own);
    PackedConstant packed{elements.storage(), own.bytes, static_cast<bool>(elements), {}};
    for (std::size_t left = in_.count(); left > 0; --left) {
      const auto offset = get<std::int64_t>();
      const auto form = get<PackedForm>();
      const MatrixLayout source{get<DType>(), get<kernels::StridedOffsets>(),
                                get<kernels::StridedOffsets>(), in_.number(1, most_elements),
                                get<std::int64_t>()};
      const Packing packing{source, in_.number(1, 64), in_.number(1, 64), get<bool>()};
      packed.copies.push_back({offset, packing, form, tensor_at(get<Stretch>())});
      if (!packed.start) packed.start = packed.copies.back().bytes.storage();
    }
    check_form(packed.start != nullptr);
    return {std::move(packed).share(), own.bytes, static_cast<bool>(elements)};
  }

  std::shared_ptr<Plan> guards_and_inputs() {
    auto plan = std::make_shared<Plan>();
    if (get<bool>()) plan->sizes = sizes_ = size_table();
    get(plan->size_axes);
    get(plan->inputs);
    validate_sizes(*plan);
    return plan;
  }
  void rest_of(Plan& plan) {
    const Nesting deeper(*this);
    plan.memories.resize(1);
    get_all(members(plan));
    validate(plan);
  }

 private:
  static constexpr std::int64_t most_elements = std::int64_t{1} << 40;

  /// Bounds the depth of the recursion.
  class Nesting {
   public:
    explicit Nesting(Reader& reader) : depth_(reader.depth_) { check_form(++depth_ <= 256); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  template <class T>
  void get(std::optional<T>& value) {
    if (get<bool>()) value = get<T>();
  }
  void get(double& value) { value = std::bit_cast<double>(in_.number()); }

  void get(kernels::StridedOffsets& offsets) {
    const auto [shape, strides] = get<std::pair<Ints, Ints>>();
    const auto is_sane = [](std::int64_t each) { return each > -(1LL << 31) && each < 1LL << 31; };
    check_form(shape.size() == strides.size() && std::ranges::all_of(shape + strides, is_sane) &&
               product(shape) < 1LL << 31);
    offsets = {shape, strides};
  }

  void get(Polynomial& p) {
    for (std::size_t left = in_.count(); left > 0; --left) {
      for (const int symbol : p.emplace_back(get<Monomial>()).symbols)
        check_form(symbol >= 0 && symbol < symbol_count_);
    }
  }
  Size expression() {
    check_form(sizes_ != nullptr);
    return Size(std::make_shared<const Expression>(Expression{sizes_, get<Polynomial>()}));
  }
  void get(Size& size) { size = get<bool>() ? expression() : Size(in_.number()); }
  void get(Shape& shape) {
    const std::int64_t rank = in_.number(-1, max_rank);
    if (rank < 0) shape = Shape::unknown();
    for (int axis = 0; axis < rank; ++axis) {
      if (get<bool>()) {
        shape.push_back(expression());
        continue;
      }
      const auto [name, size] = get<std::pair<std::string, std::int64_t>>();
      shape.push_back({name, size >= 0 ? std::optional(size) : std::nullopt});
    }
  }
  void get(TensorType& type) {
    const std::int64_t number = in_.number(0, std::ssize(types_));
    if (number == std::ssize(types_)) {
      TensorType first{get<std::optional<DType>>(), get<Shape>()};
      if (const std::string_view layout = in_.text(); !layout.empty()) first.layout = layout;
      types_.push_back(std::move(first));
    }
    type = types_[number];
  }

  /// Null for none. Unless it has no elements, it has at least so many bytes.
  const Tables::Constant* used_constant(std::int64_t bytes) {
    const std::int64_t number = in_.number(-1, std::ssize(tables_.constants) - 1);
    if (number < 0) return nullptr;
    check_form(bytes <= tables_.constants[number].bytes);
    return &tables_.constants[number];
  }
  void get(Tensor& tensor) {
    if (!get<bool>()) return;
    const auto [dtype, shape] = get<std::pair<DType, Ints>>();
    const Tables::Constant* constant = used_constant(TensorType{dtype, shape}.byte_size());
    check_form(constant == nullptr || constant->has_elements);
    const std::shared_ptr<std::byte> data = constant != nullptr ? constant->data : nullptr;
    tensor = Tensor::borrow(dtype, shape, data.get(), data);
  }
  void get(Place& place) {
    get_all(members(place));
    get(place.address.buffer);
    place.address.offset = in_.number(0, most_elements);
    const std::int64_t end =
        place.is_open() ? 0 : checked_add(place.address.offset, place.type.byte_size());
    if (const Tables::Constant* constant = used_constant(end))
      place.address.constant = constant->data;
  }

  template <class... Kinds>
  void get(std::variant<Kinds...>& value) {
    const std::int64_t kind = in_.number(0, sizeof...(Kinds) - 1);
    std::int64_t position = 0;
    ((position++ == kind ? get(value.template emplace<Kinds>()) : void()), ...);
  }
  Op descriptor_of(const OpRecord& record) {
    const auto made = [&](const auto& descriptor) { return Op(record, &descriptor); };
    if (record.tag == &type_tag<View>) return made(View(get<Shape>()));
    if (record.tag == &type_tag<Broadcast>) return made(Broadcast(get<Shape>()));
    if (record.tag == &type_tag<ReadSizes>) return made(ReadSizes(get<Shape>()));
    if (record.tag == &type_tag<Sizes>) return made(Sizes{get<std::vector<Size>>(), get<Ints>()});
    const std::shared_ptr<void> descriptor = record.create(nullptr);
    for (const AttributeInfo& info : record.attributes) {
      const auto value = get<AttributeValue>();
      require(value.index() == info.get(descriptor.get()).index(), "the attribute ", info.name,
              " of ", record.sig->name, " had another type when it was saved");
      info.set(descriptor.get(), value);
    }
    return Op(record, descriptor.get());
  }
  Op op() {
    const OpRecord& record = *tables_.operators[in_.number(0, std::ssize(tables_.operators) - 1)];
    const auto chosen = get<List<DType, Signature::max_types>>();
    const auto deferred = get<std::vector<std::string_view>>();
    Op made = descriptor_of(record).with_types(chosen);
    for (const std::string_view attribute : deferred) made = made.deferring(attribute);
    return made;
  }
  void get(std::optional<Op>& value) {
    if (get<bool>()) value = op();
  }
  void get(std::shared_ptr<const Op>& value) { value = std::make_shared<const Op>(op()); }
  void get(Subgraph& value) {
    const std::int64_t size = in_.number(-1, std::numeric_limits<NodeId>::max());
    if (size < 0) return;
    const Nesting deeper(*this);
    const auto graph = std::make_shared<Graph>(tables_.target->registry);
    const auto next_value = [&] { return graph->value({get<NodeId>(), get<int>()}); };
    while (graph->size() < size) {
      const Node node{op(), get<std::string>(), {}, get<std::vector<TensorType>>()};
      std::vector<AnyValue> inputs(in_.count());
      std::ranges::generate(inputs, next_value);
      graph->copy_node(node, inputs);
    }
    for (NodeId id = 0; id < size; ++id) {
      for (const NodeId earlier : get<std::vector<NodeId>>()) graph->control_edge(earlier, id);
    }
    for (std::size_t left = in_.count(); left > 0; --left) {
      auto name = get<std::string>();
      graph->output(std::move(name), next_value());
    }
    value = graph;
  }

  SizeFunction function_of(const SizeTable::Symbol& symbol) {
    const std::size_t arity = symbol.arguments.size();
    switch (get<FunctionKind>()) {
      case FunctionKind::none: return {};
      case FunctionKind::named: {
        const NamedSizeFunction* named = named_size_function(symbol.function);
        check_form(named != nullptr && named->arity == arity);
        return named->compute;
      }
      case FunctionKind::formula_step: {
        const FormulaStep step{get<Primitive>(), get<DType>(), get<DType>()};
        check_form(arity == (step.primitive == Primitive::cast ? 1 : 2));
        return step;
      }
      default: break;
    }
    RuleResult result{nullptr, get<int>(), get<int>(), get<int>()};
    NumericRule rule{op(), tables_.target->registry};
    get(rule.inputs);
    get(rule.outputs);
    check_form(result.output >= 0 && result.output < std::ssize(rule.outputs) &&
               rule.op.deferred_count() <= std::ssize(rule.inputs));
    result.rule = std::make_shared<const NumericRule>(std::move(rule));
    return result;
  }
  std::shared_ptr<SizeTable> size_table() {
    std::vector<SizeTable::Symbol> symbols;
    for (std::size_t left = in_.count(); left > 0; --left, ++symbol_count_) {
      SizeTable::Symbol& symbol = symbols.emplace_back();
      get_all(std::tie(symbol.name, symbol.is_size, symbol.function, symbol.arguments,
                       symbol.has_example));
      symbol.compute = function_of(symbol);
    }
    auto examples = get<SizeValues>();
    check_form(examples.size() == symbols.size());
    std::set<SizeTable::Guard> guards;
    for (std::size_t left = in_.count(); left > 0; --left) guards.insert(get<SizeTable::Guard>());
    return std::make_shared<SizeTable>(std::move(symbols), std::move(examples), std::move(guards));
  }

  void get(PlanInstruction& instruction) {
    get(instruction.inputs);
    get_all(members(instruction));
  }
  void get(std::shared_ptr<const Plan>& value) {
    const auto body = std::make_shared<Plan>();
    get(body->inputs);
    rest_of(*body);
    value = body;
  }

  Decoder in_;
  const Tables& tables_;
  std::shared_ptr<SizeTable> sizes_;
  /// Of those that have been read.
  int symbol_count_ = 0;
  std::vector<TensorType> types_;
  int depth_ = 0;
};

}  // namespace

void check_form(bool condition) { require(condition, "it is damaged"); }

std::int64_t Decoder::number() {
  std::uint64_t bits = 0;
  for (unsigned shift = 0;; shift += 7) {
    check_form(!rest_.empty() && shift < 64);
    const std::uint64_t byte = static_cast<unsigned char>(rest_[0]);
    rest_.remove_prefix(1);
    bits |= (byte & 0x7FU) << shift;
    if (byte < 0x80) return static_cast<std::int64_t>(bits >> 1U ^ -(bits & 1U));
  }
}

std::int64_t Decoder::number(std::int64_t least, std::int64_t most) {
  const std::int64_t value = number();
  check_form(value >= least && value <= most);
  return value;
}

std::string_view Decoder::text() {
  const std::size_t size = count();
  check_form(size <= rest_.size());
  return std::exchange(rest_, rest_.substr(size)).substr(0, size);
}

ProgramParts read_program(std::string_view bytes, const Weights& weights, const Backend& backend,
                          const PlanOperators& known) {
  ProgramParts program;
  auto& [tables, interface, capacity, plans] = program;
  Reader in(bytes, tables);
  tables.target = known.target_on(backend, in.get<bool>());
  for (std::size_t left = in.count(); left > 0; --left)
    tables.operators.push_back(&in.named_operator(known));
  for (std::size_t left = in.count(); left > 0; --left)
    tables.constants.push_back(in.constant(weights));
  in.get_all(
      std::tie(interface.inputs, interface.outputs, interface.variables, interface.initial_values));
  for (std::size_t left = in.count(); left > 0; --left)
    interface.bounds.insert(in.get<std::pair<std::string, std::int64_t>>());
  in.get_all(std::tie(capacity, plans));
  check_form(!plans.empty() && interface.initial_values.size() == interface.variables.size());
  return program;
}

std::shared_ptr<Plan> read_guards(std::string_view bytes, const Tables& tables) {
  return Reader(bytes, tables).guards_and_inputs();
}

std::shared_ptr<Plan> read_plan(std::string_view bytes, const Tables& tables) {
  Reader in(bytes, tables);
  std::shared_ptr<Plan> plan = in.guards_and_inputs();
  in.rest_of(*plan);
  return plan;
}

}  // namespace tenon::detail::saved
