# The CUDA library, and the same sources built for the test emulator.
file(GLOB CUDA_SOURCES CONFIGURE_DEPENDS csrc/cuda/*/*.cu)
# These call NVIDIA's libraries and hold no kernel, so the emulator leaves them out.
file(GLOB CUDA_LIBRARY_CALLS CONFIGURE_DEPENDS csrc/cuda/*/*.cc)
# Likewise the cuBLASLt target, which is built only if its headers are found.
file(GLOB CUBLASLT_SOURCES CONFIGURE_DEPENDS csrc/cuda/cublaslt/*.cc csrc/cuda/cublaslt/*.cu)
list(REMOVE_ITEM CUDA_SOURCES ${CUBLASLT_SOURCES})
list(REMOVE_ITEM CUDA_LIBRARY_CALLS ${CUBLASLT_SOURCES})

# Takes the headers from the toolkit, or else from the nvidia-cublas wheel of the same major version.
# The library is not linked: it is loaded at first use.
function(add_cublaslt_target)
  string(REGEX MATCH "^[0-9]+" major ${CMAKE_CUDA_COMPILER_VERSION})
  set(folder cu${major})
  if(major LESS 13)
    set(folder cublas)
  endif()
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import sys; print(*(p + '/nvidia/${folder}/include' for p in sys.path if p), sep=';')"
    OUTPUT_VARIABLE wheel_folders OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_path(CUBLASLT_INCLUDE_DIR cublasLt.h NO_CACHE
            HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${wheel_folders})
  if(NOT CUBLASLT_INCLUDE_DIR)
    message(WARNING "cublasLt.h is neither in the CUDA toolkit nor in an nvidia-cublas ${major} "
                    "wheel, so jaxkernels.matmul will leave large products to XLA.")
    return()
  endif()
  message(STATUS "cuBLASLt's headers: ${CUBLASLT_INCLUDE_DIR}")
  target_sources(jaxkernels_cuda PRIVATE ${CUBLASLT_SOURCES})
  set_property(SOURCE csrc/cuda/blocked/product.cu PROPERTY COMPILE_DEFINITIONS JK_CUBLASLT)
  # Searched last, since a wheel's folder may also hold another version of the runtime's headers.
  set_source_files_properties(${CUBLASLT_SOURCES} PROPERTIES
    COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:-idirafter${CUBLASLT_INCLUDE_DIR}>")
endfunction()

# Sets `result` to the oldest architecture that gets PTX, or to 0.
function(oldest_ptx result)
  set(numbers ${CMAKE_CUDA_ARCHITECTURES})
  list(TRANSFORM numbers REPLACE "-virtual$" "")
  list(FILTER numbers INCLUDE REGEX "^[0-9]+$")
  list(SORT numbers COMPARE NATURAL)
  list(APPEND numbers 0)
  list(GET numbers 0 oldest)
  set(${result} ${oldest} PARENT_SCOPE)
endfunction()

set(BUILD_CUDA ${JAXKERNELS_CUDA})
execute_process(COMMAND nvidia-smi -L RESULT_VARIABLE no_gpu OUTPUT_QUIET ERROR_QUIET)
if(JAXKERNELS_CUDA STREQUAL "AUTO")
  set(BUILD_CUDA OFF)
  if(NOT no_gpu)
    include(CheckLanguage)
    check_language(CUDA)
    if(CMAKE_CUDA_COMPILER)
      set(BUILD_CUDA ON)
    endif()
  endif()
endif()
message(STATUS "Building the CUDA library: ${BUILD_CUDA}")

if(BUILD_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    if(no_gpu)
      set(EVERY_ARCHITECTURE ON)
      set(CMAKE_CUDA_ARCHITECTURES 75)
    else()
      set(CMAKE_CUDA_ARCHITECTURES native)
    endif()
  endif()
  enable_language(CUDA)
  if(SKBUILD_PROJECT_NAME MATCHES "cuda([0-9]+)$")
    if(NOT CMAKE_CUDA_COMPILER_VERSION MATCHES "^${CMAKE_MATCH_1}\\.")
      message(FATAL_ERROR "${SKBUILD_PROJECT_NAME} cannot be built with nvcc ${CMAKE_CUDA_COMPILER_VERSION}.")
    endif()
  endif()
  if(EVERY_ARCHITECTURE)
    # Each serves the later GPUs of its generation too, and the PTX serves all from Hopper on.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
      list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CACHE STRING "" FORCE)
  endif()
  _jaxkernels_wrap_sources(generic_kernels generic cu ${GENERIC_SOURCES})
  add_kernel_library(cuda ${CUDA_SOURCES} ${generic_kernels} ${CUDA_LIBRARY_CALLS})
  oldest_ptx(ptx)
  set_source_files_properties(csrc/cuda/runtime/device.cu PROPERTIES
    COMPILE_DEFINITIONS JK_OLDEST_PTX=${ptx})
  target_include_directories(jaxkernels_cuda SYSTEM PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}>)
  target_link_libraries(jaxkernels_cuda PRIVATE ${CMAKE_DL_LIBS})
  # The static runtime finds the driver at first use, so the library loads where there is none.
  set_target_properties(jaxkernels_cuda PROPERTIES
    CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
  target_compile_definitions(jaxkernels_cuda PRIVATE JK_GPU)
  target_compile_options(jaxkernels_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--extended-lambda;-Xfatbin=-compress-all>")
  add_cublaslt_target()
endif()

if(JAXKERNELS_CUDA_EMULATOR)
  include(tests/cuda_emulator/Emulator.cmake)
endif()
