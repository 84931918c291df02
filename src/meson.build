# These only build graphs and plans, so they are compiled to be small.
planning_sources = {
  'core': ['error', 'fork', 'layout', 'limits', 'permutation', 'polynomial', 'printable', 'size', 'size_table'],
  'graph': ['graph', 'infer', 'layouts', 'node', 'optional_inputs', 'print', 'rebuild', 'state', 'symbol'],
  'io': ['array_file', 'arrays', 'draft', 'drawing', 'file', 'input_file', 'metadata', 'safetensors', 'tensor_file'],
  'io/cpp': ['history', 'model', 'nodes', 'save'],
  'io/mxnet': [
    'all',
    'checkpoint',
    'elementwise',
    'import',
    'layers',
    'node',
    'structure',
    'upgrade',
    'windows',
  ],
  'io/onnx': [
    'function',
    'import',
    'metadata',
    'node',
    'outline',
    'proto',
    'schedule',
    'source_files',
    'sparse',
    'tensor',
    'vocabulary',
  ],
  'io/onnx/classical': ['common', 'encoders', 'linear_models', 'preprocessing', 'text', 'trees'],
  'io/onnx/export': [
    'adjoints',
    'arithmetic',
    'classical',
    'control',
    'counterparts',
    'export',
    'movement',
    'primitives',
    'quantisation',
    'save',
    'selection',
    'windows',
    'writer',
  ],
  'io/onnx/operators': [
    'all',
    'attention',
    'control',
    'elementwise',
    'images',
    'indexing',
    'integers',
    'linear',
    'microsoft/attention',
    'microsoft/experts',
    'microsoft/fusions',
    'microsoft/linear_attention',
    'microsoft/quantisation',
    'microsoft/transformers',
    'movement',
    'normalisation',
    'opset_6',
    'quantisation',
    'random',
    'recurrent',
    'reduction',
    'sampling',
    'selection',
    'signal',
    'structure',
    'training',
    'windows',
  ],
  'io/plan': ['checksum', 'examples', 'load', 'operators', 'reader', 'save', 'validate', 'writer'],
  'io/onnx/values': ['branches', 'convert', 'loops', 'optionals', 'runs', 'sequences', 'strings', 'trees'],
  'io/values': ['datum', 'datum_file', 'datum_proto', 'parts'],
  'io/symbol': ['decode', 'encode', 'origin'],
  'kit': [
    'benchmark',
    'check',
    'compare',
    'differences',
    'flops',
    'gradient_laws',
    'invocation',
    'pass_laws',
    'result_laws',
    'samples',
    'transform_laws',
    'typing',
  ],
  'op': [
    'attribute_text',
    'attributes',
    'axes',
    'compact',
    'derivative',
    'derived_inference',
    'formula_text',
    'inference',
    'lowering',
    'map_call',
    'op',
    'registry',
    'signature',
    'traced',
    'workspace',
  ],
  'op/special': ['special'],
  'ops/control': ['capture', 'loop', 'nested', 'repeat', 'scan', 'structural'],
  'ops/elementwise': ['activation', 'complex', 'formula', 'functions', 'operators', 'quantisation', 'records'],
  'ops/indexing': ['indexing', 'picking', 'selection'],
  'ops/integer': ['integer_products', 'packed_operators', 'raise_integers'],
  'ops/linear': ['contraction', 'determinant', 'einsum', 'linear', 'packed_product', 'tied_table'],
  'ops/loops': ['adjoint', 'arrays', 'expand', 'indexed', 'inlining', 'loop_program', 'program_text', 'scan', 'terms', 'trace'],
  'ops/low_precision': ['block_quantised'],
  'ops/movement': [
    'deferred',
    'movement',
    'numeric_rule',
    'open_sizes',
    'pad',
    'range',
    'rearrangement',
    'regroup',
    'reorder',
    'shape_arithmetic',
    'shaping',
    'size_formula',
  ],
  'ops/media': ['images'],
  'ops/numerics': ['fourier', 'linalg', 'linalg_gradients', 'linalg_kernels', 'special'],
  'ops/reductions': ['cumulative', 'loss', 'normalisation', 'raise_normalisation', 'raising', 'reduction'],
  'ops/sampling': ['resize', 'sampling'],
  'ops/sequences': [
    'attend',
    'attention',
    'cell_activations',
    'flex_attention',
    'group_query_attention',
    'heads',
    'multi_head_attention',
    'packed_recurrent',
    'raise_attention',
    'raise_rotary',
    'recurrent',
    'rotary_embedding',
    'signal',
  ],
  'ops/stateful': ['training'],
  'ops/values': ['sequences'],
  'ops/windows': [
    'conv_gradient',
    'conv_transpose',
    'convolution',
    'packed_filters',
    'pooling',
    'pooling_gradient',
    'pooling_rules',
    'window',
  ],
  'pass': [
    'correct_layout',
    'fold',
    'fuse',
    'infer',
    'layout',
    'merge_duplicates',
    'name_sizes',
    'named_pass',
    'nested',
    'order_mutation',
    'place_devices',
    'prune',
    'raise',
    'rewrite',
    'tile',
    'tile_region',
    'whole',
    'widen_halves',
  ],
  # These are units of their own, which only programs that use them link.
  'pass/halves': ['narrow_halves', 'to_halves'],
  'pass/loops': ['formation', 'rows'],
  'pass/low_precision': ['narrow_weights', 'narrowing', 'tied_codes'],
  'plan': ['arena', 'branches', 'plan', 'plan_memory', 'print', 'probe'],
  'runtime': [
    'backend',
    'binding/bind',
    'binding/control',
    'binding/kernel_step',
    'binding/loop',
    'binding/side_by_side',
    'binding/staging',
    'binding/tiles',
    'chains',
    'compile',
    'cuda',
    'disagreement',
    'guards',
    'lower',
    'machine',
    'model',
    'named_calls',
    'pages',
    'plans',
    'preparing/likely_inputs',
    'preparing/packed_weights',
    'rebind',
  ],
  'runtime/decoding': ['cache', 'fixed_step', 'generator', 'last_position', 'sampler', 'split_step'],
  'runtime/gpu': ['operator_kernels'],
  'runtime/quantising': ['half_precision', 'layers', 'quantise'],
  'runtime/streaming': ['causal', 'passes', 'recurrence', 'stream', 'windows'],
  'train': [
    'attention_rule',
    'backward',
    'checkpoint',
    'deferred_rules',
    'gradient',
    'loop_rule',
    'loop_step',
    'loss_scale',
    'mirror',
    'postponed',
    'reverse_mode',
    'rules',
    'training',
    'transforms/batch_rules',
    'transforms/forward_mode',
    'transforms/jvp',
    'transforms/tangent_rules',
    'transforms/vmap',
  ],
  'train/lbfgs': ['lbfgs', 'line_search', 'on_graph', 'unknowns'],
}

# These loop over elements, or are part of a run.
hot_sources = files(
  'core/list.cpp',
  'core/recycler.cpp',
  'core/shape.cpp',
  'core/tensor.cpp',
  # Compiled for size, Boost's search would need a static initialiser.
  'graph/order.cpp',
  'io/npy.cpp',
  'io/symbol/load.cpp',
  'io/symbol/params.cpp',
  'io/symbol/save.cpp',
  'io/tensor_bytes.cpp',
  'ops/indexing/scatter_rows.cpp',
  'ops/indexing/sorting.cpp',
  'ops/indexing/suppression.cpp',
  'ops/sampling/regions.cpp',
  'ops/stateful/random.cpp',
  'ops/stateful/streaming.cpp',
  'runtime/activation.cpp',
  'runtime/context.cpp',
  'runtime/program.cpp',
  'runtime/quantising/rounding.cpp',
  'runtime/storage.cpp',
)

small = get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []
planning_flags = cxx.get_supported_arguments(
  # Otherwise g++ copies each shape with an instruction that is slow to start.
  '-mstringop-strategy=libcall',
  # Otherwise each unit has private variants of the standard library's functions, which the linker
  # cannot merge.
  '-fno-ipa-sra',
)
library_setting = {
  'include_directories': [public_headers, private_headers],
  'dependencies': [boost, json, protozero, threads, xtensor],
}
planning_objects = []
foreach folder, names : planning_sources
  sources = []
  foreach name : names
    sources += folder / name + '.cpp'
  endforeach
  planning_objects += static_library(
    folder.underscorify(),
    sources,
    cpp_args: planning_flags + fewer_unwind_tables + fuzzed,
    override_options: small + as_one_unit,
    kwargs: library_setting,
  ).extract_all_objects(recursive: false)
endforeach
# These are no unity unit: each instantiates much of a library that other sources should not see.
numerical_objects = static_library(
  'numerical',
  'ops/numerics/factorisations.cpp',
  'ops/numerics/fourier_kernel.cpp',
  'ops/numerics/svd.cpp',
  cpp_args: ['-isystem', meson.project_source_root() / 'subprojects/pocketfft'] + compact + fewer_unwind_tables + counted,
  include_directories: [public_headers, private_headers],
  dependencies: [boost, dependency('eigen3', version: '>=3.4', include_type: 'system')],
).extract_all_objects(recursive: false)
build_digest = custom_target(
  output: 'build_digest.cpp',
  depfile: 'build_digest.d',
  command: [find_program('python3'), files('../tools/build_digest.py'), meson.project_source_root(), '@OUTPUT@', '@DEPFILE@'],
)
# It is no part of a unity unit, since it changes with every source.
digest_object = static_library('digest', build_digest).extract_all_objects(recursive: false)
# These loop over elements too, and are a unit that only programs with such models link.
classical_objects = static_library(
  'classical',
  'ops/classical/coupling.cpp',
  'ops/classical/find_keys.cpp',
  'ops/classical/murmur_hash.cpp',
  'ops/classical/ngrams.cpp',
  'ops/classical/packed_forest.cpp',
  'ops/classical/tokenise.cpp',
  'ops/classical/tree_ensemble.cpp',
  cpp_args: compact + fewer_unwind_tables + fuzzed,
  override_options: as_one_unit,
  kwargs: library_setting,
).extract_all_objects(recursive: false)
# These loop over characters. They are no unity unit, so that only the first refers to RE2.
text_objects = static_library(
  'text',
  'ops/values/regex.cpp',
  'ops/values/string_access.cpp',
  'ops/values/strings.cpp',
  cpp_args: (re2.found() ? ['-DTENON_HAS_RE2'] : []) + fewer_unwind_tables + fuzzed,
  include_directories: [public_headers, private_headers],
  dependencies: [boost, re2],
).extract_all_objects(recursive: false)
libtenon = static_library(
  'tenon',
  hot_sources,
  cpp_args: compact + fewer_unwind_tables + fuzzed,
  override_options: as_one_unit,
  objects: [classical_objects, digest_object, kernel_objects, numerical_objects, planning_objects, text_objects],
  install: not meson.is_subproject(),
  kwargs: library_setting,
)

tenon_dep = declare_dependency(
  link_with: libtenon,
  include_directories: public_headers,
  compile_args: public_args,
  link_args: public_link_args,
  dependencies: [boost, dl, re2.partial_dependency(link_args: true), threads, xtensor],
)
tenon_internal = declare_dependency(dependencies: [tenon_dep, protozero], include_directories: private_headers)

# A library of its own, so that other programs need no MPI.
tenon_mpi = dependency('', required: false)
mpi = dependency('ompi-c', 'mpich', required: get_option('mpi'), include_type: 'system')
without_mpi_cxx = ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX']
if mpi.found()
  libtenon_mpi = static_library(
    'tenon-mpi',
    'train/data_parallel.cpp',
    'train/mpi.cpp',
    cpp_args: without_mpi_cxx,
    dependencies: [tenon_internal, mpi],
    install: not meson.is_subproject(),
  )
  tenon_mpi = declare_dependency(
    link_with: libtenon_mpi,
    compile_args: '-DTENON_HAS_MPI',
    dependencies: [tenon_dep, mpi.partial_dependency(link_args: true)],
  )
endif

# The command line is a library too, so that users can build it on their own operators.
tenon_cli = dependency('', required: false)
if get_option('program').disable_auto_if(meson.is_subproject()).disabled()
  subdir_done()
endif
cli_libraries = [
  dependency('fmt', include_type: 'system'),
  dependency('yaml-cpp', include_type: 'system'),
  dependency('zlib', include_type: 'system'),
]
cli_setting = {
  'cpp_args': fuzzed,
  'override_options': small + as_one_unit,
  'dependencies': [tenon_internal, cli_libraries, dependency('CLI11', include_type: 'system'), json],
}
scaffold = static_library(
  'scaffold',
  'scaffold/cpp_text.cpp',
  'scaffold/descriptor.cpp',
  'scaffold/grammar.cpp',
  'scaffold/project.cpp',
  'scaffold/python.cpp',
  'scaffold/read_spec.cpp',
  kwargs: cli_setting,
)
libtenon_cli = static_library(
  'tenon-cli',
  'cli/bench.cpp',
  'cli/check.cpp',
  'cli/checked_cast.cpp',
  'cli/convert.cpp',
  'cli/dispatch.cpp',
  'cli/generate.cpp',
  'cli/inputs.cpp',
  'cli/inspect.cpp',
  'cli/needs.cpp',
  'cli/new_op.cpp',
  'cli/npz.cpp',
  'cli/ops.cpp',
  'cli/page/memory_chart.cpp',
  'cli/page/page.cpp',
  'cli/profile.cpp',
  'cli/quantise.cpp',
  'cli/reference.cpp',
  'cli/run.cpp',
  'cli/saved/plan.cpp',
  'cli/setup.cpp',
  'cli/terminal/completion.cpp',
  objects: scaffold.extract_all_objects(recursive: false),
  install: not meson.is_subproject(),
  kwargs: cli_setting,
)
tenon_cli = declare_dependency(link_with: libtenon_cli, dependencies: [tenon_dep, cli_libraries])
