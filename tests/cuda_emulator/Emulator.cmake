# The CUDA sources, compiled as C++ against the stand-in headers in this folder.
set(EMULATED_SOURCES ${CMAKE_CURRENT_LIST_DIR}/emulator.cc ${CMAKE_CURRENT_LIST_DIR}/fused_launch.cc
                     ${PROJECT_SOURCE_DIR}/csrc/cuda/fused/handler.cc)
foreach(source ${CUDA_SOURCES})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/csrc/cuda ${source})
  file(CONFIGURE OUTPUT emulated/${name}.cc CONTENT "#include \"cuda/${name}\"\n")
  list(APPEND EMULATED_SOURCES ${PROJECT_BINARY_DIR}/emulated/${name}.cc)
endforeach()
add_kernel_library(jaxkernels_emulated Host ${EMULATED_SOURCES})
target_include_directories(jaxkernels_emulated BEFORE PRIVATE ${CMAKE_CURRENT_LIST_DIR})
target_link_libraries(jaxkernels_emulated PRIVATE ${CMAKE_DL_LIBS})
# Inlining everything, as nvcc does, would take minutes.
target_compile_definitions(jaxkernels_emulated PRIVATE JK_NO_FORCED_INLINING)
target_compile_options(jaxkernels_emulated PRIVATE -Og -Wno-unknown-pragmas -Wno-maybe-uninitialized)
