#pragma once

/// Support for indexed bodies, which give an output's element from its position, or add to the
/// elements that they choose:
///
///     auto element(auto index, auto x) const { return x(index[1], index[0]); }
///
///     void scatter(auto bins, auto counts) const {
///       math::for_each(bins.extent(0), [&](auto i) { counts(bins(i)) += 1; });
///     }
///
/// The body is called once, with symbolic arguments, and what it does becomes a loop program.

#include <tenon/core/boundary.hpp>
#include <tenon/op/inference.hpp>
#include <tenon/op/loops.hpp>
#include <tenon/op/signature.hpp>

namespace tenon {

class AnyValue;

namespace detail {

/// A port as an indexed body sees it. Leading axes that `...` stands for are hidden.
class TracedPort {
 public:
  /// Outputs are numbered after the inputs.
  explicit TracedPort(int port = 0) : port_(port) {}

  /// The size of an axis, which may be open.
  Traced extent(int axis) const;
  /// The same as a number, for C++ to loop over. An open size then costs a trace for each value.
  std::int64_t size(int axis) const;

 protected:
  Traced read(std::span<const Traced> position) const;
  TracedArray read_row(std::span<const Traced> position) const;
  /// A term that is a vector goes along the last axis, which the position then leaves out.
  void add(std::vector<Traced> position, const TracedArray& term, bool is_row) const;
  /// No axes means all.
  void set_boundary(Boundary boundary, std::initializer_list<int> axes);

 private:
  int port_;
  /// Empty until one has been set.
  Boundaries boundaries_;
};

/// Gives a port the rules for positions that are out of range, which `Boundary` describes. Each is
/// for the axes that it names, or else for all.
template <class Self>
class WithBoundaries : public TracedPort {  // NOLINT(*-crtp-*): its constructors are inherited.
 public:
  using TracedPort::TracedPort;

  Self zero_padded(std::integral auto... axes) const { return with(Boundary::zero, axes...); }
  Self clamped(std::integral auto... axes) const { return with(Boundary::clamp, axes...); }
  Self wrapped(std::integral auto... axes) const { return with(Boundary::wrap, axes...); }
  Self reflected(std::integral auto... axes) const { return with(Boundary::reflect, axes...); }

 private:
  Self with(Boundary boundary, auto... axes) const {
    Self port = static_cast<const Self&>(*this);
    port.set_boundary(boundary, {static_cast<int>(axes)...});
    return port;
  }
};

class TracedInput : public WithBoundaries<TracedInput> {
 public:
  using WithBoundaries::WithBoundaries;

  /// Takes one integer expression for each axis.
  template <std::convertible_to<Traced>... Position>
  Traced operator()(const Position&... position) const {
    return read(std::array<Traced, sizeof...(Position)>{position...});
  }
  /// The vector along the last axis, at a position in all the others.
  template <std::convertible_to<Traced>... Position>
  TracedArray row(const Position&... position) const {
    return read_row(std::array<Traced, sizeof...(Position)>{position...});
  }
};

/// An output of a `scatter` body. It starts as zeros, and can only be added to.
class TracedOutput : public WithBoundaries<TracedOutput> {
 public:
  using WithBoundaries::WithBoundaries;

  /// Where to add a `Traced` or a `TracedArray`.
  template <class Term>
  struct Place;

  template <std::convertible_to<Traced>... Position>
  Place<Traced> operator()(const Position&... position) const;
  template <std::convertible_to<Traced>... Position>
  Place<TracedArray> row(const Position&... position) const;
};

template <class Term>
struct TracedOutput::Place {
  TracedOutput output;
  std::vector<Traced> position;

  void operator+=(const Term& term) const {
    output.add(position, term, std::is_same_v<Term, TracedArray>);
  }
  void operator-=(const Term& term) const { *this += -term; }
  template <class T>
  void operator=(const T& /*value*/) const {  // NOLINT(misc-unconventional-assign-operator)
    static_assert(sizeof(T) == 0, "scatter() can only add to an output, with += or -=");
  }
};

template <std::convertible_to<Traced>... Position>
TracedOutput::Place<Traced> TracedOutput::operator()(const Position&... position) const {
  return {*this, {Traced(position)...}};
}
template <std::convertible_to<Traced>... Position>
TracedOutput::Place<TracedArray> TracedOutput::row(const Position&... position) const {
  return {*this, {Traced(position)...}};
}

/// Calls a descriptor's `element` or `scatter`. The latter has no index, and returns nothing.
struct IndexedBody {
  const Signature& sig;
  const void* descriptor;
  Arrays (*call)(const void* descriptor, const Traced* index);
  /// The size of `index`, or -1 for `scatter`.
  int rank;
};

/// Adds the nodes that compute the outputs.
void compose_indexed(const IndexedBody& body, const Ports& ports,
                     const std::vector<AnyValue>& inputs, std::vector<AnyValue>& outputs);

}  // namespace detail
}  // namespace tenon
