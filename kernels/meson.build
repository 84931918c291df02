kernel_sources = files(
  'cpu/copy.cpp',
  'cpu/cores.cpp',
  'cpu/curves.cpp',
  'cpu/isa.cpp',
  'cpu/map.cpp',
  'cpu/workers.cpp',
  'cpu_engines.cpp',
  'engine/engines.cpp',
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

is_sanitised = get_option('b_sanitize') != 'none'
sanitised = is_sanitised ? ['-DTENON_INSTRUMENTED'] : []

is_gcc = cxx.get_id() == 'gcc'
# These save bytes. Loops stay aligned.
compact = is_gcc ? ['-falign-functions=1', '-falign-jumps=1', '-fno-reorder-blocks-and-partition'] : []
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
drivers = static_library(
  'tenon_kernels',
  kernel_sources,
  include_directories: [public_headers, private_headers],
  dependencies: [threads, xtensor],
  cpp_args: driver_flags + counted,
)
kernel_objects = [drivers.extract_all_objects(recursive: false)]
foreach isa, flags : instruction_sets
  names = ['-DTENON_ISA=' + isa, '-DTENON_LOOPS=' + isa + '_loops', '-Dxsimd=xsimd_' + isa]
  inner_loops = static_library(
    'tenon_' + isa,
    'simd/isa/inner_loops.cpp',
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

subdir('cuda')
