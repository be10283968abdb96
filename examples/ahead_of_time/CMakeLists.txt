# A program whose kernels are built ahead of time. It needs an installed tilec to build, and none to run.
#
#     cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX [-DTARGETS=sm_90,sm_80] && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(transformer_block C)
find_package(tilec REQUIRED)

set(TARGETS avx512,avx2,portable CACHE STRING "The CPUs, or the GPUs, to build for")

set(linear kernels.py --kernel linear out=fp32[] x=fp32[] weights=fp32[] m=100 n=128 k=128 TILE=32
           --grid "cdiv(m, TILE), cdiv(n, TILE)")
tilec_add_kernels(kernels --target ${TARGETS}
  kernels.py --kernel layer_norm fp32[] fp32[] width=128 BLOCK=256 --grid rows --when "width <= BLOCK"
  --next ${linear} --name project residual=None GELU=False
  --next ${linear} --name project_gelu residual=None GELU=True
  --next ${linear} --name project_add residual=fp32[] GELU=False
  --next kernels.py --kernel attention fp32[] fp32[] length=100 heads=4 scale=1.0 HEAD=32 TILE=32
         --grid "cdiv(length, TILE), heads")

add_executable(block block.c)
target_link_libraries(block PRIVATE kernels m)
if(TARGETS MATCHES "^sm_")
  target_compile_definitions(block PRIVATE ON_GPU)
  target_link_libraries(block PRIVATE ${CMAKE_DL_LIBS})
endif()
