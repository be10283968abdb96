#include "runtime/target.h"

#include "base/bits.h"
#include "runtime/cuda.h"
#include "runtime/settings.h"
#include "runtime/toolchain.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

enum {
    OLDEST_ARCHITECTURE = 80,
    NEWEST_PORTABLE_ARCHITECTURE = 89,
    HOPPER = 90,
    SIMULATED_PROCESSORS = 4,
    TYPICAL_PROCESSORS = 132, /* of a GPU that is only named */
};

static const char *const vector_names[] = {
    [CPU_PORTABLE] = "portable", [CPU_AVX2] = "avx2", [CPU_AVX512] = "avx512"};

#if defined(__x86_64__)
static bool has_bits(unsigned word, unsigned bits)
{
    return (word & bits) == bits;
}

/* Linux gives a process the tile registers only when it asks. */
static bool may_use_amx(void)
{
#ifdef __linux__
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}

static CpuTarget detect_cpu(void)
{
    enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xE6, SAVES_TILES = 0x60000, AMX_BF16_TILE_INT8 = 1 << 22 | 3 << 24 };
    unsigned a, b, c, d, saved, unused;
    CpuTarget cpu = {.vectors = CPU_PORTABLE};
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_bits(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return cpu;
    __asm__("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    if (!has_bits(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
        !has_bits(b, bit_AVX2 | bit_BMI2))
        return cpu;
    cpu.vectors = CPU_AVX2;
    if (!has_bits(saved, SAVES_ZMM) || !has_bits(b, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ))
        return cpu;
    cpu.vectors = CPU_AVX512;
    cpu.has_vnni = has_bits(c, bit_AVX512VNNI);
    cpu.has_amx = has_bits(d, AMX_BF16_TILE_INT8) && has_bits(saved, SAVES_TILES) && may_use_amx();
    cpu.has_bf16 = a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && has_bits(a, bit_AVX512BF16);
    return cpu;
}
#else
static CpuTarget detect_cpu(void)
{
    return (CpuTarget){.vectors = CPU_PORTABLE};
}
#endif

static bool skip_prefix(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);
    bool matches = strncmp(*text, prefix, length) == 0;
    *text += matches ? length : 0;
    return matches;
}

/* Reads such as "avx2" and "avx512+bf16+vnni". */
static bool parse_cpu(const char *name, CpuTarget *cpu)
{
    *cpu = (CpuTarget){0};
    while (!skip_prefix(&name, vector_names[cpu->vectors]))
        if (cpu->vectors++ == CPU_AVX512)
            return false;
    if (cpu->vectors == CPU_AVX512) {
        cpu->has_bf16 = skip_prefix(&name, "+bf16");
        cpu->has_vnni = skip_prefix(&name, "+vnni");
        cpu->has_amx = skip_prefix(&name, "+amx");
    }
    return *name == '\0';
}

static Target name_cpu(CpuTarget cpu)
{
    Target target = {.backend = BACKEND_CPU, .cpu = cpu};
    snprintf(target.name, sizeof target.name, "%s%s%s%s", vector_names[cpu.vectors],
             cpu.has_bf16 ? "+bf16" : "", cpu.has_vnni ? "+vnni" : "", cpu.has_amx ? "+amx" : "");
    return target;
}

static Target interpreter(void)
{
    return (Target){.backend = BACKEND_INTERP, .name = "interp"};
}

static Target fall_back_to_interpreter(Context *context)
{
    static atomic_bool has_warned; /* global, so that a process is told once and not for each kernel */
    if (!atomic_exchange(&has_warned, true))
        warn_at(context, NO_SPAN,
                "there is no C compiler (%s), so kernels run in the interpreter, which is far slower. "
                "Install gcc "
                "or clang, or name one with TILEC_CC",
                setting("TILEC_CC") ? "TILEC_CC names no program" : "no cc, gcc or clang on the PATH");
    return interpreter();
}

static Target choose_cpu(Context *context, const char *name, bool is_for_text)
{
    CpuTarget own = detect_cpu(), cpu = own;
    name = name ? name : setting("TILEC_CPU");
    if (name != NULL && strcmp(name, "native") != 0 && !parse_cpu(name, &cpu))
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "'%s' is not a target: a CPU is native, avx512, avx2 or portable, and a GPU such as sm_90",
                name);
    if (is_for_text)
        return name_cpu(cpu);
    if (cpu.vectors > own.vectors || cpu.has_bf16 > own.has_bf16 || cpu.has_vnni > own.has_vnni ||
        cpu.has_amx > own.has_amx) {
        Target best = name_cpu(own);
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "this CPU cannot run %s code; it has %s", name,
                best.name);
    }
    return toolchain_find(context).program ? name_cpu(cpu) : fall_back_to_interpreter(context);
}

static int parse_architecture(Context *context, const char *name)
{
    const char *digits = name;
    char *end = NULL;
    long number = skip_prefix(&digits, "sm_") || skip_prefix(&digits, "sm") ? strtol(digits, &end, 10) : 0;
    if (number < OLDEST_ARCHITECTURE || number > 999 || (*end != '\0' && strcmp(end, "a") != 0))
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "'%s' is not a GPU that tilec compiles for: sm_80 or later", name);
    return (int)number;
}

static int shared_limit(int capability)
{
    return (capability == 80 || capability == 87   ? 163
            : capability >= 90 && capability < 120 ? 227
                                                   : 99)
           << 10;
}

/* Code for Hopper runs on Hopper alone, so later chips get the newest code that the driver carries
 * forward. */
static Target gpu_of_capability(BackendKind backend, int capability)
{
    Target target = {.backend = backend,
                     .architecture = capability > HOPPER ? NEWEST_PORTABLE_ARCHITECTURE : capability,
                     .shared_bytes = shared_limit(capability),
                     .processor_count = backend == BACKEND_SIM ? SIMULATED_PROCESSORS : TYPICAL_PROCESSORS};
    snprintf(target.name, sizeof target.name, "%s_%d", backend == BACKEND_SIM ? "sim" : "sm", capability);
    return target;
}

static const char *gpu_setting(void)
{
    return setting("TILEC_GPU") ? setting("TILEC_GPU") : setting("TRITON_OVERRIDE_ARCH");
}

static Target choose_simulator(Context *context, const char *name)
{
    const char *model = skip_prefix(&name, "sim_") ? string_printf(context, "sm_%s", name) : gpu_setting();
    return gpu_of_capability(BACKEND_SIM, model ? parse_architecture(context, model) : HOPPER);
}

static Target choose_gpu(Context *context, const char *name, tilec_device device, bool is_for_text)
{
    name = name ? name : gpu_setting();
    if (is_for_text && name != NULL)
        return gpu_of_capability(BACKEND_CUDA, parse_architecture(context, name));
    if (device.kind != TILEC_DEVICE_CUDA)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s is a GPU, but the tensors are on the CPU", name);
    tilec_device_info info = cuda_describe(context, device.index);
    if (info.capability < OLDEST_ARCHITECTURE)
        fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "%s is sm_%d, but tilec needs sm_80 or later",
                info.name, info.capability);
    int capability = name ? parse_architecture(context, name) : info.capability;
    if (capability > info.capability || (capability == HOPPER && info.capability != HOPPER))
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "%s is sm_%d, and cannot run %s code", info.name,
                info.capability, name);
    Target target = gpu_of_capability(BACKEND_CUDA, capability);
    target.shared_bytes = name ? MIN(target.shared_bytes, info.shared_bytes) : info.shared_bytes;
    target.processor_count = info.processors;
    return target;
}

static const char *backend_setting(Context *context)
{
    const char *name = setting("TILEC_BACKEND");
    if (name == NULL || strcmp(name, "cpu") == 0 || strcmp(name, "cuda") == 0)
        return NULL;
    if (strcmp(name, "interp") != 0 && strcmp(name, "sim") != 0)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN,
                "TILEC_BACKEND is '%s', but must be interp, sim or unset", name);
    return name;
}

Target target_choose(Context *context, const char *name, tilec_device device, bool is_for_text)
{
    name = name ? name : backend_setting(context);
    bool is_on_gpu = device.kind == TILEC_DEVICE_CUDA;
    if (name == NULL && !is_on_gpu && setting_is_on("TRITON_INTERPRET"))
        return interpreter();
    if (name == NULL ? is_on_gpu : strncmp(name, "sm_", 3) == 0)
        return choose_gpu(context, name, device, is_for_text);
    if (name != NULL && strcmp(name, "interp") == 0)
        return interpreter();
    if (name != NULL && (strcmp(name, "sim") == 0 || strncmp(name, "sim_", 4) == 0))
        return choose_simulator(context, name);
    return choose_cpu(context, name, is_for_text);
}
