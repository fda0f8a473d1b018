# The Host library: handlers, the lane kernels once for each instruction set, and OpenBLAS.
file(GLOB HOST_SOURCES CONFIGURE_DEPENDS
     csrc/host/*.cc csrc/host/fused/*.cc csrc/host/handlers/*.cc csrc/host/lapack/*.cc)
file(GLOB LANE_SOURCES CONFIGURE_DEPENDS csrc/host/lanes/*.cc)
add_kernel_library(host ${HOST_SOURCES})
# Outside the lane kernels, only the baseline's vectors may be used.
target_compile_definitions(jaxkernels_host PRIVATE JK_ISA_VALUE=kBaseline JK_VECTOR_BYTES=16)

_jaxkernels_add_lanes(jaxkernels_host lanes SOURCES ${LANE_SOURCES} ${GENERIC_SOURCES}
                      OPTIONS jaxkernels_options CHOOSER jaxkernels_host SKIP ${JAXKERNELS_SKIP_ISAS})

find_python_package(scipy_openblas32 OPENBLAS_FOLDER)
file(GLOB OPENBLAS_LIBRARY ${OPENBLAS_FOLDER}/lib/libscipy_openblas*)
target_include_directories(jaxkernels_host SYSTEM PRIVATE ${OPENBLAS_FOLDER}/include)
target_link_libraries(jaxkernels_host PRIVATE ${OPENBLAS_LIBRARY})
# On some platforms the Fortran runtime lies beside it.
file(GLOB OPENBLAS_FILES LIST_DIRECTORIES false ${OPENBLAS_FOLDER}/lib/lib*)
install(PROGRAMS ${OPENBLAS_FILES} DESTINATION ${LIB_DESTINATION})
