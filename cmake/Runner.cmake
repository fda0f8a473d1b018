# jaxkernels-run. It needs PJRT's header, which only the xla-cpu-pjrt wheel ships.
find_python_package(xla_plugins.xla_cpu_pjrt PJRT_FOLDER OPTIONAL)
set(BUILD_RUNNER OFF)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND EXISTS ${PJRT_FOLDER}/include/pjrt_c_api.h)
  set(BUILD_RUNNER ON)
endif()
message(STATUS "Building jaxkernels-run: ${BUILD_RUNNER}")
if(NOT BUILD_RUNNER)
  return()
endif()

# Under the path that it has in XLA, so that a program may use its own copy.
set(PJRT_HEADER ${PROJECT_BINARY_DIR}/include/xla/pjrt/c/pjrt_c_api.h)
configure_file(${PJRT_FOLDER}/include/pjrt_c_api.h ${PJRT_HEADER} COPYONLY NO_SOURCE_PERMISSIONS)
install(FILES ${PJRT_HEADER} DESTINATION ${INCLUDE_DESTINATION}/xla/pjrt/c COMPONENT package)

file(GLOB RUNNER_SOURCES CONFIGURE_DEPENDS csrc/runner/*.cc)
add_executable(jaxkernels-run ${RUNNER_SOURCES})
target_include_directories(jaxkernels-run SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(jaxkernels-run PRIVATE jaxkernels_options Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(jaxkernels-run PRIVATE $<$<CONFIG:Release>:-O1>)  # Its time is the plugin's.
# PJRT's arguments are meant to be left zero where they are not named. For Clang this must come last.
set_source_files_properties(${RUNNER_SOURCES} PROPERTIES
  COMPILE_OPTIONS -Wno-missing-field-initializers)
install(TARGETS jaxkernels-run RUNTIME DESTINATION ${LIB_DESTINATION} COMPONENT runner)
# A bundle takes them along.
install(FILES LICENSE NOTICE licenses/OpenBLAS.txt DESTINATION ${LIB_DESTINATION}/licenses
        COMPONENT runner)
