/* A *stream* is a load that is started well before its tile is needed, and lands in shared memory. Both ways
 * of pipelining choose their streams here. */
#ifndef TILEC_GPU_PRODUCTS_STREAMS_H
#define TILEC_GPU_PRODUCTS_STREAMS_H

#include "gpu/products/products.h"
#include "gpu/products/slices.h"
#include "opt/facts.h"

typedef struct Stream {
    const Op *load;     /* a `load`, or a `box_load` */
    const Type *buffer; /* for one tile */
} Stream;

typedef LIST(Stream) StreamList;

static inline bool is_load(const Op *op)
{
    return op != NULL && (op->opcode == OP_LOAD || op->opcode == OP_BLOCK_LOAD || op->opcode == OP_BOX_LOAD);
}

/* How many tiles of each stream a loop asks to have in shared memory; 1 for any other op, or a loop with no
 * product. */
int stages_of(const Function *function, const Op *loop, int limit);

/* Adds the op if it is a load that an asynchronous copy can do. */
void add_if_stream(Context *context, FactTable *facts, const Op *op, StreamList *streams);

/* Drops the streams that cannot run ahead in the territory, and returns the slice that the rest need. */
Slice *settle_streams(const Territory *territory, StreamList *streams);

/* NULL if the op is not among them. */
const Stream *find_stream(const StreamList *streams, const Op *op);

/* What a box brings; 0 for a stream of plain loads. */
int box_bytes(const Stream *stream);

/* The two ends of a stream. A box counts its bytes off at the mbarrier `full`. The second says what the load's
 * result becomes. */
void start_copy(Rewriter *rewriter, const Stream *stream, Value *buffer, Value *full);
void read_stream(Rewriter *rewriter, const Stream *stream, Value *buffer);

/* Adds the large stores that lie in a loop round a loop with a product, and that alone touch their memory. */
void add_lone_stores(const Function *function, Map *candidates);

/* The sum of all `allocate` ops. */
int64_t allocated_bytes(const Function *function);

/* Of the keys of `candidates`, turns the loads that TMA can do into `box_load`, and has it do the stores that
 * it can. Nothing else may touch what those write. */
Function *recover_boxes(const Function *function, const Map *candidates, Plan *plan, const Launch *launch);

/* Whether the lanes along an axis of `tile` in which `index < limit` fails reach only stores that it
 * masks. */
bool is_discarded_beyond(const Function *function, const Value *tile, int axis, const Value *index,
                         const Value *limit);

#endif
