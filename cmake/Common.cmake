# Sets `result` to a package's folder without importing it: scipy_openblas32 loads itself globally.
# With OPTIONAL, a missing package gives an empty result.
function(find_python_package name result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed AND NOT "OPTIONAL" IN_LIST ARGN)
    message(FATAL_ERROR "The build requirement ${name} is not installed for ${Python_EXECUTABLE}. "
                        "pyproject.toml lists them all.")
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

add_library(jaxkernels_options INTERFACE)
target_include_directories(jaxkernels_options INTERFACE ${PROJECT_SOURCE_DIR}/csrc)
target_compile_options(jaxkernels_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-math-errno;-ffp-contract=fast>")
# A lane's mask may be a bool or a vector, so conditions are joined with & and |.
target_compile_options(jaxkernels_options INTERFACE
  $<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-Wno-bitwise-instead-of-logical>)
if(JAXKERNELS_WERROR)
  target_compile_options(jaxkernels_options INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()
