cmake_minimum_required(VERSION 3.20)
project(denoise CXX)

find_package(tenon REQUIRED)

add_executable(denoise denoise.cpp denoiser.cpp)
target_link_libraries(denoise PRIVATE tenon::tenon)
