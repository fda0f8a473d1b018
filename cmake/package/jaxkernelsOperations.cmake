# jaxkernels_add_operations(<target> [CUDA] <source>...)
#
# Makes <target>, a shared or module library, serve the operations that the sources register with
# jaxkernels/operation.h: on Host for each instruction set, and with CUDA on GPUs too. The project
# must have enabled that language. Call it once for a target.
include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/jaxkernelsLanes.cmake")

function(jaxkernels_add_operations target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CUDA" "" "")
  set(sources ${arg_UNPARSED_ARGUMENTS})
  if(NOT sources)
    message(FATAL_ERROR "jaxkernels_add_operations(${target}) needs a source file")
  endif()
  get_filename_component(private "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src" ABSOLUTE)
  find_package(Threads REQUIRED)

  set(options ${target}_jaxkernels)
  add_library(${options} INTERFACE)
  target_link_libraries(${options} INTERFACE jaxkernels::headers Threads::Threads)
  target_include_directories(${options} SYSTEM INTERFACE "${private}")
  target_compile_options(${options} INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-ffp-contract=fast>")
  # The sources see what the target's own would.
  set(inherited ${options}_inherited)
  add_library(${inherited} INTERFACE)
  target_link_libraries(${inherited} INTERFACE ${options})
  target_compile_features(${inherited} INTERFACE cxx_std_20)
  target_include_directories(${inherited} INTERFACE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  target_compile_definitions(${inherited} INTERFACE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  target_compile_options(${inherited} INTERFACE $<TARGET_PROPERTY:${target},COMPILE_OPTIONS>)

  # Like the operations, the drivers are compiled here, so that any compiler will do.
  set(drivers ${options}_drivers)
  file(GLOB driver_sources "${private}/registry/*.cc" "${private}/host/*.cc")
  add_library(${drivers} OBJECT ${driver_sources})
  target_link_libraries(${drivers} PRIVATE ${options})
  target_compile_features(${drivers} PRIVATE cxx_std_20)
  set_target_properties(${drivers} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${drivers}>)
  target_link_libraries(${target} PRIVATE jaxkernels::headers Threads::Threads)

  if(arg_CUDA)
    if(NOT CMAKE_CUDA_COMPILER_LOADED)
      message(FATAL_ERROR "jaxkernels_add_operations(${target} CUDA) needs enable_language(CUDA)")
    endif()
    set(kernels ${options}_cuda)
    _jaxkernels_wrap_sources(wrappers ${kernels} cu ${sources})
    file(GLOB runtime "${private}/cuda/runtime/*.cu")
    add_library(${kernels} OBJECT ${wrappers} ${runtime})
    target_link_libraries(${kernels} PRIVATE ${options})
    target_include_directories(${kernels} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${kernels} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
    set_target_properties(${kernels} PROPERTIES POSITION_INDEPENDENT_CODE ON
                          CUDA_VISIBILITY_PRESET hidden)
    target_compile_features(${kernels} PRIVATE cuda_std_20)
    target_compile_options(${kernels} PRIVATE --expt-relaxed-constexpr)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${kernels}>)
  endif()

  _jaxkernels_add_lanes(${target} ${options} OPTIONS ${inherited} SOURCES ${sources} CHOOSER ${drivers})
endfunction()
