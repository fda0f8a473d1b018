# Sets FFI_INCLUDE to a folder with XLA's FFI headers, of the version that we build on. The runner's
# plugin and the oldest jaxlib that we support would reject a handler built on newer ones.
set(FFI_VERSION 0.2)
set(FFI_JAXLIB 0.8.1)  # As in pyproject.toml.

function(read_ffi_version folder result)
  set(header "${folder}/xla/ffi/api/c_api.h")
  set(${result} "" PARENT_SCOPE)
  if(EXISTS "${header}")
    file(STRINGS "${header}" lines REGEX "^#define XLA_FFI_API_M(AJ|IN)OR ")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(JOIN numbers . version)
    set(${result} "${version}" PARENT_SCOPE)
  endif()
endfunction()

# The headers are the same in every wheel, so any Python's and any platform's will do.
function(download_ffi_headers folder)
  message(STATUS "Downloading jaxlib ${FFI_JAXLIB} for its FFI headers")
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m pip download --quiet --no-deps --only-binary :all:
            --python-version 3.12 --platform manylinux_2_27_x86_64 --dest ${folder}
            jaxlib==${FFI_JAXLIB}
    RESULT_VARIABLE failed)
  file(GLOB wheel ${folder}/jaxlib-${FFI_JAXLIB}-*.whl)
  if(failed OR NOT wheel)
    message(FATAL_ERROR "Cannot download jaxlib ${FFI_JAXLIB}, whose FFI headers the build needs. "
                        "Set JAXKERNELS_FFI_INCLUDE to the jaxlib/include of any of its wheels.")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} PATTERNS jaxlib/include/xla/ffi/api)
  file(REMOVE ${wheel})
endfunction()

if(JAXKERNELS_FFI_INCLUDE)
  set(FFI_INCLUDE ${JAXKERNELS_FFI_INCLUDE})
else()
  find_python_package(jaxlib JAXLIB_FOLDER OPTIONAL)
  set(FFI_INCLUDE ${JAXLIB_FOLDER}/include)
  read_ffi_version("${FFI_INCLUDE}" found)
  if(NOT found STREQUAL FFI_VERSION)
    set(FFI_INCLUDE ${CMAKE_BINARY_DIR}/ffi/jaxlib/include)
    if(NOT EXISTS ${FFI_INCLUDE})
      download_ffi_headers(${CMAKE_BINARY_DIR}/ffi)
    endif()
  endif()
endif()
read_ffi_version("${FFI_INCLUDE}" found)
if(NOT found STREQUAL FFI_VERSION)
  message(FATAL_ERROR "The build needs version ${FFI_VERSION} of XLA's FFI headers, as in jaxlib "
                      "${FFI_JAXLIB}, but ${FFI_INCLUDE} has '${found}'.")
endif()
