# What two of the runtime's tests need beyond the library.

if(APPLE)  # which has neither NVIDIA's driver nor the linker's --wrap
  set_target_properties(test_driver test_allocation PROPERTIES EXCLUDE_FROM_ALL ON)
  set_tests_properties(test_driver test_allocation PROPERTIES DISABLED ON)
  return()
endif()

# A test that is linked with this finds it loaded already when the runtime opens the driver by name.
add_library(mock_driver SHARED tests/c/mock/driver.c)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY mock)
target_include_directories(mock_driver PRIVATE include src)
target_link_libraries(test_driver PRIVATE mock_driver)

foreach(function malloc calloc aligned_alloc posix_memalign free)
  target_link_options(test_allocation PRIVATE LINKER:--wrap=${function})
endforeach()
