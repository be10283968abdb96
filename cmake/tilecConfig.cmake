# What find_package(tilec) gives: the libraries tilec::tilec and tilec::static, the program tilec::program, and
# tilec_add_kernels.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/tilecTargets.cmake)

# The kernels of the ready-made operations, for tilec_add_kernels.
set(tilec_OPERATIONS ${CMAKE_CURRENT_LIST_DIR}/operations.py)

# tilec_add_kernels(NAME WORD...)
#
# Makes NAME a static library of kernels that are built ahead of time, with the header NAME.h. The words are those
# of `tilec build`, whose files are found from the current source folder. The library needs nothing of tilec's.
function(tilec_add_kernels name)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels/${name})
  set(sources ${ARGN})
  list(FILTER sources INCLUDE REGEX "\\.py$")
  if(";${ARGN}" MATCHES ";--tuning-file[;=]([^;]+)")
    list(APPEND sources ${CMAKE_MATCH_1})
  endif()
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels)
  add_custom_command(OUTPUT ${stem}.c ${stem}.h DEPENDS ${sources} tilec::program VERBATIM
    COMMAND tilec::program build --output ${stem} ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  add_library(${name} STATIC ${stem}.c)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels)
  target_link_libraries(${name} PRIVATE m ${CMAKE_DL_LIBS})
endfunction()
