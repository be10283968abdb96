/* Kernels that come from a source file, whose host is the file's own top level. */
#ifndef TILEC_RUNTIME_SCRIPT_H
#define TILEC_RUNTIME_SCRIPT_H

#include "file_host/file_host.h"
#include "runtime/objects.h"

typedef struct Script Script;

/* `text`, labelled with the path; or if that is NULL, the file. */
const Source *script_source(Context *context, const char *path, const char *text);

/* A fresh host in the context. It fills in lazily, so threads could not share one. An OBJECT argument's
 * handle is the text of an expression, which the host evaluates at the file's end. */
OpenHost script_open(Context *context, const Script *script, const FileKernel **kernel);

/* Text that changes whenever the kernel's file does. */
const char *script_identity(Context *context, const tilec_kernel *kernel);

/* Of kind DEFAULT unless the object is None, a number, a string or a dtype. */
tilec_value value_of_object(const tilec_object *object);

#endif
