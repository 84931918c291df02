printed_tests = executable(
  'printed_tests',
  'large_test.cpp',
  'printing_test.cpp',
  cpp_args: [
    '-DTENON_DRIVER="@0@"'.format(meson.current_source_dir() / 'driver.hpp'),
    '-DTENON_COMPILER="@0@"'.format(cxx.cmd_array()[-1]),
  ],
  dependencies: [support, doctest_main],
  override_options: unoptimised,
)

small_cases = '--source-file=*/printing_test.cpp'
large_cases = '--source-file=*/large_test.cpp'
test('printed C++', printed_tests, args: small_cases, timeout: 600, priority: 1)
test('printed C++, operators', printed_tests, args: [large_cases, never_skip], suite: 'full', timeout: 1800)
test('printed C++, real models', printed_tests, args: [large_cases, may_skip], suite: 'full', timeout: 1800)

# Each has a compiler, its flags, and perhaps an emulator.
other_builds = {'with sanitizers': ['g++', '-O1 -fsanitize=address,undefined -fno-sanitize-recover=all']}
if host_machine.cpu_family() == 'x86_64'
  other_builds += {
    'by clang': ['clang++', '-O2 -march=native'],
    'for AVX2': ['g++', '-O2 -march=x86-64-v3', 'qemu-x86_64'],
    'for Arm': ['aarch64-linux-gnu-g++', '-O2 -static', 'qemu-aarch64'],
  }
endif
foreach name, build : other_builds
  emulator = build.get(2, 'env')
  if find_program(build[0], required: false).found() and find_program(emulator, required: false).found()
    test(
      'printed C++, ' + name,
      printed_tests,
      args: small_cases,
      env: {
        'TENON_PRINTED_COMPILER': build[0] + ' ' + build[1],
        'TENON_PRINTED_EMULATOR': emulator,
        # The driver frees nothing.
        'ASAN_OPTIONS': 'detect_leaks=0',
      },
      suite: 'full',
      timeout: 1800,
    )
  endif
endforeach

test(
  'printed C++, as the docs build it',
  python,
  args: [files('documented_test.py'), tenon_program],
  timeout: 300,
)
