#include "io/plan/writer.hpp"

#include <bit>
#include <cstring>

#include "cpu/engines.hpp"
#include "io/plan/checksum.hpp"
#include "io/plan/operators.hpp"
#include "op/attributes.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/movement/size_functions.hpp"
#include "runtime/binding/bind.hpp"

namespace tenon::detail::saved {
namespace {

using kernels::simd::PackedConstant;
using kernels::simd::PackedCopy;

/// For each input, whether steps need its elements as they are, and not just packed copies of them.
/// A step that does holds on to the constant, which a trial binding shows.
std::vector<bool> reads_elements(const PlanInstruction& instruction, const Target& target) {
  std::vector<bool> reads(instruction.inputs.size(), true);
  if (instruction.is_open()) return reads;
  const auto packs = [](std::string_view call) {
    return call == "matmul" || call == "conv" || call == "conv_transpose" || call == "whole";
  };
  // A body's own instructions tell what they need.
  if (instruction.bodies.empty() && std::ranges::none_of(instruction.binding->calls, packs))
    return reads;
  const auto holders = [&](std::size_t i) {
    const std::optional<Place>& input = instruction.inputs[i];
    return input ? input->address.constant.use_count() : 0;
  };
  std::vector<long> before;
  for (std::size_t i = 0; i < reads.size(); ++i) before.push_back(holders(i));
  const std::shared_ptr<const Binding> trial = fixed_binding(target, instruction, *instruction.op);
  for (std::size_t i = 0; i < reads.size(); ++i) reads[i] = holders(i) > before[i];
  return reads;
}

class ProgramWriter {
 public:
  ProgramWriter(const Target& target, WeightWriter& weights) : target_(target), weights_(weights) {}

  std::string write(const Plans& plans, const std::map<std::string, std::int64_t>& bounds,
                    std::int64_t capacity) {
    const std::vector<std::shared_ptr<const Plan>> kept = plans.kept();
    std::vector<std::string> encoded;
    for (const std::shared_ptr<const Plan>& plan : kept)
      encoded.push_back(part([&] { put_outermost(*plan); }));
    const std::string rest = part([&] {
      put(std::tuple(
          plans.inputs(), plans.outputs(), plans.variables(), plans.initial_values(),
          std::vector<std::pair<std::string, std::int64_t>>(bounds.begin(), bounds.end()), capacity,
          encoded));
    });
    // Only now is it known which operators and constants there are.
    return part([&] {
             put(target_.optimise);
             put_each(operators_, [&](const OpRecord* record) { put_name(*record); });
             put_each(constants_, [&](const UsedConstant& constant) { put_constant(constant); });
           }) +
           rest;
  }

 private:
  struct UsedConstant {
    std::shared_ptr<std::byte> data;
    std::int64_t bytes = 0;
    bool is_read = false;
  };

  /// Returns what `work` writes, which a reader can start at.
  std::string part(const std::function<void()>& work) {
    types_.clear();
    work();
    return std::exchange(out_.bytes, {});
  }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      out_.number(static_cast<std::int64_t>(value));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      out_.text(value);
    } else if constexpr (std::ranges::range<T>) {
      put_each(value, [&](const auto& each) { put(each); });
    } else if constexpr (requires { members(value); }) {
      put(members(value));
    } else {
      std::apply([&](const auto&... each) { (put(each), ...); }, value);
    }
  }
  void put_each(const auto& items, const auto& put_one) {
    put(std::ssize(items));
    for (const auto& item : items) put_one(item);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  void put(double value) { put(std::bit_cast<std::int64_t>(value)); }

  void put(const Size& size) {
    const Expression* open = size.expression().get();
    put(open != nullptr);
    open != nullptr ? put(*open) : put(size.value());
  }
  void put(const Expression& open) {
    require(open.table.get() == sizes_, "a size belongs to another plan");
    put(open.terms);
  }
  void put(const Shape& shape) {
    put(shape.has_rank() ? shape.rank() : -1);
    for (const Dim& dim : shape) {
      put(dim.expression() != nullptr);
      dim.expression() != nullptr ? put(*dim.expression())
                                  : put(std::pair(dim.name(), dim.known() ? dim.size() : -1));
    }
  }
  /// A plan has few distinct types, so each is spelled out only where it first comes.
  void put(const TensorType& type) {
    const std::size_t start = out_.bytes.size();
    put(std::tuple(type.dtype, type.shape, to_string(type.layout)));
    const auto [known, is_new] = types_.try_emplace(out_.bytes.substr(start), types_.size());
    out_.bytes.resize(start);
    put(known->second);
    if (is_new) out_.bytes += known->first;
  }

  void put_use(const std::shared_ptr<std::byte>& data, std::int64_t bytes, bool is_read) {
    if (!data) return put(-1);
    const auto [known, is_new] = constant_numbers_.try_emplace(data.get(), constants_.size());
    UsedConstant& constant =
        is_new ? constants_.emplace_back(UsedConstant{data}) : constants_[known->second];
    constant.bytes = std::max(constant.bytes, bytes);
    constant.is_read = constant.is_read || is_read;
    put(known->second);
  }
  void put(const Tensor& tensor) {
    put(static_cast<bool>(tensor));
    if (!tensor) return;
    put(std::pair(tensor.dtype(), tensor.shape()));
    put_use(tensor.storage(), tensor.byte_size(), true);
  }
  /// A constant of open sizes is a view of another, which has told the size.
  void put(const Place& place, bool is_read = true) {
    put(members(place));
    put(std::pair(place.address.buffer, place.address.offset));
    put_use(place.address.constant,
            place.is_open() ? 0 : place.address.offset + place.type.byte_size(), is_read);
  }

  void put(const kernels::StridedOffsets& offsets) {
    Ints shape;
    Ints strides;
    for (kernels::StridedOffsets rest = offsets; rest.size() > 1; rest = rest.over_runs()) {
      shape = Ints{rest.run_length()} + shape;
      strides = Ints{rest.run_stride()} + strides;
    }
    put(std::pair(shape, strides));
  }
  void put_constant(const UsedConstant& constant) {
    // Binding reads some small ones without holding on to them.
    constexpr std::int64_t least_dropped_bytes = 256;
    const PackedConstant* packed = PackedConstant::of(constant.data);
    const std::int64_t bytes = packed != nullptr ? packed->bytes : constant.bytes;
    const std::vector<PackedCopy> copies =
        packings_of(target_.engines(0)).copies_of(constant.data, bytes);
    const bool has_elements = packed != nullptr ? packed->has_elements
                                                : constant.is_read || bytes < least_dropped_bytes ||
                                                      !hold_all_elements(copies, bytes);
    put(has_elements ? weights_.add(constant.data, bytes) : Stretch{.bytes = bytes});
    put_each(copies, [&](const PackedCopy& copy) {
      const auto& [source, vector_width, panel_vectors, separates_parts, depth, columns] =
          copy.packing;
      const auto& [dtype, matrices, rows, source_columns, column_stride] = source;
      put(std::tie(copy.offset, copy.form, dtype, matrices, rows, source_columns, column_stride,
                   vector_width, panel_vectors, separates_parts));
      put(copy.bytes ? weights_.add(copy.bytes.storage(), copy.bytes.byte_size()) : Stretch());
    });
  }

  void put_name(const OpRecord& record) {
    const std::string_view name = record.sig->name;
    const Origin origin = record.is_builtin         ? Origin::builtin
                          : is_planned_form(record) ? Origin::planned
                                                    : Origin::user;
    const std::optional<Op> listed = target_.registry.find(name, false);
    require(origin != Origin::user || (listed && listed->record().tag == record.tag),
            "the graph's registry has no operator ", in_quotes(name), ", so no plan can name it");
    put(std::pair(origin, name));
    put_each(record.attributes, [&](const AttributeInfo& info) { put(info.name); });
  }
  void put(const Op& op) {
    const OpRecord& record = op.record();
    const auto known = std::ranges::find(operators_, record.tag, &OpRecord::tag);
    put(known - operators_.begin());
    if (known == operators_.end()) operators_.push_back(&record);
    put(std::pair(op.chosen_types(), op.deferred()));
    // The attributes of these four are only a text of their sizes.
    if (const auto* view = op.as<View>()) return put(view->shape);
    if (const auto* spread = op.as<Broadcast>()) return put(spread->shape);
    if (const auto* read = op.as<ReadSizes>()) return put(read->shape);
    if (const auto* list = op.as<Sizes>()) return put(std::tie(list->values, list->shape));
    for (const AttributeInfo& info : record.attributes) {
      const AttributeValue value = info.get(op.descriptor());
      put(value.index());
      std::visit([&](const auto& held) { put(held); }, value);
    }
  }
  void put(const std::shared_ptr<const Op>& op) { put(*op); }
  void put(const Subgraph& graph) {
    put(graph ? graph->size() : -1);
    if (!graph) return;
    const auto put_entry = [&](Entry entry) { put(std::pair(entry.node, entry.index)); };
    for (NodeId id = 0; id < graph->size(); ++id) {
      const Node& node = (*graph)[id];
      put(std::tie(node.op, node.name, node.outputs));
      put_each(node.inputs, put_entry);
    }
    for (NodeId id = 0; id < graph->size(); ++id) put((*graph)[id].after);
    put_each(graph->outputs(), [&](const Graph::Output& output) {
      put(output.name);
      put_entry(output.entry);
    });
  }

  void put(const SizeTable::Symbol& symbol) {
    put(std::tie(symbol.name, symbol.is_size, symbol.function, symbol.arguments,
                 symbol.has_example));
    if (!symbol.compute) return put(FunctionKind::none);
    if (const auto* step = symbol.compute.target<FormulaStep>())
      return put(std::tuple(FunctionKind::formula_step, step->primitive, step->lane, step->result));
    if (const auto* result = symbol.compute.target<RuleResult>()) {
      put(std::tuple(FunctionKind::rule_result, result->output, result->rank, result->axis));
      return put(std::tie(result->rule->op, result->rule->inputs, result->rule->outputs));
    }
    require(named_size_function(symbol.function) != nullptr, "no plan can hold the function ",
            in_quotes(symbol.function), " of its sizes");
    put(FunctionKind::named);
  }

  void put(const PlanInstruction& instruction) {
    const std::vector<bool> is_read = reads_elements(instruction, target_);
    put(is_read.size());
    for (std::size_t i = 0; const std::optional<Place>& input : instruction.inputs) {
      put(input.has_value());
      if (input) put(*input, is_read[i]);
      ++i;
    }
    put(members(instruction));
  }
  void put(const std::shared_ptr<const Plan>& body) {
    put(body->inputs);
    put(members(*body));
  }
  void put_outermost(const Plan& plan) {
    sizes_ = plan.sizes.get();
    put(sizes_ != nullptr);
    if (sizes_ != nullptr) put(std::tie(sizes_->symbols(), sizes_->examples(), sizes_->guards()));
    put(std::tie(plan.size_axes, plan.inputs));
    put(members(plan));
  }

  const Target& target_;
  WeightWriter& weights_;
  Encoder out_;
  std::vector<const OpRecord*> operators_;
  std::vector<UsedConstant> constants_;
  std::map<const std::byte*, std::size_t> constant_numbers_;
  // These are of the part that is being written.
  const SizeTable* sizes_ = nullptr;
  std::map<std::string, std::size_t> types_;
};

}  // namespace

void Encoder::number(std::int64_t value) {
  // Zigzag coding keeps small negative numbers short.
  std::uint64_t rest = static_cast<std::uint64_t>(value) << 1U ^ (value < 0 ? ~std::uint64_t{} : 0);
  for (; rest >= 0x80; rest >>= 7U) bytes += static_cast<char>(rest | 0x80U);
  bytes += static_cast<char>(rest);
}

void Encoder::text(std::string_view value) {
  number(std::ssize(value));
  bytes += value;
}

Stretch WeightWriter::add(const std::shared_ptr<std::byte>& data, std::int64_t bytes) {
  const std::uint32_t crc = crc32c({data.get(), static_cast<std::size_t>(bytes)});
  for (auto [item, end] = held_.equal_range(crc); item != end; ++item) {
    const auto& [other, stretch] = item->second;
    if (stretch.bytes == bytes && std::memcmp(other.get(), data.get(), bytes) == 0) return stretch;
  }
  const Stretch stretch{size_, bytes};
  held_.emplace(crc, Held{data, stretch});
  size_ += round_up(bytes, alignment);
  return stretch;
}

void WeightWriter::copy_to(char* weights) const {
  for (const auto& [crc, held] : held_)
    std::memcpy(weights + held.stretch.offset, held.data.get(), held.stretch.bytes);
}

std::string encode_program(const Plans& plans, const std::map<std::string, std::int64_t>& bounds,
                           std::int64_t capacity, WeightWriter& weights) {
  return ProgramWriter(*plans.target(), weights).write(plans, bounds, capacity);
}

}  // namespace tenon::detail::saved
