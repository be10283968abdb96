# The operations of `tilec.ops` as C functions, for float32 and blocks of 64 x 64.
#
#     cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX [-DTARGETS=sm_90] && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(operations C)
find_package(tilec REQUIRED)

set(TARGETS avx512,avx2,portable CACHE STRING "The CPUs, or the GPUs, to build for")

set(from ${tilec_OPERATIONS} --kernel)
set(reduce ${from} reduce_rows out=fp32[] x=fp32[] ends=int64[] WIDTH=1 SIDE=64 TILE=2048
           --grid "2 * block_row_count")
set(add ${from} add_to_rows out=fp32[] x=fp32[] y=fp32[] block_rows=int64[] y_width=1 SIDE=64 TILE=2048
        --grid "2 * blocks")
set(move ${from} move_blocks fp32[] fp32[] int64[] blocks_across=3 SIDE=64 ROWS=64 --grid blocks)
set(groups starts=int64[] picks=None n=128 k=128)
tilec_add_kernels(operations --target ${TARGETS}
  ${reduce} --name row_wise_sum IS_MAX=False
  --next ${reduce} --name row_wise_max IS_MAX=True
  --next ${add} --name row_wise_add SIGN=1
  --next ${add} --name row_wise_sub SIGN=-1
  --next ${move} --name to_sparse TO_DENSE=False
  --next ${move} --name to_dense TO_DENSE=True
  --next ${from} sum_columns --name column_sum fp32[] fp32[] height=100 width=128 row_stride=128 column_stride=1
         height_bits=None ROWS=32 COLUMNS=128 --reorder-sums --grid "cdiv(width, COLUMNS)"
  --next ${from} fill_group_tables --name group_gemm_args int32[] int64[] fp32[] fp32[] fp32[] ${groups}
         count=3 w_stride=128 GROUPS=128 --grid "cdiv(count, GROUPS)"
  --next ${from} map_padded_rows --name padding_mapping int64[] int64[] int64[] int64[] ROWS=128 --grid groups
  --next ${from} multiply_groups --name group_gemm fp32[] fp32[] fp32[] ${groups} "w_strides=(128,1)"
         count=3 rows=100 matrices=3 M=64 N=64 K=32 --grid "(rows // M + count) * cdiv(n, N)")

if(NOT TARGETS MATCHES "^sm_")
  add_executable(shift_rows shift_rows.c)
  target_link_libraries(shift_rows PRIVATE operations)
endif()
