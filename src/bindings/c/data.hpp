#pragma once

#include <list>

#include <tenon/io/datum.hpp>

#include "bindings/c/tensors.hpp"

namespace tenon::bindings {

/// Inputs or outputs as `tenon_datum_type`s, with all that those point to.
class TypeList {
 public:
  explicit TypeList(std::vector<NamedDatumType> types);
  TypeList(const TypeList&) = delete;
  TypeList& operator=(const TypeList&) = delete;

  const std::vector<NamedDatumType>& types() const { return types_; }
  void show(const tenon_datum_type** types, std::size_t* count) const;

 private:
  std::vector<NamedDatumType> types_;
  PortList ports_;
  std::list<TypeList> parts_;
  std::vector<tenon_datum_type> shown_;
};

}  // namespace tenon::bindings
