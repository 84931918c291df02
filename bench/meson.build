google_benchmark = dependency('benchmark', include_type: 'system', required: get_option('benchmarks'))
if google_benchmark.found()
  executable('microbenchmarks', 'kernels.cpp', 'passes.cpp', dependencies: [tenon_internal, google_benchmark])
endif
