/* What `tilec_device_query` tells, for the runtime's own use. */
#ifndef TILEC_RUNTIME_DEVICE_H
#define TILEC_RUNTIME_DEVICE_H

#include "base/context.h"

tilec_device_info describe_device(Context *context, tilec_device device);

#endif
