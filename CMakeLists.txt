cmake_minimum_required(VERSION 3.26)  # For C++20 in CUDA.
project(jaxkernels LANGUAGES C CXX)

set(JAXKERNELS_CUDA AUTO CACHE STRING "ON, OFF, or AUTO: build for CUDA if nvcc and a GPU are found")
option(JAXKERNELS_WERROR "Treat compiler warnings as errors" OFF)
option(JAXKERNELS_CUDA_EMULATOR "Also build the CUDA kernels for the CPU, for tests" OFF)
set(JAXKERNELS_SKIP_ISAS "" CACHE STRING "Any of baseline;avx2;avx512, left out for a quicker build")
set(JAXKERNELS_FFI_INCLUDE "" CACHE PATH "A folder with xla/ffi/api, in place of jaxlib 0.8.1's")
set(JAXKERNELS_PREBUILT "" CACHE PATH
    "An installed jaxkernels/_lib whose kernel libraries are reused in place of building them")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(LIB_DESTINATION jaxkernels/_lib)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
include(cmake/Common.cmake)

if(JAXKERNELS_PREBUILT)
  install(DIRECTORY ${JAXKERNELS_PREBUILT}/ DESTINATION ${LIB_DESTINATION} USE_SOURCE_PERMISSIONS
          PATTERN "_loader*" EXCLUDE)
else()
  include(cmake/Registry.cmake)
  include(cmake/Host.cmake)
  include(cmake/Cuda.cmake)
  include(cmake/Package.cmake)
  include(cmake/Runner.cmake)
endif()

find_python_package(nanobind NANOBIND_FOLDER)
find_package(nanobind CONFIG REQUIRED PATHS ${NANOBIND_FOLDER}/cmake NO_DEFAULT_PATH)
# nanobind uses stderr without including this, which libc++ does not forgive.
add_compile_options("$<$<CXX_COMPILER_ID:Clang,AppleClang>:SHELL:-include cstdio>")
nanobind_add_module(_loader STABLE_ABI NB_SUPPRESS_WARNINGS csrc/python/module.cc)
target_link_libraries(_loader PRIVATE jaxkernels_options ${CMAKE_DL_LIBS})
install(TARGETS _loader LIBRARY DESTINATION ${LIB_DESTINATION})

# Even with no runner, so that the command can say why.
install(FILES csrc/runner/_jaxkernels_run.py DESTINATION . COMPONENT runner)
