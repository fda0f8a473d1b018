# Compiling sources once for each instruction set, for our Host library and for users'.
include_guard(GLOBAL)
include(CheckCXXCompilerFlag)

# Adds SOURCES to `target` for each instruction set but those to SKIP. Their objects are named
# `prefix`_<instruction set>, and take their options from the interface library OPTIONS.
# CHOOSER is the target that compiles host/isa.cc.
function(_jaxkernels_add_lanes target prefix)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "OPTIONS;CHOOSER" "SOURCES;SKIP")
  # Narrowest first: of an inline function from outside our namespaces, the linker keeps the first.
  set(isas scalar baseline)
  set(scalar_facts kScalar 1 0)  # Its value in host/isa.h, its bit, and the bytes of a vector.
  set(baseline_facts kBaseline 2 16)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND isas avx2 avx512)
    set(avx2_facts kAvx2 4 32 -mavx2 -mfma)
    set(avx512_facts kAvx512 8 64 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw)
    # GCC keeps a const pair of vectors in memory. Copied in 16-byte pieces, its default, it stalls
    # every load that follows, and complex kernels run up to ten times slower.
    check_cxx_compiler_flag("-Werror -mmove-max=256" JAXKERNELS_HAS_MOVE_MAX)
    if(JAXKERNELS_HAS_MOVE_MAX)
      list(APPEND avx2_facts -mmove-max=256 -mstore-max=256)
      list(APPEND avx512_facts -mmove-max=512 -mstore-max=512)
    endif()
  endif()
  list(REMOVE_ITEM isas "" ${arg_SKIP})

  set(built 0)
  foreach(isa ${isas})
    set(flags ${${isa}_facts})
    list(POP_FRONT flags value bit vector_bytes)
    math(EXPR built "${built} + ${bit}")
    set(objects ${prefix}_${isa})
    add_library(${objects} OBJECT ${arg_SOURCES})
    set_target_properties(${objects} PROPERTIES POSITION_INDEPENDENT_CODE ON
                          CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_link_libraries(${objects} PRIVATE ${arg_OPTIONS})
    target_compile_definitions(${objects} PRIVATE
      JK_ISA=${isa} JK_ISA_VALUE=${value} JK_VECTOR_BYTES=${vector_bytes})
    # The kernels are vectorised and unrolled by hand, so -O3 would add only size and build time.
    target_compile_options(${objects} PRIVATE $<$<CONFIG:Release>:-O2> ${flags})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
  # Those that choose among the instruction sets.
  target_compile_definitions(${arg_CHOOSER} PRIVATE JK_BUILT_ISAS=${built})
  target_compile_definitions(${prefix}_scalar PRIVATE JK_BUILT_ISAS=${built})
endfunction()

# Sets `result` to files with the given extension in `folder`, each of which includes a source, so
# that another compiler can have it too.
function(_jaxkernels_wrap_sources result folder extension)
  set(wrappers "")
  foreach(source ${ARGN})
    get_filename_component(path "${source}" ABSOLUTE)
    get_filename_component(name "${source}" NAME_WLE)
    list(LENGTH wrappers number)
    set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/${folder}/${name}_${number}.${extension}")
    file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include \"@path@\"\n" @ONLY)
    list(APPEND wrappers "${wrapper}")
  endforeach()
  set(${result} "${wrappers}" PARENT_SCOPE)
endfunction()
