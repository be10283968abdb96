/* The API's questions about a device, and its plain memory. */
#include "runtime/device.h"
#include "base/bits.h"
#include "runtime/cuda.h"
#include "runtime/report.h"
#include "runtime/settings.h"
#include "runtime/target.h"
#include "runtime/threads.h"
#include "runtime/toolchain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

enum { CPU_ALIGNMENT = 256, REGISTERS_PER_BLOCK = 65536 };

static void name_processor(char *name, size_t size)
{
    struct utsname machine = {0};
    uname(&machine);
    snprintf(name, size, "%s", machine.machine);
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (file == NULL)
        return;
    for (char line[256]; fgets(line, sizeof line, file) != NULL && line[0] != '\n';) {
        const char *value = strstr(line, ": ");
        if (strncmp(line, "model name", strlen("model name")) == 0 && value != NULL)
            snprintf(name, size, "%.*s", (int)strcspn(value + 2, "\n"), value + 2);
    }
    fclose(file);
}

tilec_device_info describe_device(Context *context, tilec_device device)
{
    tilec_device_info info = {.struct_size = sizeof info};
    if (device.kind == TILEC_DEVICE_CUDA)
        info = cuda_describe(context, device.index);
    Target target = target_choose(context, NULL, device, false);
    snprintf(info.target, sizeof info.target, "%s", target.name);
    if (device.kind == TILEC_DEVICE_CUDA)
        return info;

    const char *compiler = toolchain_find(context).program;
    name_processor(info.name, sizeof info.name);
    snprintf(info.toolchain, sizeof info.toolchain, "%s", compiler ? compiler : "");
    threads_look_for_openmp();
    info.processors = (int)setting_integer(context, "TILEC_THREADS", threads_available(), 1, MAX_THREADS);
    if (target_is_gpu(&target)) {
        info.processors = target.processor_count;
        info.capability = target.architecture;
        info.shared_bytes = target.shared_bytes;
        info.registers = REGISTERS_PER_BLOCK;
    }
    return info;
}

typedef struct Query {
    tilec_device device;
    tilec_device_info *info;
} Query;

static void query(Context *context, void *argument)
{
    const Query *asked = argument;
    tilec_device_info info = describe_device(context, asked->device);
    copy_sized_out(asked->info, &info, sizeof info);
}

tilec_status tilec_device_query(tilec_device device, tilec_device_info *info, tilec_report **report)
{
    report_begin(report);
    return run_reporting(query, &(Query){device, info}, report);
}

tilec_status tilec_device_allocate(tilec_device device, size_t size, void **data, tilec_report **report)
{
    report_begin(report);
    *data = NULL;
    size = MAX(size, 1);
    if (device.kind != TILEC_DEVICE_CUDA)
        return posix_memalign(data, CPU_ALIGNMENT, size) == 0 ? TILEC_OK : report_no_memory(report);
    CudaScope scope;
    tilec_status status = cuda_enter(device.index, &scope, report);
    if (status != TILEC_OK)
        return status;
    CudaPointer memory = 0;
    status = cuda_report(report, cuda.allocate(&memory, size), "allocate memory on the GPU");
    cuda_leave(&scope);
    memcpy((void *)data, &memory, sizeof *data);
    return status;
}

void tilec_device_free(tilec_device device, void *data)
{
    CudaScope scope;
    if (device.kind != TILEC_DEVICE_CUDA) {
        free(data);
    } else if (data != NULL && cuda_enter(device.index, &scope, NULL) == TILEC_OK) {
        cuda.free((uintptr_t)data);
        cuda_leave(&scope);
    }
}

tilec_status tilec_device_copy(tilec_device device, void *stream, void *to, const void *from, size_t size,
                               tilec_report **report)
{
    report_begin(report);
    if (device.kind != TILEC_DEVICE_CUDA) {
        if (size > 0)
            memmove(to, from, size);
        return TILEC_OK;
    }
    CudaScope scope;
    tilec_status status = cuda_enter(device.index, &scope, report);
    if (status != TILEC_OK)
        return status;
    CudaResult result = size > 0 ? cuda.copy((uintptr_t)to, (uintptr_t)from, size, stream) : CUDA_OK;
    status = cuda_report(report, result ? result : cuda.stream_wait(stream), "finish the GPU's work");
    cuda_leave(&scope);
    return status;
}

tilec_status tilec_device_wait(tilec_device device, void *stream, tilec_report **report)
{
    return tilec_device_copy(device, stream, NULL, NULL, 0, report);
}
