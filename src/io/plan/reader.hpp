#pragma once

/// Turns the bytes that `format.hpp` describes back into plans. Whatever they hold, reading either
/// throws an Error, or gives plans whose counts and positions are in range.

#include <tenon/io/plan_file.hpp>

#include "io/plan/format.hpp"
#include "runtime/plans.hpp"

namespace tenon::detail::saved {

/// Throws unless the condition holds of the file.
void check_form(bool condition);

/// Takes varints and strings from the front of some bytes.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  std::int64_t number();
  /// A number from `least` to `most`.
  std::int64_t number(std::int64_t least, std::int64_t most);
  /// The length of a list, of which each item takes at least a byte.
  std::size_t count() { return number(0, std::ssize(rest_) - 1); }
  std::string_view text();

 private:
  std::string_view rest_;
};

/// The weights of a file. Their pointer keeps all of it alive.
struct Weights {
  std::shared_ptr<std::byte> start;
  std::int64_t bytes;
};

/// What the plans of one program refer to by number.
struct Tables {
  struct Constant {
    std::shared_ptr<std::byte> data;
    std::int64_t bytes;
    bool has_elements;
  };

  std::shared_ptr<const Target> target;
  std::vector<const OpRecord*> operators;
  std::vector<Constant> constants;
};

/// One program of a file, whose plans are still bytes.
struct ProgramParts {
  Tables tables;
  Interface interface;
  std::int64_t capacity = 0;
  std::vector<std::string_view> plans;
};

ProgramParts read_program(std::string_view bytes, const Weights& weights, const Backend& backend,
                          const PlanOperators& known);
/// None of its instructions is bound, and all have their operators.
std::shared_ptr<Plan> read_plan(std::string_view bytes, const Tables& tables);
/// Reads only as much as `Plan::admits` needs.
std::shared_ptr<Plan> read_guards(std::string_view bytes, const Tables& tables);

}  // namespace tenon::detail::saved
