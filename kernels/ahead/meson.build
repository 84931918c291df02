# These are copied into each source that is printed.
ahead_headers = custom_target(
  input: files(
    'headers/exponential.hpp',
    'headers/movement.hpp',
    'headers/primitives.hpp',
    'headers/products.hpp',
    'headers/prologue.hpp',
    'headers/reductions.hpp',
    'headers/stream.hpp',
    'headers/vectors.hpp',
  ),
  output: 'ahead_headers.inc',
  capture: true,
  command: [find_program('python3'), files('../../tools/embed_headers.py'), 'headers', '@INPUT@'],
)

kernel_objects += static_library(
  'tenon_ahead',
  'calls.cpp',
  'code.cpp',
  'contraction.cpp',
  'convolutions.cpp',
  'loops.cpp',
  'nest.cpp',
  ahead_headers,
  override_options: as_one_unit + (get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []),
  include_directories: [public_headers, private_headers],
).extract_all_objects(recursive: false)
