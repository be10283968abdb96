#include "runtime/dtypes.h"

#include <string.h>

const PublicDType public_dtypes[PUBLIC_DTYPE_COUNT] = {
    [TILEC_BOOL] = {DTYPE_BOOL, "u1", "int1"},
    [TILEC_INT8] = {DTYPE_I8, "i8", "int8"},
    [TILEC_INT16] = {DTYPE_I16, "i16", "int16"},
    [TILEC_INT32] = {DTYPE_I32, "i32", "int32"},
    [TILEC_INT64] = {DTYPE_I64, "i64", "int64"},
    [TILEC_UINT8] = {DTYPE_U8, "u8", "uint8"},
    [TILEC_UINT16] = {DTYPE_U16, "u16", "uint16"},
    [TILEC_UINT32] = {DTYPE_U32, "u32", "uint32"},
    [TILEC_UINT64] = {DTYPE_U64, "u64", "uint64"},
    [TILEC_FLOAT16] = {DTYPE_F16, "fp16", "float16"},
    [TILEC_BFLOAT16] = {DTYPE_BF16, "bf16", "bfloat16"},
    [TILEC_FLOAT32] = {DTYPE_F32, "fp32", "float32"},
    [TILEC_FLOAT64] = {DTYPE_F64, "fp64", "float64"},
    [TILEC_FLOAT8_E4M3] = {DTYPE_F8E4M3, "fp8e4nv", "float8e4nv"},
    [TILEC_FLOAT8_E5M2] = {DTYPE_F8E5M2, "fp8e5", "float8e5"},
    [TILEC_FLOAT8_E4M3_BIAS15] = {DTYPE_U8, "fp8e4b15", "float8e4b15"},
};

tilec_dtype dtype_named(const char *name)
{
    for (int i = TILEC_BOOL; i < PUBLIC_DTYPE_COUNT; i++)
        if (strcmp(name, public_dtypes[i].signature) == 0 || strcmp(name, public_dtypes[i].name) == 0)
            return (tilec_dtype)i;
    return TILEC_DTYPE_NONE;
}
