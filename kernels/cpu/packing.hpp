#pragma once

#include <functional>
#include <map>
#include <memory>

#include "core/fork.hpp"
#include "cpu/inner_loops.hpp"
#include "portable/strided_offsets.hpp"
#include "portable/workers.hpp"

namespace tenon::detail::kernels::simd {

/// Where the elements of a batch of matrices lie before they are packed.
struct MatrixLayout {
  DType dtype;
  StridedOffsets matrices;
  StridedOffsets rows;
  std::int64_t columns;
  std::int64_t column_stride;

  friend bool operator==(const MatrixLayout&, const MatrixLayout&) = default;
};

/// Some rows of a panel, and where they come from. All counts are in the source's elements.
struct PanelRows {
  std::int64_t rows;
  std::int64_t row_stride;
  std::int64_t columns;
  std::int64_t column_stride;
  std::int64_t width;
};

/// Packs one whole panel, for a kernel that lays out its own.
void pack_panel(const float* from, float* to, const PanelRows& panel);

/// Packing copies the right side of a product into the order in which the micro-kernel reads it. It
/// cuts each matrix into panels a few whole vectors wide. A packed matrix is its panels one after
/// another, each row-major and padded with zeros.
///
/// A complex matrix is packed as a real one that has each row twice: as it is, for the real parts
/// of the left side, and times i, for the imaginary ones. That gives the complex product,
/// interleaved.
struct Packing {
  MatrixLayout source;
  std::int64_t vector_width;
  std::int64_t panel_vectors;
  /// Whether all rows times i follow all others, instead of each following its own.
  bool separates_parts = false;
  /// Of a packed matrix.
  std::int64_t depth = source.rows.size() * parts_of(source.dtype);
  std::int64_t columns = source.columns * parts_of(source.dtype);

  std::int64_t vectors() const { return ceil_div(columns, vector_width); }
  std::int64_t panels() const { return ceil_div(vectors(), panel_vectors); }
  /// Widths are balanced, since a narrow panel loads more for each multiplication.
  std::int64_t first_column(std::int64_t panel) const {
    return ceil_div(panel * vectors(), panels()) * vector_width;
  }
  std::int64_t matrix_size() const { return depth * vectors() * vector_width; }
  std::int64_t size() const { return checked_multiply(source.matrices.size(), matrix_size()); }
  std::int64_t bytes() const { return checked_multiply(size(), size_of(real_type(source.dtype))); }

  void pack(const std::byte* from, std::byte* packed, const Workers& workers) const;
  Tensor packed(const std::byte* from, const Workers& workers) const;
  /// The inverse of `pack`, for real elements.
  void unpack(const std::byte* packed, std::byte* to) const;
  /// From one source row to the next, in packed rows.
  std::int64_t row_step() const { return separates_parts ? 1 : parts_of(source.dtype); }
  /// Packs `count` of a panel's source rows, from row `first`, to `rows`.
  void pack_rows(const std::byte* from, std::int64_t matrix, std::int64_t panel, std::int64_t first,
                 std::int64_t count, std::byte* rows) const;

  friend bool operator==(const Packing&, const Packing&) = default;
};

/// What has been made of a constant.
enum class PackedForm : std::uint8_t { panels, winograd_points, winograd_guard };

/// One thing that has been made of a constant.
struct PackedCopy {
  /// Where its source starts in the constant, in bytes.
  std::int64_t offset;
  Packing packing;
  PackedForm form;
  /// Null if the constant's values rule that form out.
  Tensor bytes;
};

/// Whether unpacking these would give back all of a constant of so many bytes.
bool hold_all_elements(std::span<const PackedCopy> copies, std::int64_t bytes);

/// A constant that brings its packed copies along, as one in a saved plan does. It may even lack
/// its elements, which are then unpacked for a moment if a step wants yet another form.
///
/// It travels as the deleter of the constant's pointer, so whatever holds the constant holds it.
struct PackedConstant {
  /// Where the constant starts, and what keeps that address its own.
  std::shared_ptr<std::byte> start;
  std::int64_t bytes;
  bool has_elements;
  std::vector<PackedCopy> copies;

  /// Returns the constant's pointer.
  std::shared_ptr<std::byte> share() &&;
  /// Null for an ordinary constant.
  static const PackedConstant* of(const std::shared_ptr<std::byte>& constant);
  /// The deleter frees only its own members.
  void operator()(std::byte* /*start*/) const {}
};

/// The same address, or that of an unpacked copy if it is in a constant that lacks its elements.
Address with_elements(const Address& address);

/// Lets the plans of a model share one packing of each constant. It keeps nothing alive.
class PackingCache {
 public:
  /// Gets the constant's elements.
  using Make = std::function<Tensor(const std::byte*)>;

  /// Calls `make`, unless some step still holds what it made before.
  [[gnu::cold]] std::shared_ptr<std::byte> shared(const Address& constant, const Packing& packing,
                                                  PackedForm form, const Make& make);
  std::shared_ptr<std::byte> panels(const Address& constant, const Packing& packing,
                                    const Workers& workers);
  /// All that a constant of so many bytes has brought along, or that some step holds of it.
  std::vector<PackedCopy> copies_of(const std::shared_ptr<std::byte>& constant, std::int64_t bytes);

 private:
  struct Entry {
    Packing packing;
    PackedForm form;
    /// Once this expires, the address may belong to other weights.
    std::weak_ptr<std::byte> source;
    std::weak_ptr<std::byte> packed;
    /// It is -1 if `make` gave nothing, which no step could hold on to.
    std::int64_t bytes;

    bool is_of(const std::shared_ptr<std::byte>& constant) const {
      return !source.owner_before(constant) && !constant.owner_before(source) && !source.expired();
    }
  };

  Guarded<std::multimap<const std::byte*, Entry>> entries_;
  /// Expired entries are removed whenever the number has doubled, which takes linear time in all.
  std::size_t next_sweep_ = 0;
};

/// Weights in panels: packed once if they are constant, and otherwise into scratch at each run.
class PackedWeights {
 public:
  [[gnu::cold]] PackedWeights(const Address& source, const Packing& packing, PackingCache& cache,
                              const Workers& workers, Scratch& scratch);
  /// For weights that are packed already.
  PackedWeights(const Packing& packing, Address packed)
      : packing_(packing), packed_(std::move(packed)) {}

  const Packing& packing() const { return packing_; }
  /// Null unless they are constant.
  const std::shared_ptr<std::byte>& constant() const { return packed_.constant; }
  const std::byte* fetch(const Frame& frame, const Workers& workers) const;

 private:
  Packing packing_;
  /// Empty for a constant, which may then be freed.
  std::optional<Address> source_;
  Address packed_;
};

}  // namespace tenon::detail::kernels::simd
