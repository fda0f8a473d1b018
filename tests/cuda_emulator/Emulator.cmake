# The CUDA sources, compiled as C++ against the stand-in headers in this folder.
_jaxkernels_wrap_sources(EMULATED_SOURCES emulated cc ${CUDA_SOURCES})
add_kernel_library(emulated ${EMULATED_SOURCES} ${GENERIC_SOURCES}
  ${CMAKE_CURRENT_LIST_DIR}/emulator.cc ${CMAKE_CURRENT_LIST_DIR}/fused_launch.cc
  ${CMAKE_CURRENT_LIST_DIR}/no_cusolver.cc ${PROJECT_SOURCE_DIR}/csrc/cuda/fused/handler.cc)
target_include_directories(jaxkernels_emulated BEFORE PRIVATE ${CMAKE_CURRENT_LIST_DIR})
target_link_libraries(jaxkernels_emulated PRIVATE ${CMAKE_DL_LIBS})
# Inlining everything, as nvcc does, would take minutes.
target_compile_definitions(jaxkernels_emulated PRIVATE JK_GPU JK_EMULATED JK_NO_FORCED_INLINING)
target_compile_options(jaxkernels_emulated PRIVATE -Og -Wno-unknown-pragmas -Wno-maybe-uninitialized)
