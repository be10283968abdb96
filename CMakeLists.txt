cmake_minimum_required(VERSION 3.20)
project(tilec VERSION 0.1.0 LANGUAGES C)

option(TILEC_TESTS "Build the C tests" OFF)
option(TILEC_WERROR "Treat warnings as errors" OFF)
option(TILEC_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
set(TILEC_PYTHON "" CACHE STRING "Build the Python extension: 'inplace' into python/tilec, or 'wheel'")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_C_FLAGS)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The interpreter and the folder must round each operation on its own, as generated code does.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
if(TILEC_WERROR)
  add_compile_options(-Werror)
endif()
if(TILEC_SANITIZE)
  add_compile_definitions(TILEC_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/cli/[^/]*$")
file(GLOB prelude_files CONFIGURE_DEPENDS prelude/*.py)
add_custom_command(OUTPUT prelude.c DEPENDS ${prelude_files} cmake/embed_prelude.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/prelude -DOUTPUT=prelude.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_prelude.cmake)
add_library(tilec_core STATIC ${core_sources} prelude.c)
target_include_directories(tilec_core PUBLIC include PRIVATE src)
target_link_libraries(tilec_core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB program_sources CONFIGURE_DEPENDS src/cli/*.c)
if(program_sources)
  add_executable(tilec ${program_sources})
  target_include_directories(tilec PRIVATE src)
  target_link_libraries(tilec PRIVATE tilec_core)
endif()

if(NOT TILEC_PYTHON STREQUAL "wheel")
  include(cmake/install.cmake)
endif()

if(TILEC_PYTHON)
  include(cmake/python.cmake)
endif()

if(TILEC_TESTS)
  enable_testing()
  # Those in tests/tools are programs that pytest drives.
  file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c tests/tools/*.c)
  foreach(source IN LISTS test_sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE src)
    target_link_libraries(${name} PRIVATE tilec_core)
    if(name MATCHES "^test_")
      add_test(NAME ${name} COMMAND ${name})
    endif()
  endforeach()
  include(cmake/runtime_tests.cmake)
endif()
