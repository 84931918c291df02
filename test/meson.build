# Debian's has no file for pkg-config. Meson remembers a missing header for good, so the check differs
# once the tests are asked for: doctest may have been installed since.
asked_for = '// @0@'.format(get_option('tests').enabled())
doctest = (
  cxx.has_header('doctest/doctest.h', prefix: asked_for) ? declare_dependency()
  : dependency('doctest', include_type: 'system', required: get_option('tests'))
)
if not doctest.found()
  subdir_done()
endif

# Tests are slow to compile and quick to run.
unoptimised = ['optimization=0']

doctest_main = declare_dependency(
  link_with: static_library('doctest_main', 'main.cpp', 'allocations.cpp', dependencies: doctest),
  dependencies: doctest,
)

python = find_program('python3')

subdir('kernels')

random_graphs = executable(
  'random_graphs',
  'examples.cpp',
  'random/draft.cpp',
  'random/main.cpp',
  'random/motifs.cpp',
  'random/oracle.cpp',
  dependencies: tenon_internal,
  override_options: ['optimization=1'],
)
test('random graphs', random_graphs, args: ['0', '500'], timeout: 900)

if not tenon_cli.found()
  subdir_done()
endif

parts = [
  'arrays',
  'checker',
  'cli',
  'compact',
  'control',
  'core',
  'descriptor',
  'effects',
  'einsum',
  'export',
  'extremes',
  'faults',
  'formula',
  'gradient',
  'graph_file',
  'graph',
  'indexed',
  'indexing',
  'io',
  'laws',
  'layers',
  'layout',
  'mxnet',
  'onnx_flow',
  'pass',
  'placement',
  'pooling',
  'registry',
  'runtime',
  'selection',
  'shortcuts',
  'signal',
  'sky',
  'spatial',
  'stream',
  'symbol',
  'tile',
  'training',
]
unit_sources = ['examples.cpp', 'large_test.cpp', 'limits_test.cpp', 'misuse.cpp', 'subjects.cpp', 'support.cpp']
foreach part : parts
  unit_sources += part + '_test.cpp'
endforeach

unit_tests = executable(
  'unit_tests',
  unit_sources,
  dependencies: [tenon_internal, doctest_main, json],
  override_options: unoptimised,
)
foreach part : parts
  test(
    part,
    unit_tests,
    args: '--source-file=*/' + part + '_test.cpp',
    env: {'TENON_PROGRAM': tenon_program.full_path(), 'OWN_PROGRAM': own_program.full_path()},
    depends: [tenon_program, own_program],
    timeout: 600,
  )
endforeach

# A sanitizer reserves more address space than any cap.
test(
  'limits',
  find_program('prlimit'),
  args: [is_sanitised ? [] : ['--as=1000000000', '--cpu=60'], unit_tests, '--source-file=*/limits_test.cpp'],
  timeout: 600,
)
test('large tensors', unit_tests, args: '--source-file=*/large_test.cpp', suite: 'full', timeout: 900)

subdir('fuzz')

test(
  'release 0.1',
  executable('release_0_1', 'release/program_0_1.cpp', dependencies: tenon_dep, override_options: unoptimised),
  args: meson.current_source_dir() / 'release',
)

embedding_tests = executable(
  'embedding_tests',
  'embedding_test.cpp',
  'support.cpp',
  dependencies: [tenon_internal, doctest_main],
  link_args: '-Wl,--wrap=pthread_mutex_lock',
  override_options: unoptimised,
)
# A sanitizer makes system calls of its own.
test('embedding', embedding_tests, args: is_sanitised ? ['--test-case-exclude=*system call'] : [], timeout: 600)

test(
  'misuse fails to compile',
  python,
  args: [
    files('misuse_test.py', 'misuse.cpp'),
    cxx.cmd_array(),
    '-I' + meson.project_source_root() / 'include',
  ],
  timeout: 600,
  priority: 1,
)

test('layering', python, args: files('layering_test.py'))

test(
  'new-op',
  python,
  args: files('new_op_test.py'),
  env: {'TENON_PROGRAM': tenon_program.full_path()},
  depends: tenon_program,
)
# Projects built against a sanitised library would need its flags.
foreach suite : not is_sanitised ? ['Quick', 'Full'] : []
  test(
    'generated projects, ' + suite.to_lower(),
    python,
    args: [files('projects_test.py'), suite],
    env: {'TENON_BUILD': meson.project_build_root(), 'CXX': ' '.join(cxx.cmd_array())},
    depends: tenon_program,
    suite: suite == 'Full' ? 'full' : [],
    timeout: 1800,
    priority: 1,
  )
endforeach
test(
  'docs are current',
  python,
  args: [files('docs_test.py'), tenon_program],
)

foreach name, example : examples
  if name == 'train_fashion_mnist'
    # Under sanitizers it would take an hour.
    if import('fs').is_dir('/usr/share/datasets/fashion-mnist') and not is_sanitised
      test('example ' + name, example, timeout: 1800, priority: 2)
    endif
  else
    test('example ' + name, example, timeout: 120)
  endif
endforeach

if sndfile.found() and is_gcc and not is_sanitised and get_option('optimization') == '2'
  test('small programs', python, args: [files('small_test.py'), tenon_program, stream_wav])
endif

if tenon_mpi.found()
  mpi_tests = executable(
    'mpi_tests',
    'mpi_test.cpp',
    'support.cpp',
    dependencies: [tenon_mpi, tenon_internal, doctest_main],
    override_options: unoptimised,
  )
  test(
    'two processes',
    find_program('mpirun'),
    args: ['-np', '2', mpi_tests],
    env: {
      # For Open MPI in containers, which often have one core and no user but root.
      'OMPI_ALLOW_RUN_AS_ROOT': '1',
      'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1',
      'OMPI_MCA_rmaps_base_oversubscribe': '1',
    },
    timeout: 300,
  )
endif

case_flags = {
  'models': [
    ['--threads', '1'],
    ['--threads', '2'],
    ['--threads', '1', '--no-optimise'],
    ['--threads', '2', '--no-optimise'],
  ],
  'standard': [[], ['--no-optimise']],
  'suite': [[], ['--no-optimise']],
}
foreach which, choices : case_flags
  foreach flags : choices + [['--isa', 'portable']]
    test(
      ' '.join([which] + flags),
      find_program('cases_test.sh'),
      args: [tenon_program, which, flags],
      timeout: 900,
    )
  endforeach
endforeach

if has_cuda
  subdir('cuda')
endif

add_test_setup('quick', exclude_suites: ['full'], is_default: true)
add_test_setup('full')

test(
  'installation',
  find_program('install_test.sh'),
  args: [meson.project_build_root(), files('../docs/examples/quickstart.cpp'), cxx.cmd_array()],
  depends: [libtenon, tenon_program],
  suite: 'full',
  timeout: 300,
)

test(
  'packaging',
  find_program('packaging_test.sh'),
  args: [meson.project_source_root(), meson.project_build_root()],
  env: {'CXX': ' '.join(cxx.cmd_array())},
  suite: 'full',
  is_parallel: false,
  timeout: 3600,
)

qemu = find_program('qemu-x86_64', required: false)
if qemu.found() and host_machine.cpu_family() == 'x86_64'
  # Without AVX, and without AVX-512: a stray instruction of a newer set would trap.
  foreach processor : ['core2duo', 'Haswell']
    test(
      'on ' + processor,
      qemu,
      args: ['-cpu', processor, unit_tests, '--test-case=*instruction set,a run on*,softmax is*,attention is*,Winograd*'],
      suite: 'full',
      timeout: 900,
    )
  endforeach
endif
