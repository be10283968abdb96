# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(softmax C)
find_package(tilec 0.1 REQUIRED)

add_executable(softmax softmax.c)
target_link_libraries(softmax PRIVATE tilec::tilec)

add_executable(softmax_static softmax.c)
target_link_libraries(softmax_static PRIVATE tilec::static)
