# The Host library: handlers, the lane kernels once for each instruction set, and OpenBLAS.
file(GLOB HOST_SOURCES CONFIGURE_DEPENDS
     csrc/host/*.cc csrc/host/fused/*.cc csrc/host/handlers/*.cc csrc/host/lapack/*.cc)
file(GLOB LANE_SOURCES CONFIGURE_DEPENDS csrc/host/lanes/*.cc)
add_kernel_library(jaxkernels_host Host ${HOST_SOURCES})
# Outside the lane kernels, only the baseline's vectors may be used.
target_compile_definitions(jaxkernels_host PRIVATE JK_ISA_VALUE=kBaseline JK_VECTOR_BYTES=16)

# GCC keeps a const pair of vectors in memory. Copied in 16-byte pieces, its default, it stalls
# every load that follows, and complex kernels run up to ten times slower.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag("-Werror -mmove-max=256" HAS_MOVE_MAX)
if(HAS_MOVE_MAX)
  set(COPY_256 -mmove-max=256 -mstore-max=256)
  set(COPY_512 -mmove-max=512 -mstore-max=512)
endif()

set(BUILT_ISAS 0)
function(add_isa name value bit vector_bytes)
  if(name IN_LIST JAXKERNELS_SKIP_ISAS)
    return()
  endif()
  math(EXPR BUILT_ISAS "${BUILT_ISAS} + ${bit}")
  set(BUILT_ISAS ${BUILT_ISAS} PARENT_SCOPE)
  add_library(lanes_${name} OBJECT ${LANE_SOURCES})
  target_link_libraries(lanes_${name} PRIVATE jaxkernels_options)
  target_compile_definitions(lanes_${name} PRIVATE
    JK_ISA=${name} JK_ISA_VALUE=${value} JK_VECTOR_BYTES=${vector_bytes})
  # The kernels are vectorised and unrolled by hand, so -O3 would add only size and build time.
  target_compile_options(lanes_${name} PRIVATE $<$<CONFIG:Release>:-O2> ${ARGN})
  target_link_libraries(jaxkernels_host PRIVATE lanes_${name})
endfunction()

# Narrowest first: of an inline function from outside our namespaces, the linker keeps the first.
add_isa(scalar kScalar 1 0)
add_isa(baseline kBaseline 2 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_isa(avx2 kAvx2 4 32 -mavx2 -mfma ${COPY_256})
  add_isa(avx512 kAvx512 8 64 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw
          ${COPY_512})
endif()
target_compile_definitions(jaxkernels_host PRIVATE JK_BUILT_ISAS=${BUILT_ISAS})

find_python_package(scipy_openblas32 OPENBLAS_FOLDER)
file(GLOB OPENBLAS_LIBRARY ${OPENBLAS_FOLDER}/lib/libscipy_openblas*)
target_include_directories(jaxkernels_host SYSTEM PRIVATE ${OPENBLAS_FOLDER}/include)
target_link_libraries(jaxkernels_host PRIVATE ${OPENBLAS_LIBRARY})
# On some platforms the Fortran runtime lies beside it.
file(GLOB OPENBLAS_FILES LIST_DIRECTORIES false ${OPENBLAS_FOLDER}/lib/lib*)
install(PROGRAMS ${OPENBLAS_FILES} DESTINATION ${LIB_DESTINATION})
