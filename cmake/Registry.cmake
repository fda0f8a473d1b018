# What every kernel library is made of.
include(${CMAKE_CURRENT_LIST_DIR}/FfiHeaders.cmake)
find_package(Threads REQUIRED)

add_library(jaxkernels_registry OBJECT csrc/registry/call.cc csrc/registry/signature.cc)
target_link_libraries(jaxkernels_registry PUBLIC jaxkernels_options)

# A Python-free shared library that exports one table of targets for `platform`.
function(add_kernel_library name platform)
  add_library(${name} SHARED ${PROJECT_SOURCE_DIR}/csrc/registry/table.cc ${ARGN})
  target_compile_definitions(${name} PRIVATE JAXKERNELS_PLATFORM="${platform}")
  target_include_directories(${name} SYSTEM PRIVATE ${FFI_INCLUDE})
  target_link_libraries(${name} PRIVATE jaxkernels_registry Threads::Threads)
  if(APPLE)
    set_target_properties(${name} PROPERTIES INSTALL_RPATH @loader_path SUFFIX .so)
  else()
    set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN)
    target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION ${LIB_DESTINATION})
endfunction()
