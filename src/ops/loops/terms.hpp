#pragma once

/// Converts between traced expressions and the values of a loop program. A traced input stands for
/// the value of that number.

#include <span>

#include <tenon/core/size.hpp>
#include <tenon/op/traced.hpp>

#include "loops/program.hpp"

namespace tenon::detail::loops {

Traced traced_literal(const Value& literal);
/// In its lane, unless it has a narrower type.
Traced traced(const Program& program, Id id, std::optional<DType> dtype = std::nullopt);

/// Adds a real expression, and returns its value in `lane`.
Id add_term(Program& program, const Traced& term, DType lane);

/// A literal, or one of the program's open `sizes`, to which it is added if it is new.
Id size_value(Program& program, std::vector<Size>& sizes, const Size& size);
/// The size that a fixed value stands for.
Size size_from(const Program& program, Id id, std::span<const Size> sizes);

/// The expression with `change` applied to each value that it reads.
Traced with_values(const Traced& term, const std::function<Id(Id)>& change);

}  // namespace tenon::detail::loops
