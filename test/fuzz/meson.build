fuzz_targets = static_library(
  'fuzz_targets',
  'targets.cpp',
  dependencies: [tenon_internal, tenon_cli],
  override_options: unoptimised,
)
fuzz_seeds = executable(
  'seeds',
  'seeds.cpp',
  link_with: fuzz_targets,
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
    link_args: '-fsanitize=fuzzer',
    link_with: fuzz_targets,
    dependencies: [tenon_internal, tenon_cli],
  )
endif
