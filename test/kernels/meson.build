# These run on whichever back ends they are linked with.
engine_tests = static_library(
  'engine_tests',
  'adjoint_test.cpp',
  'attention_test.cpp',
  'copy_test.cpp',
  'harness.cpp',
  'long_sums_test.cpp',
  'map_test.cpp',
  'primitive_test.cpp',
  'product_test.cpp',
  'reduce_test.cpp',
  'scan_test.cpp',
  'winograd_test.cpp',
  dependencies: [tenon_internal, doctest],
  include_directories: test_headers,
  override_options: ['optimization=1'] + as_one_unit,
)
kernel_tests = executable(
  'kernel_tests',
  'back_ends.cpp',
  'workers_test.cpp',
  link_whole: engine_tests,
  dependencies: [tenon_internal, doctest_main],
  override_options: unoptimised,
)
test('kernels', kernel_tests, timeout: 300)

nm = find_program('nm', required: false)
# A sanitizer keeps the standard library's functions from being inlined.
if nm.found() and not is_sanitised
  test('instruction sets share no symbol', find_program('isa_symbols.sh'), args: [nm.full_path(), kernel_libraries])
endif

objdump = find_program('objdump', required: false)
# It knows only how g++ lays out a loop.
if objdump.found() and is_gcc and 'avx2' in instruction_sets and not is_sanitised
  test('sums stay in registers', python, args: [files('spills_test.py'), objdump.full_path(), kernel_libraries])
endif
