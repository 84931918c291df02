# The same programs run on the double here, and on a GPU through `./run pack`.
subdir('double')

cuda_tests = executable(
  'cuda_tests',
  'attention_test.cpp',
  'back_ends.cpp',
  'compiler_test.cpp',
  'decoding_test.cpp',
  'halves_test.cpp',
  'laws_test.cpp',
  'limits_test.cpp',
  'loops_test.cpp',
  'models_test.cpp',
  'numerics_test.cpp',
  'operators_test.cpp',
  'placement_test.cpp',
  'runtime_test.cpp',
  'selection_test.cpp',
  'training_test.cpp',
  link_whole: engine_tests,
  cpp_args: cuda_args,
  dependencies: [support, doctest_main],
  override_options: unoptimised,
)

double_env = {'LD_LIBRARY_PATH': double_folder}
# With an empty cache of kernels, the longest test compiles a few thousand.
on_double = {'env': double_env, 'depends': doubles, 'timeout': 1800}
test('cuda engines', cuda_tests, args: '--source-file-exclude=*/kernels/cuda/*', kwargs: on_double)
foreach part : ['attention', 'compiler', 'decoding', 'halves', 'laws', 'limits', 'loops', 'models', 'numerics', 'operators', 'placement', 'runtime', 'selection', 'training']
  test('cuda ' + part, cuda_tests, args: ['--source-file=*/cuda/' + part + '_test.cpp', never_skip], kwargs: on_double)
endforeach
test(
  'cuda attention without tensor cores',
  cuda_tests,
  args: ['--test-case=*attention in half types*', never_skip],
  kwargs: on_double + {'env': {'LD_LIBRARY_PATH': double_folder, 'TENON_DOUBLE_CAPABILITY': '75'}},
)
test('cuda, on a real GPU only', cuda_tests, args: may_skip, kwargs: on_double)
foreach words : [['models'], ['standard'], ['faults'], ['faults', '--no-optimise']]
  test(
    ' '.join(words) + ' --device cuda',
    find_program('../../agreement/cases_test.sh'),
    args: [tenon_program, words, '--device', 'cuda'],
    kwargs: on_double,
  )
endforeach
test('random graphs on cuda', random_graphs, args: ['0', '200', 'cuda'], kwargs: on_double)
test('cuda without its libraries', find_program('missing_test.sh'), args: tenon_program, kwargs: on_double)
test('cuda without cuFFT and cuSOLVER', find_program('late_libraries_test.sh'), args: cuda_tests, kwargs: on_double)

test(
  'cuda kernels neither spill nor are empty',
  find_program('python3'),
  args: [files('compiler_report_test.py'), kernel_source, nvcc.full_path(), nvcc_args],
  timeout: 600,
)

if has_nccl_double
  cuda_mpi_tests = executable(
    'cuda_mpi_tests',
    'data_parallel_test.cpp',
    dependencies: [tenon_mpi, support, doctest_main],
    override_options: unoptimised,
  )
  test('cuda on two processes', mpirun, args: ['-np', '2', cuda_mpi_tests], kwargs: on_double + {'env': double_env + in_container})
endif
