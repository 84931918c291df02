project('xsimd', 'cpp', version: '8.1.0')
dep = declare_dependency(include_directories: 'include')
