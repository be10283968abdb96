/* `tilec info`: the devices, and why one cannot be used. */
#include "options.h"

#include <stdio.h>

static void show_device(const char *label, const tilec_device_info *info)
{
    printf("%-8s%s\n        target %s, %d %s\n", label, info->name, info->target, info->processors,
           info->capability != 0 ? "multiprocessors" : "threads");
    printf("        %s\n", info->toolchain[0] != '\0' ? info->toolchain : "no C compiler");
}

static void show_device_as_json(const char *label, const tilec_device_info *info)
{
    printf("{\"device\": \"%s\", \"name\": ", label);
    print_json_string(info->name);
    printf(", \"target\": \"%s\", \"processors\": %d, \"toolchain\": ", info->target, info->processors);
    print_json_string(info->toolchain);
    putchar('}');
}

void info_command(const Options *options)
{
    bool is_json = options->json != NULL;
    tilec_device_info info = {.struct_size = sizeof info};
    tilec_report *report;
    settle(tilec_device_query((tilec_device){TILEC_DEVICE_CPU}, &info, &report), &report);
    printf(is_json ? "{\"version\": \"%s\", \"devices\": [" : "tilec %s\n", tilec_version());
    (is_json ? show_device_as_json : show_device)("cpu", &info);

    int16_t count = 0;
    for (; tilec_device_query((tilec_device){TILEC_DEVICE_CUDA, count}, &info, &report) == TILEC_OK;
         count++) {
        char label[16];
        snprintf(label, sizeof label, "cuda:%d", count);
        fputs(is_json ? ", " : "", stdout);
        (is_json ? show_device_as_json : show_device)(label, &info);
        tilec_report_free(report);
    }
    bool is_amiss = report->status != TILEC_ERROR_ARGUMENT; /* which only says that there are no more */
    if (is_json) {
        fputs(is_amiss ? "], \"cuda_fault\": " : "]", stdout);
        if (is_amiss)
            print_json_string(report->cause);
        puts("}");
    } else if (is_amiss) {
        printf("%-8s%s\n", "cuda", report->cause);
    }
    tilec_report_free(report);
}
