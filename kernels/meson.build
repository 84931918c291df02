kernel_sources = {
  'cpu': files(
    'cpu/attention/attention.cpp',
    'cpu/attention/in_place.cpp',
    'cpu/attention/packed.cpp',
    'cpu/chain.cpp',
    'cpu/conv_transpose.cpp',
    'cpu/conv_weights.cpp',
    'cpu/engines.cpp',
    'cpu/epilogue.cpp',
    'cpu/grid.cpp',
    'cpu/normalise.cpp',
    'cpu/packing.cpp',
    'cpu/product.cpp',
    'cpu/reduce.cpp',
    'cpu/rotary.cpp',
    'cpu/rows.cpp',
    'cpu/slices.cpp',
    'cpu/supported_isas.cpp',
    'cpu/window.cpp',
    'cpu/winograd/filters.cpp',
    'cpu/winograd/guard.cpp',
    'cpu/winograd/winograd.cpp',
  ),
  'flex_attention': files(
    'cpu/flex_attention/forward.cpp',
    'cpu/flex_attention/gradient.cpp',
    'cpu/flex_attention/intervals.cpp',
    'cpu/flex_attention/scores.cpp',
    'cpu/flex_attention/tile_formula.cpp',
  ),
  'low_precision': files('cpu/low_precision/narrow_product.cpp', 'portable/narrow_matrix.cpp'),
  'integer': files(
    'cpu/low_precision/integer_epilogue.cpp',
    'cpu/low_precision/integer_product.cpp',
    'portable/integer_matrix.cpp',
  ),
  'loops': files(
    'loops/accesses.cpp',
    'loops/blocking.cpp',
    'loops/checkpoints.cpp',
    'loops/codegen.cpp',
    'loops/gather.cpp',
    'loops/interpreter.cpp',
    'loops/lifetimes.cpp',
    'loops/machine.cpp',
    'loops/optimise.cpp',
    'loops/prepare.cpp',
    'loops/program.cpp',
    'loops/schedule.cpp',
    'loops/transfer.cpp',
  ),
  'print': files(
    'print/accesses.cpp',
    'print/kernel.cpp',
    'print/source.cpp',
    'print/stages.cpp',
    'print/statements.cpp',
    'print/steps_of_scan.cpp',
    'print/values.cpp',
  ),
  'portable': files(
    'engine/engines.cpp',
    'engine/work.cpp',
    'portable/activations.cpp',
    'portable/adjoint.cpp',
    'portable/block_loops.cpp',
    'portable/branching.cpp',
    'portable/copy.cpp',
    'portable/cores.cpp',
    'portable/map.cpp',
    'portable/product.cpp',
    'portable/reduce.cpp',
    'portable/scan.cpp',
    'portable/workers.cpp',
  ),
}

instruction_sets = {}
# For the loops in low precision. `cpu/low_precision/integer_sets.hpp` chooses among them.
integer_sets = {}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets = {
    'baseline': [],
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512cd', '-mavx512dq', '-mavx512bw', '-mfma'],
  }
  integer_sets = {
    'baseline': [],
    'avx2': instruction_sets['avx2'] + ['-mf16c'],
    'avx_vnni': instruction_sets['avx2'] + ['-mf16c', '-mavxvnni'],
    'avx512': instruction_sets['avx512'],
    'avx512_vnni': instruction_sets['avx512'] + ['-mavx512vnni'],
  }
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets = {'baseline': []}
  integer_sets = {'baseline': [], 'neon_dot': ['-march=armv8.2-a+dotprod']}
endif

is_sanitised = get_option('b_sanitize') != 'none'
sanitised = is_sanitised ? ['-DTENON_INSTRUMENTED'] : []

is_gcc = cxx.get_id() == 'gcc'
# These save bytes. Loops stay aligned.
compact = is_gcc ? ['-falign-functions=1', '-falign-jumps=1', '-fno-reorder-blocks-and-partition'] : []

# Most functions cannot throw, and then only a debugger or a profiler reads their unwind tables. g++
# leaves those out if it writes the tables itself, and the assembler packs these only if they are in
# the format of DWARF 2. A build with debug information keeps them all.
is_debugged = get_option('debug') or is_sanitised or get_option('optimization') not in ['2', '3', 's']
foreach flag : get_option('cpp_args')
  is_debugged = is_debugged or flag.startswith('-g')
endforeach
fewer_unwind_tables = []
if is_gcc and host_machine.cpu_family() == 'x86_64' and not is_debugged
  fewer_unwind_tables = [
    ['-fno-asynchronous-unwind-tables', '-fno-unwind-tables', '-fno-dwarf2-cfi-asm'],
    ['-gdwarf-2', '-g0'],
  ]
endif

# Otherwise g++ vectorises plain loops only at -O3, which doubles their size.
driver_flags = compact + (is_gcc ? ['-fvect-cost-model=dynamic', '--param=vect-epilogues-nomask=0'] : [])
loop_flags = compact + [
  # xsimd 8 reads vectors through pointers to other types.
  '-fno-strict-aliasing',
  # No exception passes through these many small functions.
  '-fno-exceptions',
  '-fno-asynchronous-unwind-tables',
]

kernel_libraries = []
kernel_objects = []
foreach name, sources : kernel_sources
  kernel_objects += static_library(
    'tenon_' + name,
    sources,
    include_directories: [public_headers, private_headers],
    dependencies: [threads, xtensor],
    cpp_args: driver_flags + fewer_unwind_tables + counted,
    override_options: as_one_unit,
  ).extract_all_objects(recursive: false)
endforeach
inner_sources = {
  'tenon_': [instruction_sets, files('cpu/isa/flex_loops.cpp', 'cpu/isa/inner_loops.cpp', 'cpu/isa/linear_attention.cpp', 'cpu/isa/machine.cpp')],
  'tenon_low_precision_': [integer_sets, files('cpu/low_precision/isa/integer_loops.cpp', 'cpu/low_precision/isa/narrow_loops.cpp')],
}
foreach prefix, group : inner_sources
  foreach isa, flags : group[0]
    names = [
      '-DTENON_ISA=' + isa,
      '-DTENON_LOOPS=' + isa + '_loops',
      '-DTENON_POOLING=' + isa + '_pooling',
      '-DTENON_MACHINES=' + isa + '_machines',
      '-Dxsimd=xsimd_' + isa,
    ]
    inner_loops = static_library(
      prefix + isa,
      group[1],
      cpp_args: flags + names + loop_flags + sanitised + counted,
      include_directories: [public_headers, private_headers],
      dependencies: xsimd,
      # Unoptimised, the sets would share the standard library's inline functions.
      override_options: ['optimization=2'],
      pic: true,
    )
    kernel_libraries += inner_loops
    kernel_objects += inner_loops.extract_all_objects(recursive: false)
  endforeach
endforeach

subdir('ahead')
subdir('cuda')
