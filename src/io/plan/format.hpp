#pragma once

/// The file of a saved plan:
///
///     header        its mark, its checksum and its sizes
///     description   what made it; then perhaps a program for a generator, and one for runs
///     weights       the elements of constants and their packed copies, each aligned to 64 bytes
///
///     program       its operators, its constants, its interface, its plans
///     plan          its sizes and guards, its inputs, and then the rest
///
/// The description is a sequence of varints and strings, without tags. A part that need not be read
/// is a string too. Only the build that wrote a file reads it, so all of this may change, but for
/// the mark, the sizes and the `Maker`, which let any other build say why it refuses.

#include <tuple>

#include <tenon/runtime/program.hpp>

#include "cpu/packing.hpp"
#include "plan/plan.hpp"

namespace tenon::detail::saved {

inline constexpr std::string_view file_mark = "TENONPLN";

struct Header {
  char mark[8];
  /// Of all that follows it.
  std::uint64_t checksum;
  std::int64_t file_bytes;
  std::int64_t description_bytes;

  std::int64_t weights_start() const {
    return round_up(std::int64_t{sizeof(Header)} + description_bytes, alignment);
  }
};

struct Maker {
  std::string release;
  std::string build;
  std::string isa;
};

/// A digest of the library's sources, which the build writes.
extern const char build_digest[];
Maker this_maker(std::string isa);

/// Names are not unique: a product with packed weights is a "MatMul" too, and so may a user's be.
enum class Origin : std::uint8_t { builtin, planned, user };

/// How a function of sizes is computed.
enum class FunctionKind : std::uint8_t { none, named, formula_step, rule_result };

/// A stretch of the weights. Its offset is -1 for none.
struct Stretch {
  std::int64_t offset = -1;
  std::int64_t bytes = 0;
};

template <class T, class Plain>
concept IsOne = std::is_same_v<std::remove_const_t<T>, Plain>;

// These list what is saved of each structure, for both the writer and the reader. A member that is
// added to one does not compile until it is listed here.

auto members(IsOne<Stretch> auto& stretch) { return std::tie(stretch.offset, stretch.bytes); }
auto members(IsOne<Monomial> auto& term) { return std::tie(term.symbols, term.coefficient); }
auto members(IsOne<NamedType> auto& each) { return std::tie(each.name, each.type); }
auto members(IsOne<NamedPlace> auto& each) { return std::tie(each.name, each.place); }
auto members(IsOne<PlanInstruction::Attribute> auto& each) {
  return std::tie(each.place, each.sizes);
}

auto members(IsOne<SizeTable::Guard> auto& guard) {
  auto& [p, relation, holds] = guard;
  return std::tie(p, relation, holds);
}

/// The address is saved apart, since a constant's size comes from the type.
auto members(IsOne<Place> auto& place) {
  auto& [type, address, memory, extent, is_sized_ahead, is_constant] = place;
  return std::tie(type, extent, is_sized_ahead, is_constant);
}

/// The operands are saved apart. All of it runs on the host, and the reader binds it again.
auto members(IsOne<PlanInstruction> auto& instruction) {
  auto& [kind, label, device, memory, inputs, attributes, outputs, bodies, binding, op, has_effects,
         is_checked_by_guards, can_break] = instruction;
  return std::tie(kind, label, attributes, outputs, bodies, op, has_effects, is_checked_by_guards,
                  can_break);
}

/// What follows the sizes and the inputs. Scratch space is left to the reader, since it depends on
/// the threads.
auto members(IsOne<Plan> auto& plan) {
  auto& [inputs, outputs, variables, initial_values, instructions, bound_ahead, memories,
         slot_count, extent_count, sizes, size_axes, fallbacks, failure, first_bindings] = plan;
  return std::tie(outputs, variables, initial_values, bound_ahead,
                  memories[host_memory].arena_bytes, slot_count, extent_count, failure,
                  instructions);
}

}  // namespace tenon::detail::saved
