# What other projects build against: the public headers, XLA's, and a CMake package.
set(INCLUDE_DESTINATION ${LIB_DESTINATION}/include)
install(DIRECTORY csrc/jaxkernels DESTINATION ${INCLUDE_DESTINATION} COMPONENT package
        FILES_MATCHING PATTERN "*.h")

# What jaxkernels_add_operations compiles beside a user's operations. None of it is public.
install(DIRECTORY csrc/algorithms/core DESTINATION ${LIB_DESTINATION}/src/algorithms COMPONENT package)
install(DIRECTORY csrc/cuda/runtime DESTINATION ${LIB_DESTINATION}/src/cuda COMPONENT package)
install(DIRECTORY csrc/registry DESTINATION ${LIB_DESTINATION}/src COMPONENT package
        PATTERN specs EXCLUDE)
foreach(file cuda/tuning.h host/float_mode.h host/isa.cc host/isa.h host/isa_names.h
        host/lanes/batch.h host/lanes/driver.h host/lanes/pack.h host/lanes/simd.h
        host/operation.h host/parallel.cc host/parallel.h host/placement.h host/scratch.cc
        host/scratch.h host/tuning.h)
  get_filename_component(folder ${file} DIRECTORY)
  install(FILES csrc/${file} DESTINATION ${LIB_DESTINATION}/src/${folder} COMPONENT package)
endforeach()

# Users' kernels need these very headers: an older XLA rejects a handler built on newer ones.
install(DIRECTORY ${FFI_INCLUDE}/xla/ffi/api DESTINATION ${INCLUDE_DESTINATION}/xla/ffi
        COMPONENT package FILES_MATCHING PATTERN "*.h")
install(FILES LICENSE DESTINATION ${INCLUDE_DESTINATION}/xla COMPONENT package)  # XLA's is ours.

# What NVRTC includes in fused kernels. It is not for other projects.
install(DIRECTORY csrc/algorithms DESTINATION ${LIB_DESTINATION}/nvrtc COMPONENT package)
install(DIRECTORY csrc/cuda/fused/device csrc/cuda/fused/standard
        DESTINATION ${LIB_DESTINATION}/nvrtc/cuda/fused COMPONENT package)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)*" version "${version_line}")
include(CMakePackageConfigHelpers)
write_basic_package_version_file(jaxkernelsConfigVersion.cmake VERSION ${version}
                                 COMPATIBILITY AnyNewerVersion)
install(FILES cmake/package/jaxkernelsConfig.cmake cmake/package/jaxkernelsLanes.cmake
              cmake/package/jaxkernelsOperations.cmake
              ${PROJECT_BINARY_DIR}/jaxkernelsConfigVersion.cmake
        DESTINATION ${LIB_DESTINATION}/cmake COMPONENT package)
