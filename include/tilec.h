/* tilec: a compiler for tile kernels. This header is the whole public C API. */
#ifndef TILEC_H
#define TILEC_H

#ifdef __cplusplus
extern "C" {
#endif

/* What a call reports. The numbers never change; later releases may add more. */
typedef enum tilec_status {
    TILEC_OK = 0,
    TILEC_ERROR_SYNTAX = 1,        /* the source is not Python */
    TILEC_ERROR_COMPILE = 2,       /* the kernel breaks a rule of its language */
    TILEC_ERROR_STATIC_ASSERT = 3, /* a compile-time assertion of the kernel failed */
    TILEC_ERROR_UNSUPPORTED = 4,   /* a valid program that tilec or the target cannot run */
    TILEC_ERROR_RESOURCES = 5,     /* the kernel needs more than the device, or a limit, allows */
    TILEC_ERROR_ARGUMENT = 6,      /* the caller passed something wrong */
    TILEC_ERROR_ENVIRONMENT = 7,   /* a device, driver, compiler or file is missing or failed */
    TILEC_ERROR_KERNEL = 8,        /* the kernel went wrong while it ran */
    TILEC_ERROR_HOST = 9,          /* a callback of the caller reported a failure */
    TILEC_ERROR_MEMORY = 10,       /* out of memory */
    TILEC_ERROR_INTERNAL = 11,     /* a fault in tilec itself */
} tilec_status;

#ifdef __cplusplus
}
#endif

#endif
