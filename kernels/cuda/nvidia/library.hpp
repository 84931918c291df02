#pragma once

/// NVIDIA's libraries are opened on first use, so a program starts without them. This folder lists
/// every function that Tenon calls in them.

#include <exception>
#include <string>

namespace tenon::detail::kernels::cuda {

/// It stays open until the process ends.
class Library {
 public:
  /// Throws, with `title` in the message, if the loader cannot find `file`.
  Library(const char* title, const std::string& file);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  virtual ~Library() = default;

  /// Throws if the library is too old to have it.
  void* find(const char* name) const;
  /// Throws unless `status`, which the function `name` returned, is success.
  void check(const char* name, int status) const;

 private:
  virtual const char* explain(int status) const = 0;

  const char* title_;
  void* handle_;
};

/// A library that is opened later than a back end is made. If the back end is static, the library
/// ends first, and its handles must then be left alone.
class LateLibrary : public Library {
 public:
  using Library::Library;
  /// With an exception, it is one that could not be opened.
  ~LateLibrary() override { is_exiting = std::uncaught_exceptions() == 0; }

  /// Whether one of them has ended.
  static inline bool is_exiting = false;
};

template <class Signature>
class Function;

/// A function that returns a status, which a plain call checks.
template <class Status, class... Arguments>
class Function<Status(Arguments...)> {
 public:
  Function(const Library& library, const char* name)
      : library_(library),
        name_(name),
        pointer_(reinterpret_cast<Status (*)(Arguments...)>(library.find(name))) {}

  void operator()(Arguments... arguments) const { library_.check(name_, pointer_(arguments...)); }
  /// For questions, and for destructors, which cannot throw.
  Status unchecked(Arguments... arguments) const { return pointer_(arguments...); }

 private:
  const Library& library_;
  const char* name_;
  Status (*pointer_)(Arguments...);
};

}  // namespace tenon::detail::kernels::cuda

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Declares a member of a Library. NVIDIA's macros may turn `name` into a versioned one.
#define TENON_IMPORT(name) \
  Function<decltype(::name)> name { *this, TENON_QUOTED(name) }
#define TENON_QUOTED(name) #name
// NOLINTEND(bugprone-macro-parentheses)
