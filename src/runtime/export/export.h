/* Ahead-of-time builds: kernels as one C file and its header, which need nothing of tilec's.
 *
 * Each function of the output has one or more *versions*, and each version is compiled for every target. A
 * version is the variant that a sample call would get, behind tests of the facts that it was specialised for.
 * After those come the same versions with no facts, so that any arguments find one:
 *
 *     if (a3 <= 4096 && (uintptr_t)a0 % 16 == 0 && a0 != a1)     the condition, then the facts
 *         ... run version 0
 *     if (a3 <= 4096)
 *         ... run version 0, unspecialised
 *     return TILEC_RUN_NO_VERSION;
 *
 * The C that every output shares is in support/. */
#ifndef TILEC_RUNTIME_EXPORT_EXPORT_H
#define TILEC_RUNTIME_EXPORT_EXPORT_H

#include "runtime/compile.h"
#include "runtime/decorators.h"

/* What differs between the CPU and the GPU. The generated code that calls a piece has `run`, `needed` (not
 * NULL when only the scratch size is wanted), `arguments`, `grid` and `machine` in scope. */
typedef struct Exporter {
    const char *support; /* C text: `Machine`, `examine_machine`, and whatever the pieces call */

    /* Appends `static int NAME(run, needed, arguments, grid, machine)`, which returns a status, or
     * NOT_THIS_ONE if the machine or the plan's guard rules it out. */
    void (*append_piece)(Text *source, const char *name, const Compilation *compilation);
} Exporter;

extern const Exporter cpu_exporter, gpu_exporter;

#define PIECE_PARAMETERS                                                                                   \
    "const tilec_run *run, size_t *needed, const uint64_t *arguments, const int64_t *grid, const Machine " \
    "*machine"

/* Names in a function's grids and conditions that are not its kernel's. They become its last parameters. */
typedef LIST(const char *) ExtraNames;

/* A Python expression over a call's integers, as C over `a0`, `a1`... for its leaves and then its extra
 * names. */
const char *condition_in_c(Context *context, const Binding *binding, ExtraNames *extras, const char *text);

/* The same for a grid, as three expressions with commas between. */
const char *grid_in_c(Context *context, const Binding *binding, ExtraNames *extras, const char *text);

/* The same for a heuristic's rule, which has no extra names. NULL if constants alone decide it. */
const char *heuristic_in_c(const Decorators *decorators, int index, const Binding *binding);

typedef struct Build {
    Context *context;
    tilec_build_request request;
    tilec_report **report;
    bool has_reported; /* the failure is in the report already */
    const Exporter *exporter;
    tilec_build_entry *entries; /* of today's size, each with its function's name */
    Compilation compilation;
    Text source, header;
    Map pieces; /* from what a piece holds to its name, so that none appears twice */
    char *results[2];
} Build;

/* Ends the build if a call that has made its own report failed. */
void build_pass_on(Build *build, tilec_status status);

/* Binds the call for one of the build's targets. */
void build_bind(Build *build, tilec_kernel *kernel, const tilec_call *call, size_t target, Binding *binding);

/* Compiles into `build->compilation`. If the kernel `may_lose` as a configuration does in tuning, and does,
 * returns false. */
bool build_compile(Build *build, const Binding *binding, bool may_lose);

typedef struct Version {
    tilec_build_entry entry; /* with all that its kernel's decorators supply */
    const char *test;        /* NULL, or in C: whether they would supply just that */
    bool may_lose;           /* it is left out where it does not compile */
    bool is_last_resort;     /* it is compiled only for any arguments, so comes after all that have facts */
} Version;

typedef LIST(Version) Versions;

/* Adds the versions that an entry stands for, and to `body` the declarations that their tests need. */
void add_versions(Build *build, const tilec_build_entry *entry, Versions *versions, Text *body);

typedef struct CParameter {
    const char *name; /* the kernel's; in the source they are `a0`, `a1`... */
    tilec_dtype dtype;
    bool is_pointer, is_written;
    bool is_implied; /* it can have only one value, so callers do not give it */
    int multiple;    /* if not 0, callers must give a multiple of this */
} CParameter;

typedef LIST(CParameter) Signature;

/* A parameter for each leaf. */
Signature signature_of(Context *context, const Binding *binding);

/* These two append `static int choose_for_NAME(size_t *needed, const tilec_run *run, ...)`, and return the
 * rest of its parameters. */
Signature append_versions(Build *build, const tilec_build_entry *entries, int count);
Signature append_tensorir(Build *build, const tilec_build_entry *entry);

/* Appends that function up to its opening brace. */
void append_chooser_head(Build *build, const char *name, Signature signature);

/* Appends what callers see of it, to the source and to the header. */
void append_public_functions(Build *build, const char *name, Signature signature);

/* `support` is the C text that comes before it. */
bool can_name_function(Context *context, const char *name, const char *support);

#endif
