/* What the checker's passes share: the places where a fault can show, and the code that records one. */
#ifndef TILEC_CHECK_SITES_H
#define TILEC_CHECK_SITES_H

#include "check/check.h"
#include "ir/rewriter.h"

/* With what each keeps in the state's details. */
typedef enum FaultKind {
    FAULT_ADDRESS,    /* the address; and what it would be if no 32-bit arithmetic had wrapped */
    FAULT_HINT,       /* the element; and the one before it along the axis */
    FAULT_ASSUMPTION, /* nothing */
    FAULT_DIVISION,   /* the site of the division whose result is used here */
    FAULT_PADDING,    /* the site of the load whose padding is stored here */
} FaultKind;

typedef struct Site {
    FaultKind kind;
    const Op *op;
    const Type *lanes;
    int parameter; /* that an address should lie in */
} Site;

struct Checks {
    const Function *function; /* as it was given */
    LIST(Site) sites;
};

/* Returns the site's number. */
int add_site(Checks *checks, Site site);

/* Loads a word of the state, as a u64. */
Value *build_state_load(Builder *builder, size_t offset);

/* Reduces every axis. */
Value *build_whole_reduction(Builder *builder, Opcode combiner, Value *tile);

/* Records the first lane that is `bad`, unless a fault is recorded already. The details, which may be NULL,
 * are integers in the shape of `bad`. Returns whether no lane is bad. */
Value *build_fault_test(Builder *builder, int site, Value *bad, Value *first_detail, Value *second_detail);

/* The passes. Each takes a function that has the state's parameter. */
Function *check_addresses(const Function *function, Checks *checks);
Function *check_claims(const Function *function, Checks *checks);
Function *check_divisions(const Function *function, Checks *checks);
Function *check_padding(const Function *function, Checks *checks);

static inline bool is_access(const Op *op)
{
    return op->opcode == OP_LOAD || op->opcode == OP_STORE || op->opcode == OP_ATOMIC ||
           op->opcode == OP_COMPARE_AND_SWAP;
}

#endif
