#pragma once

#include <atomic>
#include <memory>
#include <type_traits>

namespace tenon::detail {

/// The last member of a descriptor whose kernel wants its attributes in another form, such as a
/// hash table. That form is made at its first use, and serves all the node's plans and sizes.
///
/// A descriptor is copied in order to change an attribute, so a copy starts empty. No lock is
/// taken, which keeps it safe across a fork: if threads race, the first result stays.
template <class T>
class Memo {
 public:
  Memo() = default;
  Memo(const Memo& /*other*/) {}
  /// It is no attribute, so a descriptor's initialiser cannot give it.
  template <class Other>
    requires(!std::is_same_v<std::remove_cvref_t<Other>, Memo>)
  Memo(Other&&) = delete;
  Memo& operator=(const Memo& other) {
    if (this != &other) delete held_.exchange(nullptr);
    return *this;
  }
  ~Memo() { delete held_.load(); }

  /// If it is empty, it keeps `T(arguments...)`.
  template <class... Arguments>
  const T& get(const Arguments&... arguments) const {
    Held* found = held_.load();
    if (found != nullptr) return **found;
    auto made = std::make_unique<Held>(std::make_shared<T>(arguments...));
    return held_.compare_exchange_strong(found, made.get()) ? **made.release() : **found;
  }

 private:
  /// This can be destroyed where `T` is incomplete.
  using Held = std::shared_ptr<const T>;

  mutable std::atomic<Held*> held_ = nullptr;
};

}  // namespace tenon::detail
