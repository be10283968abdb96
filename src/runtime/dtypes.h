/* The API's element types, whose numbers never change, in the IR's terms. */
#ifndef TILEC_RUNTIME_DTYPES_H
#define TILEC_RUNTIME_DTYPES_H

#include "ir/type.h"

enum { PUBLIC_DTYPE_COUNT = TILEC_FLOAT8_E4M3_BIAS15 + 1 };

typedef struct PublicDType {
    DType dtype;
    const char *signature; /* as a signature spells it: "i32" */
    const char *name;      /* as the language does: "int32" */
} PublicDType;

extern const PublicDType public_dtypes[PUBLIC_DTYPE_COUNT];

/* Takes either spelling, or the one that Triton prints. TILEC_DTYPE_NONE if it is no element type. */
tilec_dtype dtype_named(const char *name);

#endif
