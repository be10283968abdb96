/* The PTX of the ops that reach memory, other threads, the copy engine or the tensor cores. */
#include "gpu/ptx/printer.h"
#include "ir/hardware.h"

static const char *const space_names[] = {
    [SPACE_GLOBAL] = "global", [SPACE_SHARED] = "shared", [SPACE_LOCAL] = "local"};
static const char *const atomic_names[] = {
    [ATOMIC_ADD] = "add", [ATOMIC_MIN] = "min", [ATOMIC_MAX] = "max",      [ATOMIC_AND] = "and",
    [ATOMIC_OR] = "or",   [ATOMIC_XOR] = "xor", [ATOMIC_EXCHANGE] = "exch"};

/* ---- Memory ---- */

/* The qualifiers exclude each other, and each kind of access has its own. */
static const char *cache_qualifier(AccessAttributes access, bool writes)
{
    static const char *const reading[CACHE_WRITE_THROUGH + 1] = {
        [CACHE_ALL] = ".ca", [CACHE_GLOBAL] = ".cg", [CACHE_STREAMING] = ".cs", [CACHE_VOLATILE] = ".cv"};
    static const char *const writing[CACHE_WRITE_THROUGH + 1] = {[CACHE_GLOBAL] = ".cg",
                                                                 [CACHE_STREAMING] = ".cs",
                                                                 [CACHE_WRITE_BACK] = ".wb",
                                                                 [CACHE_WRITE_THROUGH] = ".wt"};
    static const char *const evictions[] = {"", ".L1::evict_first", ".L1::evict_last"};
    if (access.space != SPACE_GLOBAL || access.memory.is_volatile)
        return "";
    const char *policy = (writes ? writing : reading)[access.memory.cache];
    return policy != NULL ? policy : evictions[access.memory.eviction];
}

static const char *vector_qualifier(int count)
{
    return count == 8 ? ".v8" : count == 4 ? ".v4" : count == 2 ? ".v2" : "";
}

static void print_access(Printer *printer, const Op *op)
{
    AccessAttributes access = op->attributes.access;
    bool writes = op->opcode == OP_WRITE;
    int count = op->operand_count - 2;
    if (!writes && !is_constant(op->operands[1], 1))
        emit_moves(printer, count, op->results, op->operands + 2);
    emit(printer, "$p$s$s.$s$s$s.b$d ", op->operands[1], writes ? "st" : "ld",
         access.memory.is_volatile && access.space != SPACE_LOCAL ? ".volatile" : "",
         space_names[access.space], cache_qualifier(access, writes), vector_qualifier(count),
         dtype_bits(op->operands[2]->type->dtype));
    if (writes)
        emit(printer, "$a,$l;", count, op->operands + 2);
    else
        emit(printer, "$l,$a;", count, op->results);
}

/* Integers are signed only where that changes the result. */
static const char *atomic_type(Printer *printer, AtomicKind kind, DType dtype)
{
    if (kind != ATOMIC_ADD && kind != ATOMIC_MIN && kind != ATOMIC_MAX)
        return ptx_register_type(dtype);
    if (dtype_bits(dtype) == 16)
        return string_printf(printer->context, "noftz.%s", ptx_type(dtype));
    return ptx_type(kind == ATOMIC_ADD && dtype == DTYPE_I64 ? DTYPE_U64 : dtype);
}

static void print_atomic(Printer *printer, const Op *op)
{
    static const char *const orderings[] = {"relaxed", "acquire", "release", "acq_rel"};
    static const char *const scopes[] = {
        [SCOPE_DEVICE] = "gpu", [SCOPE_PROGRAM] = "cta", [SCOPE_SYSTEM] = "sys"};
    AccessAttributes access = op->attributes.access;
    AtomicKind kind = access.memory.atomic;
    int count = op->result_count;
    bool gives = op->opcode == OP_SWAP || kind == ATOMIC_EXCHANGE ||
                 access.memory.ordering == ORDER_ACQUIRE || access.memory.ordering == ORDER_ACQUIRE_RELEASE;
    for (int i = 0; i < count; i++) {
        bool is_used = printer->registers.last_uses[op->results[i]->id] != 0;
        if (is_used && !is_constant(op->operands[1], 1))
            emit(printer, "mov.$b $r,0;", op->results[i]);
        gives |= is_used;
    }
    emit(printer, "$p$s.$s.$s.$s.", op->operands[1], gives ? "atom" : "red",
         orderings[access.memory.ordering],
         scopes[access.space == SPACE_SHARED ? SCOPE_PROGRAM : access.memory.scope],
         space_names[access.space]);
    if (op->opcode == OP_SWAP) {
        emit(printer, "cas.$b $0,$a,$4,$3;");
        return;
    }
    emit(printer, "$s$s.$s ", atomic_names[kind], vector_qualifier(count),
         atomic_type(printer, kind, op->results[0]->type->dtype));
    if (count == 1)
        emit(printer, gives ? "$0,$a,$3;" : "$a,$3;");
    else if (gives)
        emit(printer, "$l,$a,$l;", count, op->results, count, op->operands + 2);
    else
        emit(printer, "$a,$l;", count, op->operands + 2);
}

static void print_copy(Printer *printer, const Op *op)
{
    AccessAttributes access = op->attributes.access;
    const char *cache = access.bytes == 16 && access.memory.cache != CACHE_ALL ? "cg" : "ca";
    bool is_counted = op->operands[2]->type->dtype != DTYPE_BOOL;
    bool is_masked = !is_counted && !is_constant(op->operands[2], 1);
    if (is_masked)
        emit(printer, "not.pred %t,$3;");
    emit(printer, "cp.async.$s.shared.global $a,[$r],$d", cache, op->operands[1], access.bytes);
    emit(printer, is_counted ? ",$3;" : is_masked ? ",%t;" : ";");
}

static void print_matrix_access(Printer *printer, const Op *op)
{
    const char *transposed = op->attributes.access.transposed ? ".trans" : "";
    if (op->opcode == OP_READ_MATRIX)
        emit(printer, "ldmatrix.sync.aligned.m8n8.x$d$s.shared.b16 $l,$a;", op->result_count, transposed,
             op->result_count, op->results);
    else
        emit(printer, "stmatrix.sync.aligned.m8n8.x$d$s.shared.b16 $a,$l;", op->operand_count - 1, transposed,
             op->operand_count - 1, op->operands + 1);
}

/* ---- Tensor cores ---- */

static const char *product_type(DType dtype)
{
    return dtype == DTYPE_F32 ? "tf32" : ptx_type(dtype);
}

static void print_mma(Printer *printer, const Op *op)
{
    ProductAttributes product = op->attributes.product;
    emit(printer, "mma.sync.aligned.m16n8k$d.row.col.$t.$s.$s.$t $l,$l,$l,$l;", 32 / dtype_bytes(product.a),
         product_type(product.a), product_type(product.b), 4, op->results, 4, op->operands, 2,
         op->operands + 4, 4, op->operands + 6);
}

static void print_wgmma(Printer *printer, const Op *op)
{
    ProductAttributes product = op->attributes.product;
    int count = op->result_count;
    const Value *accumulates = op->operands[count];
    bool a_is_shared = op->operand_count == count + 3;
    if (!is_constant(accumulates, 0))
        emit_moves(printer, count, op->results, op->operands);
    emit(printer, "wgmma.mma_async.sync.aligned.m64n$dk$d.$s.$s.$s $l,", 2 * count,
         32 / dtype_bytes(product.a), ptx_type(op->results[0]->type->dtype), product_type(product.a),
         product_type(product.b), count, op->results);
    if (a_is_shared)
        emit(printer, "$r,", op->operands[count + 2]);
    else
        emit(printer, "$l,", 4, op->operands + count + 2);
    emit(printer,
         defined_by(accumulates, OP_CONSTANT) ? is_constant(accumulates, 0) ? "$r,0" : "$r,1" : "$r,$r",
         op->operands[count + 1], accumulates);
    if (dtype_is_float(product.a))
        emit(printer, ",1,1");
    if (dtype_bits(product.a) == 16 && a_is_shared)
        emit(printer, ",$d", product.transposed_a);
    emit(printer, dtype_bits(product.a) == 16 ? ",$d;" : ";", product.transposed_b);
}

/* ---- TMA ---- */

/* PTX counts axes from the innermost. */
static void print_map_and_corner(Printer *printer, const Op *op, int rank)
{
    Value *corner[TENSOR_MAP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        corner[axis] = op->operands[3 + rank - 1 - axis];
    emit(printer, "[$r,$l]", op->operands[2], rank, corner);
}

static void print_tensor_copy(Printer *printer, const Op *op)
{
    SyncAttributes sync = op->attributes.sync;
    int rank = op->operand_count - (op->opcode == OP_TENSOR_LOAD ? 4 : 3);
    if (op->opcode == OP_TENSOR_LOAD) {
        emit(printer, "$pcp.async.bulk.tensor.$dd.shared::cluster.global.mbarrier::complete_tx::bytes [$1],",
             op->operands[1], rank);
        print_map_and_corner(printer, op, rank);
        emit(printer, ",[$r];", op->operands[3 + rank]);
        return;
    }
    emit(printer, "$pcp$s.async.bulk.tensor.$dd.global.shared::cta$s$s.bulk_group ", op->operands[1],
         sync.reduces ? ".reduce" : "", rank, sync.reduces ? "." : "",
         sync.reduces ? atomic_names[sync.atomic] : "");
    print_map_and_corner(printer, op, rank);
    emit(printer, ",[$1];");
}

static int tensor_map_element_code(DType dtype)
{
    static const int codes[DTYPE_COUNT] = {
        [DTYPE_I16] = 1, [DTYPE_U16] = 1,     [DTYPE_U32] = 2,  [DTYPE_I32] = 3,
        [DTYPE_U64] = 4, [DTYPE_POINTER] = 4, [DTYPE_I64] = 5,  [DTYPE_F16] = 6,
        [DTYPE_F32] = 7, [DTYPE_F64] = 9,     [DTYPE_BF16] = 10};
    return codes[dtype];
}

#define REPLACE(field, width) "tensormap.replace.tile." field ".global.b1024." width " [$1],"

static void print_write_tensor_map(Printer *printer, const Op *op)
{
    TensorMapFormat format = op->attributes.tensor_map;
    int skip = printer->label_count++;
    printer->writes_tensor_maps = true;
    emit(printer, "@!$r bra $$L$d;", op->operands[1], skip);
    for (int at = 0; at < TENSOR_MAP_BYTES; at += 16)
        emit(printer, "st.global.v2.b64 [$1+$d],{0,0};", at);
    emit(printer, REPLACE("global_address", "b64") "$3;" REPLACE("rank", "b32") "$d;", format.rank - 1);
    for (int axis = 0; axis < format.rank; axis++) {
        int inward = format.rank - 1 - axis;
        emit(printer, REPLACE("box_dim", "b32") "$d,$d;" REPLACE("element_stride", "b32") "$d,1;", inward,
             format.box[axis], inward);
        emit(printer, "max.s64 %td,$v,1; cvt.u32.u64 %tr,%td;" REPLACE("global_dim", "b32") "$d,%tr;",
             op->operands[3 + axis], inward);
        if (inward > 0)
            emit(printer, "mul.lo.s64 %td,$v,$d;" REPLACE("global_stride", "b64") "$d,%td;",
                 op->operands[3 + format.rank + axis], dtype_bytes(format.dtype), inward - 1);
    }
    emit(printer,
         REPLACE("elemtype", "b32") "$d;" REPLACE("swizzle_mode", "b32") "$d;" REPLACE("fill_mode",
                                                                                       "b32") "$d;",
         tensor_map_element_code(format.dtype), format.swizzle_bytes == 128 ? 3 : format.swizzle_bytes / 32,
         format.pads_with_nan);
    emit(printer,
         "fence.proxy.tensormap::generic.release.gpu; fence.proxy.tensormap::generic.acquire.gpu [$1],128; "
         "$$L$d:\n",
         skip);
}

/* ---- Waiting ---- */

static void print_mbarrier_arrive(Printer *printer, const Op *op)
{
    SyncAttributes sync = op->attributes.sync;
    int left = sync.count;
    if (sync.bytes != 0 && left-- > 0)
        emit(printer, "$pmbarrier.arrive.expect_tx.shared.b64 _,[$1],$d;", op->operands[1], sync.bytes);
    else if (sync.bytes != 0)
        emit(printer, "$pmbarrier.expect_tx.shared.b64 [$1],$d;", op->operands[1], sync.bytes);
    if (left > 1 && printer->architecture >= HOPPER)
        emit(printer, "$pmbarrier.arrive.shared.b64 _,[$1],$d;", op->operands[1], left);
    else
        while (left-- > 0)
            emit(printer, "$pmbarrier.arrive.shared.b64 _,[$1];", op->operands[1]);
}

static void print_wait(Printer *printer, const Op *op)
{
    static const char *const waits[] = {"cp.async.wait_group $d;", "wgmma.wait_group.sync.aligned $d;",
                                        "cp.async.bulk.wait_group.read $d;"};
    SyncAttributes sync = op->attributes.sync;
    emit(printer, sync.until_written ? "cp.async.bulk.wait_group $d;" : waits[sync.queue], sync.count);
    emit_moves(printer, op->result_count, op->results, op->operands);
}

static bool print_synchronisation(Printer *printer, const Op *op)
{
    static const char *const commits[] = {"cp.async.commit_group;", "wgmma.commit_group.sync.aligned;",
                                          "cp.async.bulk.commit_group;"};
    SyncAttributes sync = op->attributes.sync;
    switch (op->opcode) {
    case OP_NAMED_BARRIER:
        emit(printer, "bar.$s $1,$d;", sync.only_arrives ? "arrive" : "sync", sync.count);
        return true;
    case OP_SET_REGISTERS:
        emit(printer, "setmaxnreg.$s.sync.aligned.u32 $d;", sync.gives_back ? "dec" : "inc", sync.count);
        return true;
    case OP_COMMIT:
        emit(printer, commits[sync.queue]);
        return true;
    case OP_WAIT:
        print_wait(printer, op);
        return true;
    case OP_WGMMA_FENCE:
        emit_moves(printer, op->result_count, op->results, op->operands);
        emit(printer, "wgmma.fence.sync.aligned;");
        return true;
    case OP_MBARRIER_INIT:
        emit(printer, "$pmbarrier.init.shared.b64 [$1],$d;", op->operands[1], sync.count);
        return true;
    case OP_MBARRIER_INVALIDATE:
        emit(printer, "$pmbarrier.inval.shared.b64 [$1];", op->operands[1]);
        return true;
    case OP_MBARRIER_ARRIVE:
        print_mbarrier_arrive(printer, op);
        return true;
    case OP_MBARRIER_ARRIVE_AFTER_COPIES:
        emit(printer, "cp.async.mbarrier.arrive$s.shared.b64 [$1];", sync.only_arrives ? ".noinc" : "");
        return true;
    case OP_MBARRIER_WAIT:
        emit(printer, "$$L$d:\nmbarrier.$s_wait.parity.shared.b64 %t,[$1],$2; @!%t bra $$L$d;",
             printer->label_count, printer->architecture >= HOPPER ? "try" : "test", printer->label_count);
        printer->label_count++;
        return true;
    default:
        return false;
    }
}

/* ---- Everything ---- */

/* The ops whose text depends on nothing but their operands. */
static const char *const fixed_forms[OP_COUNT] = {
    [OP_BARRIER] = "bar.sync 0;",
    [OP_WARP_BARRIER] = "bar.warp.sync -1;",
    [OP_BALLOT] = "vote.sync.ballot.b32 $0,$1,-1;",
    [OP_ELECT] = "elect.sync _|$0,-1;",
};

static bool print_register_op(Printer *printer, const Op *op)
{
    static const char *const axes[] = {"x", "y", "z"};
    static const char *const shuffles[] = {
        [SHUFFLE_XOR] = "bfly", [SHUFFLE_INDEX] = "idx", [SHUFFLE_UP] = "up", [SHUFFLE_DOWN] = "down"};
    Opcode combiner = (Opcode)op->attributes.paired.opcode;
    switch (op->opcode) {
    case OP_THREAD_INDEX:
    case OP_PROGRAM_ID:
    case OP_PROGRAM_COUNT:
        emit(printer, "mov.u32 $0,%$s.$s;",
             op->opcode == OP_THREAD_INDEX ? "tid"
             : op->opcode == OP_PROGRAM_ID ? "ctaid"
                                           : "nctaid",
             axes[op->attributes.axis]);
        return true;
    case OP_ASYNC_FENCE:
        emit(printer, "fence.proxy.async$s;", op->attributes.sync.is_global ? "" : ".shared::cta");
        return true;
    case OP_SPACE_BASE:
        emit(printer, "mov.u32 $0,$$$s;", space_names[op->attributes.access.space]);
        return true;
    case OP_TENSOR_MAP:
        emit(printer, "mov.u64 %td,$$map$d; cvta.param.u64 $0,%td;", printer->tensor_map_count++);
        return true;
    case OP_SHUFFLE:
        emit(printer, "shfl.sync.$s.b32 $0,$r,$2,$d,-1;", shuffles[op->attributes.shuffle], op->operands[0],
             op->attributes.shuffle == SHUFFLE_UP ? 0 : 31);
        return true;
    case OP_WARP_REDUCE:
        emit(printer,
             combiner == OP_ADD || combiner == OP_MIN || combiner == OP_MAX ? "redux.sync.$s.$t $0,$r,-1;"
                                                                            : "redux.sync.$s.b32 $0,$r,-1;",
             op_info[combiner].text, op->operands[0]);
        return true;
    default:
        return false;
    }
}

bool print_machine_op(Printer *printer)
{
    static void (*const printers[OP_COUNT])(Printer *, const Op *) = {
        [OP_READ] = print_access,
        [OP_WRITE] = print_access,
        [OP_UPDATE] = print_atomic,
        [OP_SWAP] = print_atomic,
        [OP_COPY] = print_copy,
        [OP_READ_MATRIX] = print_matrix_access,
        [OP_WRITE_MATRIX] = print_matrix_access,
        [OP_MMA] = print_mma,
        [OP_WGMMA] = print_wgmma,
        [OP_TENSOR_LOAD] = print_tensor_copy,
        [OP_TENSOR_STORE] = print_tensor_copy,
        [OP_WRITE_TENSOR_MAP] = print_write_tensor_map,
    };
    const Op *op = printer->op;
    if (op->opcode == OP_ELECT && printer->architecture < HOPPER)
        emit(printer, "mov.u32 %tr,%laneid; setp.eq.u32 $0,%tr,0;");
    else if (fixed_forms[op->opcode] != NULL)
        emit(printer, fixed_forms[op->opcode]);
    else if (printers[op->opcode] != NULL)
        printers[op->opcode](printer, op);
    else
        return print_register_op(printer, op) || print_synchronisation(printer, op);
    return true;
}
