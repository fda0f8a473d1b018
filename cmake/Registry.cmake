# What every kernel library is made of.
include(${CMAKE_CURRENT_LIST_DIR}/FfiHeaders.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/package/jaxkernelsLanes.cmake)
find_package(Threads REQUIRED)

file(GLOB REGISTRY_SOURCES CONFIGURE_DEPENDS csrc/registry/*.cc)
list(FILTER REGISTRY_SOURCES EXCLUDE REGEX "/table.cc$")
add_library(jaxkernels_registry OBJECT ${REGISTRY_SOURCES})
target_link_libraries(jaxkernels_registry PUBLIC jaxkernels_options)

# Targets that are nothing but an operation. They are compiled for every platform.
file(GLOB GENERIC_SOURCES CONFIGURE_DEPENDS csrc/targets/*.cc)

# jaxkernels_`part`: a Python-free shared library that exports one table of targets.
function(add_kernel_library part)
  set(name jaxkernels_${part})
  add_library(${name} SHARED ${PROJECT_SOURCE_DIR}/csrc/registry/table.cc ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${FFI_INCLUDE})
  target_link_libraries(${name} PRIVATE jaxkernels_registry Threads::Threads)
  if(APPLE)
    set_target_properties(${name} PROPERTIES INSTALL_RPATH @loader_path SUFFIX .so)
  else()
    set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN)
    target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION ${LIB_DESTINATION} COMPONENT ${part})
endfunction()
