#pragma once

#include <set>

#include <tenon/op/indexed.hpp>

#include "ops/loops/terms.hpp"

namespace tenon::detail::loops {

/// Records what an indexed body does. While it exists, it is the one that this thread's
/// `math::sum`, `math::scan` and the like add to.
class Trace {
 public:
  /// A port of the operator.
  struct Port {
    /// Of its real part. That of the imaginary one is next.
    int array;
    bool is_complex;
    Shape shape;
    /// Whether the body's positions come after the `leading` axes.
    bool has_leading;
  };

  Program program;
  /// The program's open sizes.
  std::vector<Size> sizes;
  /// The inputs, and then the outputs.
  std::vector<Port> ports;
  /// The axes that `...` stands for.
  Ids leading;
  /// The loops around what a `scatter` body does now, after the leading axes.
  Ids open_loops;
  /// They write the outputs, and so come after all scans.
  std::vector<Statement> results;
  /// The lane of a real that nothing gives a type.
  DType default_real = DType::f64;

  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();
  static Trace& current();

  /// Throws unless two counts are equal.
  void require_equal(Id a, Id b, std::string_view what) const;

  DType lane_of(const Traced& real) const;
  Id value_of(const Traced& real) { return add_term(program, real, lane_of(real)); }
  Id position_of(const Traced& position);
  /// The reads of both parts, or of the one.
  Ids places(const Port& port, std::span<const Traced> position, const Boundaries& boundaries);
  Traced read(const Ids& places);
  /// Adds the statements that write a value to `places`.
  void write(std::vector<Statement>& to, const Ids& places, const Traced& value, bool adds,
             const Ids& axes);

  /// The element of `array` at these axes, which must be as long as its own. A scalar broadcasts.
  Traced aligned(const TracedArray& array, const std::vector<Traced>& axes);

  /// The element at these positions, which must be within range.
  Traced element_of(const TracedArray& array, std::span<const Id> position);
  /// A position in an axis of an array, checked as one in a port is.
  Id checked(Id position, Id count);

  /// The states of the scans whose steps are being traced.
  std::set<int> unfinished_states;
  bool scatters = false;
  /// How many lambdas that must only give a value are being traced.
  int expression_depth = 0;

 private:
  Trace* outer_;
};

}  // namespace tenon::detail::loops
