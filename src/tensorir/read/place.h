/* Reading statements: where they go, and what the files that read them share. */
#ifndef TILEC_TENSORIR_READ_PLACE_H
#define TILEC_TENSORIR_READ_PLACE_H

#include "tensorir/access.h"
#include "tensorir/read/reader.h"

/* A block being read. */
typedef struct OpenBlock {
    TirStmt *block;
    bool has_reads, has_writes;
} OpenBlock;

/* Where statements go. */
typedef struct Place {
    Reader *reader;
    TirFunction *function;
    TirStmts *statements;
    OpenBlock *open;        /* the nearest block */
    bool is_in_block;       /* directly: with no loop or branch in between */
    TirExprs loops;         /* between that block and here */
    TirStmts *around_loop;  /* the list that ends with the nearest loop */
    TirExpr *skips, *stops; /* that loop's flags, if it has a `continue` or a `break` */
    int nesting;
    int *statement_count;
} Place;

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* ---- nests.c ---- */

bool is_call_of(const Call *call, const char *name);
TirStmt *add_statement(Place *place, TirStmt *statement);
Place place_inside(Place place, TirStmts *statements, Span span);

/* If `node` calls something of the language, evaluates the arguments. */
bool read_call(Reader *reader, const Node *node, const char *const *names, Call *call);

/* Gives the names in `target` to the variables and buffers among `item` that have none yet. */
void name_and_assign(Reader *reader, const Node *target, Item item);
void name_variables(Reader *reader, const Node *target, TirExprs variables);
void read_for(Place place, const Node *node);

/* T.launch_thread opens a bound loop round the statements after it, or under it. */
void read_launch(Place *place, const Node *target, const Call *call);
TirStmt *block_for(const Place *place, const Call *call);
void read_axes(Place *place, const Node *target, const Call *call);
void read_with(Place place, const Node *node);
void read_regions(Place *place, const Call *call);
void read_old_binding(Place *place, const Call *call);
void note_sizes(const TirBuffer *buffer);
TirBuffer *read_match(Place *place, const Call *call);
void allocate_here(Place *place, TirBuffer *buffer);
TirBuffer *read_allocation(Place *place, const Call *call);

/* ---- statements.c ---- */

bool is_declaration(Item item);
void read_suite(Place place, NodeList suite);

/* `break` and `continue` set flags, which guard the rest of the loop. */
void read_loop_body(Place place, NodeList suite);

#endif
