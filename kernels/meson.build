kernel_sources = files(
  'cpu/copy.cpp',
  'cpu/cores.cpp',
  'cpu/cpu.cpp',
  'cpu/curves.cpp',
  'cpu/isa.cpp',
  'cpu/map.cpp',
  'cpu/workers.cpp',
  'engine/work.cpp',
  'portable/adjoint.cpp',
  'portable/block_loops.cpp',
  'portable/contract.cpp',
  'portable/fold.cpp',
  'simd/attention.cpp',
  'simd/chain.cpp',
  'simd/conv_transpose.cpp',
  'simd/conv_weights.cpp',
  'simd/epilogue.cpp',
  'simd/packing.cpp',
  'simd/product.cpp',
  'simd/reduce.cpp',
  'simd/rows.cpp',
  'simd/window.cpp',
  'simd/winograd.cpp',
)

instruction_sets = {}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets = {
    'baseline': [],
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512cd', '-mavx512dq', '-mavx512bw', '-mfma'],
  }
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets = {'baseline': []}
endif

kernel_libraries = []
# g++ vectorises the plain loops in these files only at -O3.
drivers = static_library(
  'tenon_kernels',
  kernel_sources,
  include_directories: [public_headers, private_headers],
  dependencies: [threads, xtensor],
  override_options: get_option('optimization') == '2' ? ['optimization=3'] : [],
)
kernel_objects = [drivers.extract_all_objects(recursive: false)]
foreach isa, flags : instruction_sets
  names = ['-DTENON_ISA=' + isa, '-DTENON_LOOPS=' + isa + '_loops', '-Dxsimd=xsimd_' + isa]
  inner_loops = static_library(
    'tenon_' + isa,
    'simd/isa/inner_loops.cpp',
    # xsimd 8 reads vectors through pointers to other types.
    cpp_args: flags + names + ['-fno-strict-aliasing'],
    include_directories: [public_headers, private_headers],
    dependencies: xsimd,
    # Unoptimised, the sets would share the standard library's inline functions.
    override_options: ['optimization=2'],
    pic: true,
  )
  kernel_libraries += inner_loops
  kernel_objects += inner_loops.extract_all_objects(recursive: false)
endforeach

subdir('cuda')
