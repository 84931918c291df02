#include <dlfcn.h>

#include <tenon/ops/media/images.hpp>

namespace tenon {

template detail::Records detail::records(decltype(ops::images)&);

namespace {

/// The functions of Leptonica that we use, which are the same in its releases 1.73 to 1.85.
struct Leptonica {
  struct Pix;

  int (*set_severity)(int);
  int (*read_header)(const void*, std::size_t, int* format, int* width, int* height, int* bits,
                     int* samples, int* has_palette);
  Pix* (*read)(const void*, std::size_t);
  Pix* (*to_32_bits)(Pix*);
  int (*dimensions)(const Pix*, int* width, int* height, int* bits);
  std::uint32_t* (*pixels)(Pix*);
  void (*destroy)(Pix**);
};

std::optional<Leptonica> open_leptonica() {
  void* handle = nullptr;
  for (const char* name : {"libleptonica.so.6", "liblept.so.5"}) {
    if (handle == nullptr) handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  }
  if (handle == nullptr) return std::nullopt;
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    return function != nullptr;
  };
  Leptonica library{};
  if (!find(library.set_severity, "setMsgSeverity") ||
      !find(library.read_header, "pixReadHeaderMem") || !find(library.read, "pixReadMem") ||
      !find(library.to_32_bits, "pixConvertTo32") ||
      !find(library.dimensions, "pixGetDimensions") || !find(library.pixels, "pixGetData") ||
      !find(library.destroy, "pixDestroy")) {
    return std::nullopt;
  }
  // Otherwise it prints its complaints about a file.
  constexpr int no_messages = 6;
  library.set_severity(no_messages);
  return library;
}

const std::optional<Leptonica>& leptonica_if_installed() {
  static const std::optional<Leptonica> library = open_leptonica();
  return library;
}

const Leptonica& leptonica() {
  const std::optional<Leptonica>& library = leptonica_if_installed();
  if (!library) throw Unsupported("decoding images needs the Leptonica library");
  return *library;
}

/// From the header alone, so that the limits on memory can refuse an image before it is decoded.
Ints size_of_image(const detail::RawTensor& file) {
  // Leptonica reads this many bytes to tell the format, and a dump of its own memory is one.
  constexpr std::int64_t shortest_file = 12;
  constexpr int memory_dump = 19;
  const std::int64_t bytes = (*file.shape)[0];
  int format = 0;
  int width = 0;
  int height = 0;
  const bool is_image = bytes >= shortest_file &&
                        leptonica().read_header(file.data, bytes, &format, &width, &height, nullptr,
                                                nullptr, nullptr) == 0 &&
                        format != memory_dump && width > 0 && height > 0;
  return is_image ? Ints{height, width} : Ints{0, 0};
}

/// Each pixel is a word with red in its highest byte, and then green and blue.
void store_pixels(std::span<const std::uint32_t> pixels, ops::DecodeImage::Colours colours,
                  std::uint8_t* out) {
  using enum ops::DecodeImage::Colours;
  for (const std::uint32_t pixel : pixels) {
    const std::uint32_t red = pixel >> 24U;
    const std::uint32_t green = (pixel >> 16U) & 255U;
    const std::uint32_t blue = (pixel >> 8U) & 255U;
    if (colours == grey) {
      // The luma of ITU-R BT.601, in 16 bits of fraction.
      *out++ = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16U;
    } else {
      *out++ = colours == rgb ? red : blue;
      *out++ = green;
      *out++ = colours == rgb ? blue : red;
    }
  }
}

}  // namespace

bool can_decode_images() { return leptonica_if_installed().has_value(); }

void ops::ImageSize::compute_raw(const void* /*self*/, std::span<const detail::RawTensor> inputs,
                                 std::span<const detail::RawTensor> outputs) {
  std::ranges::copy(size_of_image(inputs[0]), static_cast<std::int64_t*>(outputs[0].data));
}

void ops::DecodeImage::infer(Inference& types) const {
  require(size.size() == 2, "size must be a height and a width, not ", size);
  types.refine_output(0, {size[0], size[1], colours == Colours::grey ? 1 : 3});
}

void ops::DecodeImage::compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                                   std::span<const detail::RawTensor> outputs) {
  const auto& op = *static_cast<const DecodeImage*>(self);
  const Ints size = size_of_image(inputs[0]);
  require(size == op.size, "the image has size ", size, ", not ", op.size);
  if (size[0] == 0) return;

  const auto destroy = [](Leptonica::Pix* pix) { leptonica().destroy(&pix); };
  using Picture = std::unique_ptr<Leptonica::Pix, decltype(destroy)>;
  const Picture stored(leptonica().read(inputs[0].data, (*inputs[0].shape)[0]));
  const Picture words(stored ? leptonica().to_32_bits(stored.get()) : nullptr);
  int width = 0;
  int height = 0;
  if (words) leptonica().dimensions(words.get(), &width, &height, nullptr);
  require(size == Ints{height, width}, "the image is damaged after its header");
  store_pixels({leptonica().pixels(words.get()), static_cast<std::size_t>(size[0] * size[1])},
               op.colours, static_cast<std::uint8_t*>(outputs[0].data));
}

}  // namespace tenon
