/// A plan as text:
///
///     guard -length+512 >= 0
///     input "ids" i64[1,length]
///     slot0 f32[1,length,384] = Gather "words" (constant f32[30522,384], input0 i64[1,length])

#include "op/attributes.hpp"
#include "plan/plan.hpp"

namespace tenon::detail {
namespace {

class PlanPrinter {
 public:
  PlanPrinter(const Plan& plan, std::string (*note)(const PlanInstruction&), std::string indent)
      : plan_(plan), note_(note), indent_(std::move(indent)) {}

  std::string text() && {
    if (!plan_.failure.empty()) return concat(indent_, "fails: ", plan_.failure, "\n");
    if (plan_.sizes) {
      for (const std::string& fact : plan_.sizes->describe()) line(fact);
    }
    for (std::size_t i = 0; i < plan_.memories.size(); ++i) {
      line(i == host_memory ? "host" : concat("device ", i), ": an arena of ",
           plan_.memories[i].arena_bytes, " bytes, and ", plan_.memories[i].scratch_bytes,
           " of scratch");
    }
    interface(plan_.inputs);
    interface(plan_.variables);
    for (const PlanInstruction& each : plan_.instructions) instruction(each);
    interface(plan_.outputs);
    return std::move(text_);
  }

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += concat(indent_, parts..., "\n");
  }

  std::string buffer_name(int buffer) const {
    if (buffer == arena_buffer) return "arena";
    const std::pair<const char*, int> kinds[] = {{"slot", plan_.first_slot_buffer()},
                                                 {"variable", plan_.first_variable_buffer()},
                                                 {"output", plan_.first_output_buffer()}};
    for (const auto& [name, first] : kinds) {
      if (buffer >= first) return concat(name, buffer - first);
    }
    return concat("input", buffer - first_input_buffer);
  }

  std::string place(const Place& each) const {
    const std::string type = to_string(TensorType{each.type.dtype, each.type.shape});
    if (each.is_constant) return "constant " + type;
    const bool has_offset = each.address.buffer == arena_buffer;
    return concat(buffer_name(each.address.buffer),
                  has_offset ? concat("+", each.address.offset) : "", " ", type);
  }

  void interface(const std::vector<NamedPlace>& places) {
    for (const auto& [name, each] : places) line(in_quotes(name), " is ", place(each));
  }

  void instruction(const PlanInstruction& each) {
    std::vector<std::string> operands;
    for (const std::optional<Place>& input : each.inputs) {
      operands.push_back(input ? place(*input) : "none");
    }
    for (const auto& [source, sizes] : each.attributes) {
      operands.push_back(sizes ? to_string(sizes->attribute("values")) : place(source));
    }
    line(join(each.outputs, ", ", [&](const Place& output) { return place(output); }),
         each.outputs.empty() ? "" : " = ", each.label, " (", join(operands, ", "), ")",
         note_(each));
    for (const std::shared_ptr<const Plan>& body : each.bodies) {
      line("{");
      text_ += PlanPrinter(*body, note_, indent_ + "  ").text();
      line("}");
    }
  }

  const Plan& plan_;
  std::string (*note_)(const PlanInstruction&);
  std::string indent_;
  std::string text_;
};

}  // namespace

std::string to_string(const Plan& plan, std::string (*note)(const PlanInstruction&)) {
  return PlanPrinter(plan, note, "").text();
}

}  // namespace tenon::detail
