project('xtensor', 'cpp', version: '0.24.3')
dep = declare_dependency(include_directories: 'include', dependencies: dependency('xtl'))
