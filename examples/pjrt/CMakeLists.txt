# cmake -S examples/pjrt -B build/pjrt -Djaxkernels_DIR="$(python -m jaxkernels cmake-dir)"
cmake_minimum_required(VERSION 3.20)
project(pjrt_examples LANGUAGES CXX)

find_package(jaxkernels CONFIG REQUIRED)
foreach(name solve track)
  add_executable(${name} ${name}.cc)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_link_libraries(${name} PRIVATE jaxkernels::host)
endforeach()
