fuzz_seeds = executable(
  'seeds',
  'seeds.cpp',
  'targets.cpp',
  dependencies: [support, tenon_cli],
  override_options: unoptimised,
)
test(
  'the seeds of the fuzzers',
  fuzz_seeds,
  args: [meson.current_source_dir() / '../scaffold/specs', meson.current_build_dir() / 'corpus'],
  timeout: 600,
)

if get_option('instrumented')
  executable(
    'fuzzer',
    'fuzzer.cpp',
    'targets.cpp',
    link_args: '-fsanitize=fuzzer',
    dependencies: [tenon_internal, tenon_cli],
  )
endif
