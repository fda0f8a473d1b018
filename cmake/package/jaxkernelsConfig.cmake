# find_package(jaxkernels CONFIG) defines:
#   jaxkernels::headers  Our public headers, and the XLA headers that the libraries were built on.
#   jaxkernels::host     The Host kernel library, with those headers.
#   jaxkernels::cuda     The CUDA kernel library, if it was built.
#   jaxkernels_add_operations, which jaxkernelsOperations.cmake describes.
# Both libraries define jaxkernels_get_library, so link one and open the other by its path.
get_filename_component(_jaxkernels_folder "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

# These versions, Debian 12's among them, do not know nvcc's flag for C++20, and silently use C++17.
if(CMAKE_VERSION VERSION_LESS 3.25.2 AND NOT DEFINED CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  if(CMAKE_CUDA_COMPILE_FEATURES)  # Otherwise enable_language(CUDA) is yet to list them.
    list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
    set(CMAKE_CUDA20_COMPILE_FEATURES cuda_std_20)
  endif()
endif()

if(NOT TARGET jaxkernels::headers)
  add_library(jaxkernels::headers INTERFACE IMPORTED)
  set_target_properties(jaxkernels::headers PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_jaxkernels_folder}/include"
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")

  foreach(_jaxkernels_name host cuda)
    set(_jaxkernels_file "libjaxkernels_${_jaxkernels_name}.so")
    if(EXISTS "${_jaxkernels_folder}/${_jaxkernels_file}")
      add_library(jaxkernels::${_jaxkernels_name} SHARED IMPORTED)
      set_target_properties(jaxkernels::${_jaxkernels_name} PROPERTIES
        IMPORTED_LOCATION "${_jaxkernels_folder}/${_jaxkernels_file}"
        IMPORTED_SONAME "${_jaxkernels_file}"
        INTERFACE_LINK_LIBRARIES jaxkernels::headers)
    endif()
  endforeach()
  unset(_jaxkernels_file)
endif()
unset(_jaxkernels_folder)
include("${CMAKE_CURRENT_LIST_DIR}/jaxkernelsOperations.cmake")
