#pragma once

#include <map>

#include "oracle/oracle.hpp"
#include "resized.hpp"
#include "ways.hpp"

namespace tenon::test {

/// Runs random graphs in several ways, and prints each that the oracle rejects, made as small as
/// it can be.
class Hunt {
 public:
  Hunt(std::vector<Way> ways, HalfRounding rounding);

  void try_seed(std::uint64_t seed);
  /// Prints the totals. Returns whether no graph was wrong, and the oracle was strict enough for
  /// that to mean something.
  bool report() const;

 private:
  std::vector<Way> ways_;
  HalfRounding rounding_;
  /// In how many graphs each rule fired.
  std::map<std::string, std::int64_t> fired_;
  std::int64_t graphs_ = 0;
  std::int64_t nodes_ = 0;
  std::int64_t invalid_ = 0;
  std::int64_t faults_ = 0;
  /// Summed over the graphs.
  Strictness strictness_;
  Resizings resizings_;
  Backend backend_ = cpu({.threads = 1});
};

/// Nothing if the case has no outputs or cannot run. Throws if only the oracle cannot run it.
std::optional<Oracle> oracle_for(const Case& subject,
                                 HalfRounding rounding = HalfRounding::where_stored);

}  // namespace tenon::test
