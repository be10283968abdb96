/* Keeps a product's packed operands for the thread's later programs, which mostly need the same ones.
 *
 * A tile that is fetched from memory which the kernel never writes is a function of a few scalars, and these
 * are its key. A table remembers the keys that went by. A tile is kept, in a ring of slots, once its key has
 * come back soon enough, or while kept tiles are paying for themselves; so one that is read only once never
 * leaves the nearest cache. */
#include "base/bits.h"
#include "cpu/dot.h"

enum { CACHE_BYTES = 1 << 20, MAX_SLOTS = 256, ENTRIES_PER_SLOT = 2, MAX_KEY_WORDS = 12 };

/* Counts, from the start of the launch. */
enum { LOOKUPS, KEPT, HITS, COUNT_WORDS };

/* An entry: which tile it was to be kept (0 if it was not), and then its key. */
enum { TICKET, KEY };

typedef struct OperandCache {
    int slot_count, entry_count;
    Value *counts; /* and after them, for each entry, the lookup that last came to it, or 0 */
    Value *entries, *slots;
} OperandCache;

typedef struct Key {
    Lowering *lowering;
    const Op *loop; /* the innermost `for` around the product, or NULL */
    Map seen;
    ValueList words;
    Value *hash; /* of the words that stay the same through that loop */
} Key;

static void add_word(Key *key, Value *scalar, bool is_hashed)
{
    const int64_t golden_ratio = -0x61C8864680B583EB;
    Builder *builder = key->lowering->builder;
    DType dtype = scalar->type->dtype;
    if (value_block(scalar) == builder->function->body) /* the same throughout the launch */
        return;
    if (!dtype_is_integer(dtype) && dtype != DTYPE_BOOL)
        scalar = build_bitcast(builder, scalar, &(Type){.dtype = integer_dtype(dtype_bits(dtype), false)});
    Value *word = build_cast(builder, scalar, DTYPE_I64);
    LIST_PUSH(builder->context, &key->words, word);
    if (is_hashed)
        key->hash =
            build_with_integer(builder, OP_MUL, build_binary(builder, OP_ADD, key->hash, word), golden_ratio);
}

static void add_scalars(Key *key, const Value *value)
{
    if (map_get_pointer(&key->seen, value) != NULL || key->words.count > MAX_KEY_WORDS)
        return;
    map_put_pointer(key->lowering->context, &key->seen, value, key);
    if (value->type->rank == 0)
        add_word(key, rewritten(&key->lowering->rewriter, value),
                 key->loop == NULL || !op_contains(key->loop, value_block(value)));
    for (int i = 0; value->type->rank > 0 && i < value->op->operand_count; i++)
        add_scalars(key, value->op->operands[i]);
}

/* What is not needed of a tile is not packed, so the extents count too. */
static Key key_of(const Product *product, const Value *tile)
{
    Lowering *lowering = product->lowering;
    Key key = {lowering, product->op->parent->parent, .hash = build_i64(lowering->builder, 0)};
    while (key.loop != NULL && key.loop->opcode != OP_FOR)
        key.loop = key.loop->parent->parent;
    add_scalars(&key, tile);
    for (int axis = 0; axis < tile->type->rank; axis++)
        add_word(&key, needed_extent(lowering, tile, tile->type, axis), false);
    return key;
}

/* A loop's steps take consecutive entries, and so cannot push each other out. */
static Value *entry_number(const Key *key, const OperandCache *cache)
{
    Builder *builder = key->lowering->builder;
    Value *number =
        build_with_integer(builder, OP_SHR, key->hash, 64 - log2_of((uint64_t)cache->entry_count));
    if (key->loop != NULL) {
        Value *step = rewritten(&key->lowering->rewriter, key->loop->blocks[0]->arguments.items[0]);
        number = build_binary(builder, OP_ADD, number, build_cast(builder, step, DTYPE_I64));
    }
    return build_with_integer(builder, OP_AND, number, cache->entry_count - 1);
}

static Value *add_to_count(Builder *builder, const OperandCache *cache, int which, Value *condition)
{
    Value *index = build_i64(builder, which);
    Value *count = build_binary(builder, OP_ADD, load_word(builder, cache->counts, index),
                                build_cast(builder, condition, DTYPE_I64));
    store_word(builder, cache->counts, index, count);
    return count;
}

/* Puts the key in its entry, and tells whether it was there. */
static Value *replace_key(Builder *builder, Value *entry, const Key *key)
{
    Value *same = build_bool(builder, true);
    for (int i = 0; i < key->words.count; i++) {
        Value *word = key->words.items[i],
              *old = exchange_word(builder, entry, build_i64(builder, KEY + i), word);
        same = build_binary(builder, OP_AND, same, build_binary(builder, OP_EQ, old, word));
    }
    return same;
}

static Value *is_within(Builder *builder, Value *now, Value *then, int distance)
{
    return build_binary(
        builder, OP_AND, build_with_integer(builder, OP_NE, then, 0),
        build_with_integer(builder, OP_LE, build_binary(builder, OP_SUB, now, then), distance));
}

/* Gives the tile's ticket, or 0 if it is not to be kept. A slot is trusted for `lifetime` more tickets. */
static Value *find_ticket(const OperandCache *cache, const Key *key, int lifetime, Value **is_hit)
{
    Builder *builder = key->lowering->builder;
    Value *number = entry_number(key, cache), *zero = build_i64(builder, 0);
    Value *entry = build_offset(builder, cache->entries,
                                build_with_integer(builder, OP_MUL, number, KEY + key->words.count));
    Value *now = add_to_count(builder, cache, LOOKUPS, build_bool(builder, true));
    Value *then =
        exchange_word(builder, cache->counts, build_with_integer(builder, OP_ADD, number, COUNT_WORDS), now);
    Value *same = build_binary(builder, OP_AND, replace_key(builder, entry, key),
                               build_with_integer(builder, OP_NE, then, 0));
    Value *ticket = load_word(builder, entry, build_i64(builder, TICKET));
    Value *kept = load_word(builder, cache->counts, build_i64(builder, KEPT));
    *is_hit = build_binary(builder, OP_AND, same, is_within(builder, kept, ticket, lifetime));

    Value *recurs = build_binary(builder, OP_AND, same, is_within(builder, now, then, lifetime + 1));
    Value *pays = build_binary(builder, OP_LT, kept, add_to_count(builder, cache, HITS, *is_hit));
    Value *keeps = build_binary(builder, OP_AND, build_not(builder, *is_hit),
                                build_binary(builder, OP_OR, recurs, pays));
    ticket = build_select(builder, keeps, add_to_count(builder, cache, KEPT, keeps),
                          build_select(builder, *is_hit, ticket, zero));
    store_word(builder, entry, build_i64(builder, TICKET), ticket);
    return ticket;
}

static bool never_changes(const Lowering *lowering, const Value *tile)
{
    const TilePlan *plan = &lowering->plan.tiles[tile->id];
    return plan->is_fetched && !lowering->plan.has_fences &&
           !may_overlap(lowering->aliases, plan->sources, lowering->plan.written);
}

Lookup look_up_operand(const Product *product, const Value *tile, Value *room)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    int64_t bytes = element_count(tile->type) * dtype_bytes(tile->type->dtype);
    int slot_count = (int)MIN(CACHE_BYTES / bytes, MAX_SLOTS);
    if (!is_on(lowering->target.disabled, REWRITE_REUSE_OPERANDS) || !never_changes(lowering, tile) ||
        slot_count < 2 * product->batch.most)
        return (Lookup){room};
    Key key = key_of(product, tile);
    if (key.words.count > MAX_KEY_WORDS)
        return (Lookup){room};
    remark(lowering->context, product->op->span, "keeps packed operands of %s that its thread needs again",
           type_text(lowering->context, tile->type));
    OperandCache *cache = NEW(lowering->context, OperandCache);
    *cache = (OperandCache){slot_count, ENTRIES_PER_SLOT * slot_count};
    cache->counts = allocate_lasting(lowering, key.hash->type, COUNT_WORDS + cache->entry_count);
    cache->entries =
        allocate_lasting(lowering, key.hash->type, (int64_t)cache->entry_count * (KEY + key.words.count));
    cache->slots = allocate_lasting(lowering, room->type->pointee, slot_count * bytes);
    LIST_PUSH(lowering->context, &lowering->operand_caches, cache);

    /* A slot must outlast the rest of the batch, each of whose steps may take another. */
    Value *is_hit, *ticket = find_ticket(cache, &key, slot_count - product->batch.most, &is_hit);
    Value *slot = build_with_integer(builder, OP_MUL,
                                     build_with_integer(builder, OP_AND, ticket, slot_count - 1), bytes);
    return (Lookup){build_select(builder, build_with_integer(builder, OP_EQ, ticket, 0), room,
                                 build_offset(builder, cache->slots, slot)),
                    is_hit};
}

void empty_operand_caches(Lowering *lowering, Value *resumes)
{
    Builder *builder = lowering->builder;
    for (int i = 0; i < lowering->operand_caches.count; i++) {
        const OperandCache *cache = lowering->operand_caches.items[i];
        Value *zero = build_i64(builder, 0), *all = build_i64(builder, COUNT_WORDS + cache->entry_count);
        Loop loop = begin_loop(lowering, build_select(builder, resumes, zero, all), 0, NULL);
        store_word(builder, cache->counts, loop.index, zero);
        end_loop(lowering, &loop);
    }
}
