project('boost', 'cpp', version: '1.81.0')
dep = declare_dependency(include_directories: '.')
