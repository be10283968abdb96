# libtilec, shared and static, and what `cmake --install` puts in place.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(tilec_shared SHARED $<TARGET_OBJECTS:tilec_core>)
target_link_libraries(tilec_shared PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
set_target_properties(tilec_shared PROPERTIES EXPORT_NAME tilec VERSION ${PROJECT_VERSION} SOVERSION 0)

# An archive would offer every internal name to the linker, so this one holds a single object in which all but
# the API's names are local.
if(APPLE)
  set(hide_names "")  # its linker does so by itself
else()
  set(hide_names COMMAND ${CMAKE_OBJCOPY} --localize-hidden tilec_whole.o)
  # The pool's threads outlive a dlclose, so their code must too.
  target_link_options(tilec_shared PRIVATE LINKER:-z,nodelete)
endif()
add_custom_command(OUTPUT tilec_whole.o DEPENDS tilec_core COMMAND_EXPAND_LISTS VERBATIM
  COMMAND ${CMAKE_LINKER} -r -o tilec_whole.o $<TARGET_OBJECTS:tilec_core>
  ${hide_names})
add_library(tilec_static STATIC tilec_whole.o)
target_link_libraries(tilec_static INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})
set_target_properties(tilec_static PROPERTIES EXPORT_NAME static)

foreach(library tilec_shared tilec_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tilec LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
set_target_properties(tilec PROPERTIES EXPORT_NAME program)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilec)
install(TARGETS tilec_shared tilec_static tilec EXPORT tilec INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT tilec NAMESPACE tilec:: FILE tilecTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tilecConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/tilecConfig.cmake ${PROJECT_BINARY_DIR}/tilecConfigVersion.cmake DESTINATION ${package_folder})
install(FILES python/tilec/ops/kernels.py RENAME operations.py DESTINATION ${package_folder})

# The paths in tilec.pc are relative to itself, so that the prefix may be chosen late, or moved.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tilec.pc.in tilec.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilec.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
