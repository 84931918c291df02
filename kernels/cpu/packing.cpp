#include "cpu/packing.hpp"

#include <cstring>

#include "core/recycler.hpp"
#include "portable/transpose.hpp"

namespace tenon::detail::kernels::simd {
namespace {

template <class T>
void pack_block(const T* from, T* __restrict to, const PanelRows block) {
  const auto [rows, row_stride, columns, column_stride, width] = block;
  constexpr auto bytes = std::int64_t{sizeof(T)};
  if (columns < width) std::fill_n(to, rows * width, T{});
  if (column_stride == 1 && row_stride == width && columns == width) {
    return void(std::copy_n(from, rows * width, to));
  }
  if constexpr (bytes <= 8) {
    if (row_stride == 1) {
      return transpose<bytes>(reinterpret_cast<const std::byte*>(from), column_stride * bytes,
                              reinterpret_cast<std::byte*>(to), width * bytes, rows, columns);
    }
  }
  for (std::int64_t i = 0; i < rows; ++i, from += row_stride, to += width) {
    if (column_stride == 1) {
      std::copy_n(from, columns, to);
    } else {
      for (std::int64_t j = 0; j < columns; ++j) to[j] = from[j * column_stride];
    }
  }
}

template <class T>
void pack_as(const Packing& packing, const T* matrix, std::int64_t panel, std::int64_t first,
             std::int64_t count, T* to) {
  const MatrixLayout& source = packing.source;
  const std::int64_t left = packing.first_column(panel) / parts_of(dtype_of<T>);
  const std::int64_t width = packing.first_column(panel + 1) / parts_of(dtype_of<T>) - left;
  const std::int64_t pitch = packing.row_step() * width;
  source.rows.for_each_run(first, count, [&](auto offset, auto done, auto length) {
    pack_block(matrix + offset + left * source.column_stride, to + done * pitch,
               {length, source.rows.run_stride(), std::min(width, source.columns - left),
                source.column_stride, pitch});
  });
  if constexpr (Complex<T>) {
    const std::int64_t distance = (packing.separates_parts ? source.rows.size() : 1) * width;
    for (T* row = to; row != to + count * pitch; row += pitch) {
      std::transform(row, row + width, row + distance, [](T z) { return T(-z.imag(), z.real()); });
    }
  }
}

}  // namespace

void pack_panel(const float* from, float* to, const PanelRows& panel) {
  // Few enough rows that a transpose finds them in the L1 cache each time it returns.
  constexpr std::int64_t most_rows = 64;
  PanelRows block = panel;
  for (std::int64_t top = 0; top < panel.rows; top += most_rows) {
    block.rows = std::min(most_rows, panel.rows - top);
    pack_block(from + top * panel.row_stride, to + top * panel.width, block);
  }
}

void Packing::pack_rows(const std::byte* from, std::int64_t matrix, std::int64_t panel,
                        std::int64_t first, std::int64_t count, std::byte* rows) const {
  visit(source.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (std::is_floating_point_v<T> || Complex<T>) {
      pack_as(*this, reinterpret_cast<const T*>(from) + source.matrices.offset(matrix), panel,
              first, count, reinterpret_cast<T*>(rows));
    }
  });
}

void Packing::pack(const std::byte* from, std::byte* packed, const Workers& workers) const {
  // Few enough rows that a transpose finds them in the L1 cache each time it returns.
  constexpr std::int64_t block = 64;
  const std::int64_t rows = source.rows.size();
  const std::int64_t blocks = ceil_div(rows, block);
  const std::int64_t count = panels();
  const int bytes = size_of(real_type(source.dtype));
  const std::int64_t cost = matrix_size() / count / blocks;
  workers.parallel_ranges(
      source.matrices.size() * count * blocks, cost, [&](auto first, auto last, int) {
        for (std::int64_t i = first; i < last; ++i) {
          const std::int64_t matrix = i / blocks / count;
          const std::int64_t panel = i / blocks % count;
          const std::int64_t top = i % blocks * block;
          const std::int64_t left = first_column(panel);
          const std::int64_t at = matrix * matrix_size() + left * depth +
                                  top * row_step() * (first_column(panel + 1) - left);
          pack_rows(from, matrix, panel, top, std::min(block, rows - top), packed + at * bytes);
        }
      });
}

Tensor Packing::packed(const std::byte* from, const Workers& workers) const {
  Tensor result = Tensor::uninitialised(real_type(source.dtype), {size()});
  pack(from, result.data(), workers);
  return result;
}

[[gnu::cold]] void Packing::unpack(const std::byte* packed, std::byte* to) const {
  const std::int64_t element = size_of(source.dtype);
  for (std::int64_t i = 0; i < source.matrices.size() * panels(); ++i) {
    const std::int64_t left = first_column(i % panels());
    const std::int64_t width = first_column(i % panels() + 1) - left;
    for (std::int64_t row = 0; row < depth; ++row, packed += width * element) {
      const std::int64_t first = source.matrices.offset(i / panels()) + source.rows.offset(row);
      for (std::int64_t j = left; j < std::min(left + width, columns); ++j) {
        std::memcpy(to + (first + j * source.column_stride) * element,
                    packed + (j - left) * element, element);
      }
    }
  }
}

[[gnu::cold]] bool hold_all_elements(std::span<const PackedCopy> copies, std::int64_t bytes) {
  // Copies from one offset are the same part in several orders. The phases of a transposed
  // convolution each have an offset of their own.
  const auto is_panels = [](const PackedCopy& copy) {
    return copy.form == PackedForm::panels && !is_complex(copy.packing.source.dtype);
  };
  for (auto copy = copies.begin(); copy != copies.end(); ++copy) {
    const auto is_same_part = [&](const PackedCopy& other) {
      return is_panels(other) && other.offset == copy->offset;
    };
    if (!is_panels(*copy) || std::any_of(copies.begin(), copy, is_same_part)) continue;
    const MatrixLayout& part = copy->packing.source;
    bytes -= part.matrices.size() * part.rows.size() * part.columns * size_of(part.dtype);
  }
  return bytes == 0;
}

[[gnu::cold]] std::shared_ptr<std::byte> PackedConstant::share() && {
  std::byte* first = start.get();
  return {first, std::move(*this)};
}

const PackedConstant* PackedConstant::of(const std::shared_ptr<std::byte>& constant) {
  return std::get_deleter<PackedConstant>(constant);
}

[[gnu::cold]] Address with_elements(const Address& address) {
  const PackedConstant* constant = PackedConstant::of(address.constant);
  if (constant == nullptr || constant->has_elements) return address;
  const Recycling off(nullptr);
  const Tensor elements = Tensor::uninitialised(DType::u8, {constant->bytes});
  for (const auto& [offset, packing, form, bytes] : constant->copies) {
    if (form == PackedForm::panels) packing.unpack(bytes.data(), elements.data() + offset);
  }
  return {0, address.constant.get() - constant->start.get() + address.offset, elements.storage()};
}

std::shared_ptr<std::byte> PackingCache::shared(const Address& constant, const Packing& packing,
                                                PackedForm form, const Make& make) {
  const std::byte* source = constant.constant.get() + constant.offset;
  if (const PackedConstant* own = PackedConstant::of(constant.constant)) {
    for (const PackedCopy& copy : own->copies) {
      if (own->start.get() + copy.offset == source && copy.packing == packing && copy.form == form)
        return copy.bytes.storage();
    }
  }
  const auto entries = entries_.lock();
  for (auto [item, end] = entries->equal_range(source); item != end; ++item) {
    const Entry& entry = item->second;
    if (entry.packing != packing || entry.form != form || !entry.is_of(constant.constant)) continue;
    if (auto packed = entry.packed.lock(); packed || entry.bytes < 0) return packed;
  }
  if (entries->size() >= next_sweep_) {
    std::erase_if(*entries, [](const auto& item) {
      return item.second.source.expired() ||
             (item.second.packed.expired() && item.second.bytes >= 0);
    });
    next_sweep_ = 2 * entries->size();
  }
  const Recycling off(nullptr);
  const Address elements = with_elements(constant);
  const Tensor packed = make(elements.constant.get() + elements.offset);
  entries->emplace(source, Entry{packing, form, constant.constant, packed.storage(),
                                 packed ? packed.byte_size() : -1});
  return packed.storage();
}

[[gnu::cold]] std::vector<PackedCopy> PackingCache::copies_of(
    const std::shared_ptr<std::byte>& constant, std::int64_t bytes) {
  const PackedConstant* own = PackedConstant::of(constant);
  std::vector<PackedCopy> copies = own != nullptr ? own->copies : std::vector<PackedCopy>();
  const auto entries = entries_.lock();
  for (auto item = entries->lower_bound(constant.get());
       item != entries->end() && item->first - constant.get() < bytes; ++item) {
    const Entry& entry = item->second;
    const std::shared_ptr<std::byte> packed = entry.packed.lock();
    if (!entry.is_of(constant) || (!packed && entry.bytes >= 0)) continue;
    copies.push_back(
        {item->first - constant.get(), entry.packing, entry.form,
         packed ? Tensor::borrow(DType::u8, {entry.bytes}, packed.get(), packed) : Tensor()});
  }
  return copies;
}

std::shared_ptr<std::byte> PackingCache::panels(const Address& constant, const Packing& packing,
                                                const Workers& workers) {
  return shared(constant, packing, PackedForm::panels,
                [&](const std::byte* source) { return packing.packed(source, workers); });
}

PackedWeights::PackedWeights(const Address& source, const Packing& packing, PackingCache& cache,
                             const Workers& workers, Scratch& scratch)
    : packing_(packing) {
  if (source.constant) {
    packed_.constant = cache.panels(source, packing, workers);
  } else {
    source_ = source;
    packed_ = scratch.allocate(packing.bytes());
  }
}

const std::byte* PackedWeights::fetch(const Frame& frame, const Workers& workers) const {
  std::byte* packed = frame.at(packed_);
  if (source_) packing_.pack(frame.at(*source_), packed, workers);
  return packed;
}

}  // namespace tenon::detail::kernels::simd
