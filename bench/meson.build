google_benchmark = dependency('benchmark', include_type: 'system', required: get_option('benchmarks'))
if google_benchmark.found()
  executable('microbenchmarks', 'kernels.cpp', 'passes.cpp', dependencies: [tenon_internal, google_benchmark])
endif

shared_module('call_loop', 'bridges/call_loop.cpp')
executable('binding', 'binding.cpp', dependencies: tenon_internal)
executable('scaling', 'threads/scaling.cpp', dependencies: tenon_internal)
executable('training', 'training.cpp', dependencies: tenon_dep)
# Its plain loops are the peer, and get the compiler's best.
executable('sky_model', 'sky_model.cpp', dependencies: tenon_dep, override_options: ['optimization=3'])
native = cxx.get_supported_arguments('-march=native', '-mprefer-vector-width=512', '-ffast-math')
attention_loops = static_library(
  'attention_loops',
  'by_hand/attention_loops.cpp',
  cpp_args: native,
  override_options: ['optimization=3'],
)
executable('attention', 'attention.cpp', link_with: attention_loops, dependencies: tenon_dep)

openmp = dependency('openmp', required: false)
if openmp.found()
  plain_loops = static_library(
    'plain_loops',
    'by_hand/plain_loops.cpp',
    cpp_args: native,
    dependencies: openmp,
    override_options: ['optimization=3'],
  )
  executable('bodies', 'bodies.cpp', link_with: plain_loops, dependencies: [tenon_dep, openmp])
endif

if has_cuda
  shared_module('cuda_bridge', 'bridges/cuda_bridge.cpp', dependencies: tenon_dep)
endif

executable('builtins_as_bodies', 'builtins_as_bodies.cpp', dependencies: tenon_dep)
executable('operators', 'operators.cpp', dependencies: tenon_dep)
if 'avx2' in instruction_sets
  by_hand = static_library(
    'by_hand',
    'by_hand/formulas_by_hand.cpp',
    cpp_args: [instruction_sets['avx2'], '-fno-strict-aliasing'],
    dependencies: xsimd,
    override_options: ['optimization=3'],
  )
  executable('formulas', 'formulas.cpp', link_with: by_hand, dependencies: tenon_dep)
endif
