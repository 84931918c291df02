project('consumer', 'cpp', default_options: ['cpp_std=c++20'])
shared_module('plugin', 'plugin.cpp', dependencies: dependency('tenon'))
