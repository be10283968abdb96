# The extension module tilec._core: one binary for Python 3.10 and later.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB_RECURSE extension_sources CONFIGURE_DEPENDS python/extension/*.c)
add_library(tilec_python MODULE ${extension_sources})
target_compile_definitions(tilec_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(tilec_python PRIVATE tilec_core Python::Module)
set_target_properties(tilec_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so)
if(NOT APPLE)
  # A process may also load another libtilec, so the extension keeps its own copy to itself.
  target_link_options(tilec_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(TILEC_PYTHON STREQUAL "inplace")
  set_target_properties(tilec_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tilec)
elseif(TILEC_PYTHON STREQUAL "wheel")
  install(TARGETS tilec_python DESTINATION tilec COMPONENT wheel)
  install(DIRECTORY include/ DESTINATION tilec/include COMPONENT wheel)
  if(TARGET tilec)
    install(TARGETS tilec DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  endif()
else()
  message(FATAL_ERROR "TILEC_PYTHON is '${TILEC_PYTHON}', but must be 'inplace' or 'wheel'")
endif()
