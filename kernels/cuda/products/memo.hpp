#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <typeindex>
#include <vector>

namespace tenon::detail::kernels::cuda {

/// Remembers what is slow to make, such as a library's plan for one shape, so that other layers and
/// later bindings find it. Threads may use it at once.
class Memo {
 public:
  using Key = std::vector<std::int64_t>;

  /// Calls `make`, whose result may be null, unless it has for this key. What is made from an
  /// `owner` is forgotten with that, since its address may then be reused.
  template <class T>
  std::shared_ptr<const T> find(Key key, const std::function<std::shared_ptr<const T>()>& make,
                                const std::shared_ptr<void>& owner = {}) {
    key.push_back(reinterpret_cast<std::intptr_t>(owner.get()));
    const std::pair<std::type_index, Key> name{typeid(T), std::move(key)};
    {
      const std::scoped_lock lock(mutex_);
      const auto known = entries_.find(name);
      if (known != entries_.end() && !known->second.is_stale())
        return std::static_pointer_cast<const T>(known->second.value);
    }
    std::shared_ptr<const T> made = make();
    const std::scoped_lock lock(mutex_);
    if (owner) std::erase_if(entries_, [](const auto& each) { return each.second.is_stale(); });
    if (entries_.size() >= most_entries) entries_.clear();
    entries_[name] = {made, owner != nullptr, owner};
    return made;
  }

 private:
  /// A model with open sizes may meet any number of shapes.
  static constexpr std::size_t most_entries = 4096;

  struct Entry {
    std::shared_ptr<const void> value;
    bool has_owner = false;
    std::weak_ptr<void> owner;

    bool is_stale() const { return has_owner && owner.expired(); }
  };

  std::mutex mutex_;
  std::map<std::pair<std::type_index, Key>, Entry> entries_;
};

}  // namespace tenon::detail::kernels::cuda
