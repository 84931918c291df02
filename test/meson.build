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
unoptimised = ['optimization=0'] + as_one_unit

test_headers = include_directories('.')
doctest_main = declare_dependency(
  link_with: static_library(
    'doctest_main',
    'support/allocations.cpp',
    'support/main.cpp',
    dependencies: doctest,
  ),
  dependencies: doctest,
)
support = declare_dependency(
  # The examples are a library of their own, for the programs that do not link doctest.
  link_with: [
    static_library(
      'examples',
      'support/examples.cpp',
      'support/subjects.cpp',
      dependencies: tenon_internal,
      override_options: unoptimised,
    ),
    static_library(
      'support',
      'support/support.cpp',
      dependencies: [tenon_internal, doctest],
      override_options: unoptimised,
    ),
  ],
  include_directories: test_headers,
  dependencies: [tenon_internal, doctest],
)

python = find_program('python3')

# Meson has one verdict for each test, so the cases that may be skipped (see support/skip.hpp) are a
# test of their own.
may_skip = '--test-suite=may skip'
never_skip = '--test-suite-exclude=may skip'

subdir('kernels')

# The oracle takes much of the time of a long run, so it is optimised.
oracle = static_library(
  'oracle',
  'random/oracle/bounds.cpp',
  'random/oracle/calls.cpp',
  'random/oracle/contraction.cpp',
  'random/oracle/definitions.cpp',
  'random/oracle/evaluator.cpp',
  'random/oracle/interval.cpp',
  'random/oracle/oracle.cpp',
  'random/oracle/ordering.cpp',
  'random/oracle/primitives.cpp',
  'random/oracle/sum.cpp',
  'random/oracle/windows.cpp',
  dependencies: tenon_internal,
  override_options: as_one_unit,
)

random_graphs = executable(
  'random_graphs',
  'random/attention_motifs.cpp',
  'random/data.cpp',
  'random/delicate_motifs.cpp',
  'random/draft.cpp',
  'random/hunt.cpp',
  'random/main.cpp',
  'random/motifs.cpp',
  'random/resized.cpp',
  'random/ways.cpp',
  link_with: oracle,
  dependencies: support,
  # The linker may give the library this program's copies of inline functions, which must be fast.
  override_options: ['optimization=1'] + as_one_unit,
)
test('random graphs', random_graphs, args: ['0', '500'], timeout: 900)

if not tenon_cli.found()
  subdir_done()
endif

# Each file is one test.
unit_tests = {
  'cli': ['cli', 'data', 'page', 'quantise', 'sizes'],
  'core': ['compact', 'core', 'dlpack', 'size'],
  'graph': ['effects', 'graph', 'layout', 'ranks', 'symbol'],
  'io': ['arrays', 'graph_file', 'limits', 'loading', 'mxnet', 'safetensors', 'saving'],
  'io/onnx': ['attention', 'batch_norm', 'classical', 'corners', 'export', 'flow', 'fused', 'import', 'layers', 'old_and_training', 'recurrent', 'values'],
  'kit': ['checker'],
  'op': ['descriptor', 'formula', 'kernel', 'registry', 'shadowing'],
  'op/loops': ['bodies', 'checkpoints', 'fusion', 'indexed', 'random'],
  'ops': [
    'accuracy',
    'attend',
    'control',
    'einsum',
    'extremes',
    'fourier',
    'functions',
    'indexing',
    'laws',
    'linalg',
    'pooling',
    'repeat',
    'selection',
    'sequences',
    'signal',
    'spatial',
    'special',
    'trees',
  ],
  'pass': ['halves', 'pass', 'placement', 'quantise', 'tile'],
  'random/oracle': ['oracle'],
  # A sanitizer's own locks do not survive a fork among threads.
  'runtime': ['branches', 'faults', 'generator', 'integers', 'large', 'narrow', 'open_sizes', 'preparing', 'recycler', 'runtime', 'saved_plan', 'shortcuts', 'stream', 'whole'] + (is_sanitised ? [] : ['fork']),
  'train': ['gradient', 'lbfgs', 'loop_gradient', 'open_sizes', 'sky', 'training', 'transforms'],
}
# Each folder is one program, but for these. They join another, so that headers are parsed fewer times.
joins = {'cli': 'io', 'core': 'graph', 'io/onnx': 'op', 'kit': 'op', 'op/loops': 'op', 'random/oracle': 'op', 'train': 'pass'}
# These run in settings of their own, below.
run_apart = ['large', 'limits']
# These have cases that need TENON_TEST_DATA, or a library that may be missing.
with_real_models = ['fused', 'mxnet', 'stream', 'training']

# Some tests save thousands of files, and syncing those to a disk would take most of their time.
has_room_in_memory = run_command(
  python,
  '-c',
  'import shutil; assert shutil.disk_usage("/dev/shm").free > 2 << 30',
  check: false,
).returncode() == 0
files_in_memory = has_room_in_memory ? {'TMPDIR': '/dev/shm'} : {}

program_sources = {'op': ['op/misuse.cpp']}
foreach folder, parts : unit_tests
  name = joins.get(folder, folder)
  sources = program_sources.get(name, [])
  foreach part : parts
    sources += folder / part + '_test.cpp'
  endforeach
  program_sources += {name: sources}
endforeach

programs = {}
foreach name, sources : program_sources
  programs += {
    name: executable(
      name + '_tests',
      sources,
      link_with: oracle,
      dependencies: [support, doctest_main, json],
      override_options: unoptimised,
    ),
  }
endforeach

foreach folder, parts : unit_tests
  foreach part : parts
    if part in run_apart
      continue
    endif
    filters = part in with_real_models ? {'': never_skip, ', real models': may_skip} : {'': []}
    foreach suffix, filter : filters
      test(
        folder / part + suffix,
        programs[joins.get(folder, folder)],
        args: ['--source-file=*/@0@/@1@_test.cpp'.format(folder, part), filter],
        env: {'TENON_PROGRAM': tenon_program.full_path(), 'OWN_PROGRAM': own_program.full_path()}
        + (part in ['laws', 'saved_plan'] ? files_in_memory : {}),
        depends: [tenon_program, own_program],
        timeout: 1200,
      )
    endforeach
  endforeach
endforeach

test('a filter that matches nothing fails', programs['graph'], args: '--test-case=no such case', should_fail: true)

foreach name : ['model_gradients', 'voice_activity']
  executable(name, 'agreement' / name + '.cpp', dependencies: tenon_dep, override_options: unoptimised)
endforeach

# A sanitizer reserves more address space than any cap.
test(
  'limits',
  find_program('prlimit'),
  args: [is_sanitised ? [] : ['--as=1000000000', '--cpu=60'], programs['io'], '--source-file=*/limits_test.cpp'],
  timeout: 600,
)
test('large tensors', programs['runtime'], args: '--source-file=*/large_test.cpp', suite: 'full', timeout: 900)

subdir('fuzz')
subdir('io/cpp')

test(
  'release 0.1',
  executable('release_0_1', 'release/program_0_1.cpp', dependencies: tenon_dep, override_options: unoptimised),
  args: meson.current_source_dir() / 'release',
)

embedding_tests = executable(
  'embedding_tests',
  'runtime/embedding_test.cpp',
  dependencies: [support, doctest_main],
  link_args: '-Wl,--wrap=pthread_mutex_lock',
  override_options: unoptimised,
)
test('embedding', embedding_tests, args: never_skip, timeout: 600)
# A sanitizer makes system calls of its own.
if not is_sanitised
  test('embedding, in real time', embedding_tests, args: may_skip, timeout: 600)
endif

test(
  'misuse fails to compile',
  python,
  args: [
    files('op/misuse_test.py', 'op/misuse.cpp'),
    cxx.cmd_array(),
    '-I' + meson.project_source_root() / 'include',
  ],
  timeout: 600,
  priority: 1,
)

test('layering', python, args: files('project/layering_test.py'))

test(
  'new-op',
  python,
  args: files('scaffold/new_op_test.py'),
  env: {'TENON_PROGRAM': tenon_program.full_path()},
  depends: tenon_program,
)
against_installed = {'TENON_BUILD': meson.project_build_root(), 'PYTHONPATH': meson.current_source_dir() / 'support'}
# Projects built against a sanitised library would need its flags.
foreach suite : not is_sanitised ? ['Quick', 'Full', 'Tfopgen'] : []
  test(
    'generated projects, ' + suite.to_lower(),
    python,
    args: [files('scaffold/projects_test.py'), suite],
    env: against_installed + {'CXX': ' '.join(cxx.cmd_array())},
    depends: tenon_program,
    suite: suite == 'Quick' ? [] : 'full',
    timeout: 1800,
    priority: 1,
  )
endforeach
tutorials_test = files('project/tutorials_test.py')
# Their commands name g++.
foreach name : is_gcc and not is_sanitised ? ['Operator', 'Application'] : []
  test(
    'tutorial, ' + name.to_lower(),
    python,
    args: [tutorials_test, name],
    env: against_installed,
    depends: tenon_program,
    timeout: 600,
  )
endforeach
test(
  'docs are current',
  python,
  args: [files('project/docs_test.py'), tenon_program],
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
  test('small programs', python, args: [files('packaging/small_test.py'), tenon_program, stream_wav, run_plan])
endif

if tenon_mpi.found()
  mpi_tests = executable(
    'mpi_tests',
    'train/mpi_rules_test.cpp',
    'train/mpi_test.cpp',
    cpp_args: without_mpi_cxx,
    dependencies: [tenon_mpi, mpi, support, doctest_main],
    override_options: unoptimised,
  )
  mpirun = find_program('mpirun')
  # For Open MPI in containers, which often have one core and no user but root.
  in_container = {
    'OMPI_ALLOW_RUN_AS_ROOT': '1',
    'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1',
    'OMPI_MCA_rmaps_base_oversubscribe': '1',
  }
  on_mpi = {'env': in_container, 'timeout': 300}
  test('two processes', mpirun, args: ['-np', '2', mpi_tests, '--source-file=*/mpi_test.cpp'], kwargs: on_mpi)
  test('the rules of MPI', mpirun, args: ['-np', '1', mpi_tests, '--source-file=*/mpi_rules_test.cpp'], kwargs: on_mpi)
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
      find_program('agreement/cases_test.sh'),
      args: [tenon_program, which, flags],
      timeout: 900,
    )
  endforeach
endforeach

vector_sets = host_machine.cpu_family() == 'aarch64' ? ['neon'] : instruction_sets.keys()
foreach isa : ['portable'] + vector_sets
  foreach flags : [['--isa', isa], ['--isa', isa, '--no-optimise']]
    test(' '.join(['faults'] + flags), find_program('agreement/cases_test.sh'), args: [tenon_program, 'faults', flags], timeout: 300)
  endforeach
endforeach

foreach which : ['suite', 'forms', 'models']
  test(
    'export, ' + which,
    python,
    args: [files('agreement/onnx_export.py'), which],
    env: {'TENON_PROGRAM': tenon_program.full_path(), 'PYTHONPATH': meson.project_source_root() / 'bench'}
    + files_in_memory,
    depends: tenon_program,
    timeout: 1800,
    priority: 1,
    # These install their peers in one environment, so they take turns.
    is_parallel: false,
  )
endforeach

foreach law : ['open', 'shapeless', 'ranks']
  test('suite, ' + law, find_program('agreement/cases_test.sh'), args: [tenon_program, law], timeout: 900)
endforeach

if has_cuda
  subdir('kernels/cuda')
endif

subdir('bindings')

add_test_setup('quick', exclude_suites: ['full'], is_default: true)
add_test_setup('full')

test(
  'installation',
  find_program('packaging/install_test.sh'),
  args: [meson.project_build_root(), files('../docs/examples/quickstart.cpp'), cxx.cmd_array()],
  depends: [libtenon, libtenon_c, tenon_program, onnx_models],
  suite: 'full',
  timeout: 300,
)

test(
  'packaging',
  find_program('packaging/packaging_test.sh'),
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
      args: ['-cpu', processor, programs['runtime'], '--test-case=*instruction set,a run on*,softmax is*,attention is*,Winograd*'],
      suite: 'full',
      timeout: 900,
    )
  endforeach
endif
