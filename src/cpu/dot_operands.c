/* Brings a product's operands into the form that its loops read: words of 32 or 64 bits, where a word of
 * narrower elements holds neighbours along the inner axis. */
#include "base/bits.h"
#include "cpu/dot.h"

static bool is_narrow(Operand operand)
{
    return dtype_bits(operand.type->dtype) < 32;
}

int elements_per_word(const Type *type)
{
    return MAX(32 / dtype_bits(type->dtype), 1);
}

static const Type *type_of_words(Context *context, Operand operand)
{
    Type words = *operand.type;
    words.dtype = is_narrow(operand) ? DTYPE_U32 : words.dtype;
    words.shape[operand.inner_axis] /= elements_per_word(operand.type);
    return type_intern(context, words);
}

static Value *read_words(Scope *scope, const Operand *from, const Run *run)
{
    Builder *builder = scope->lowering->builder;
    if (!is_narrow(*from))
        return read_view(scope, from->view, from->type, run);
    int count = elements_per_word(from->type), bits = dtype_bits(from->type->dtype);
    Value *first = build_with_integer(builder, OP_MUL, run->index[from->inner_axis], count), *word = NULL;
    for (int i = 0; i < count; i++) {
        Run at = *run;
        at.index[from->inner_axis] = build_with_integer(builder, OP_ADD, first, i);
        Value *part = build_bitcast(builder, read_view(scope, from->view, from->type, &at),
                                    &(Type){.dtype = integer_dtype(bits, false)});
        part = build_with_integer(builder, OP_SHL, build_cast(builder, part, DTYPE_U32), (int64_t)bits * i);
        word = i == 0 ? part : build_binary(builder, OP_OR, word, part);
    }
    return word;
}

static void copy_words(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    const Operand *from = nest->task, *to = from + 1;
    write_view(scope, to->view, to->type, run, read_words(scope, from, run));
}

/* Narrow elements must not be adjacent along the inner axis already. */
static void repack(Lowering *lowering, Operand from, Operand to, int axis)
{
    if (!is_narrow(from) && can_transpose(lowering, to.type, unit_axis(from.view, from.type), axis))
        transpose_view(lowering, to.type, from.view, to.view, from.tile);
    else
        emit_nest(&(Nest){lowering, to.type, to.type->shape[axis] > 1 ? axis : NO_AXIS, .needed = from.tile,
                          .visit = copy_words, .task = (Operand[]){from, to}});
}

/* Elements that are adjacent along the inner axis are words already. */
static Operand as_words(Lowering *lowering, Operand operand)
{
    if (!is_narrow(operand) || unit_axis(operand.view, operand.type) != operand.inner_axis)
        return operand;
    Context *context = lowering->context;
    View *view = COPY_ARRAY(context, View, operand.view, 1);
    view->base = build_bitcast(lowering->builder, operand.view->base,
                               pointer_type(context, scalar_type(context, DTYPE_U32)));
    for (int axis = 0; axis < operand.type->rank; axis++)
        view->strides[axis] =
            axis == operand.inner_axis ? 1 : operand.view->strides[axis] / elements_per_word(operand.type);
    return (Operand){operand.tile, type_of_words(context, operand), view, operand.inner_axis};
}

static const View *transposed(Context *context, const View *view)
{
    View *turned = COPY_ARRAY(context, View, view, 1);
    turned->strides[0] = view->strides[1];
    turned->strides[1] = view->strides[0];
    turned->row_axis = 1 - view->row_axis;
    return turned;
}

/* Bytes for this step's operand, which last until its batch is multiplied. */
static Value *allocate_room(const Product *product, int64_t bytes)
{
    Lowering *lowering = product->lowering;
    const Type *byte = scalar_type(lowering->context, DTYPE_U8);
    if (product->batch.most == 1)
        return allocate_scratch(lowering, byte, bytes, lowering->position);
    return build_offset(lowering->builder, allocate_lasting(lowering, byte, product->batch.most * bytes),
                        build_with_integer(lowering->builder, OP_MUL, product->batch.place, bytes));
}

static Value *room_for_tile(const Product *product, const Value *tile)
{
    return allocate_room(product, element_count(tile->type) * dtype_bytes(tile->type->dtype));
}

/* Where the operand can be read without being computed, or NULL. A load that could be borrowed may have had to
 * be stored after all. */
static const View *view_as_it_lies(const Product *product, int index)
{
    Lowering *lowering = product->lowering;
    const Value *tile = product->op->operands[index];
    const Value *loaded = borrowed_load(product->op, index, lowering->plan.tiles, lowering->target);
    if (lowering->views[tile->id] != NULL || loaded == NULL)
        return lowering->views[tile->id];
    const View *view = lowering->views[loaded->id];
    if (view != NULL && product->batch.most > 1)
        return NULL;
    if (view == NULL) {
        int rows = loaded->type->shape[1 - lowering->plan.tiles[loaded->id].natural_axis];
        Value *room = room_for_tile(product, loaded);
        view = borrow_rows(lowering, loaded, room, allocate_room(product, rows * (int64_t)sizeof(uint64_t)));
    }
    return loaded == tile ? view : transposed(lowering->context, view);
}

static int outer_axis(const Product *product, Operand operand)
{
    return product->form.lane_axis + product->form.row_axis - operand.inner_axis;
}

/* The axis along which the product must find an operand's words adjacent, or NO_AXIS if any will do. */
static int required_axis(const Product *product, Operand operand)
{
    return operand.inner_axis == product->form.row_axis ? product->form.lane_axis
           : product->form.uses_amx                     ? operand.inner_axis
                                                        : NO_AXIS;
}

static bool is_ready(const Product *product, Operand operand)
{
    int axis = required_axis(product, operand);
    return !is_narrow(operand) &&
           (axis == NO_AXIS || operand.view->strides[axis] == 1 || operand.type->shape[axis] == 1);
}

/* Words at an address, adjacent along an axis. */
static Operand words_at(const Product *product, Operand operand, Value *address, int axis)
{
    const Type *words = type_of_words(product->lowering->context, operand);
    View *view = view_at(product->lowering, address, words, axis);
    if (operand.inner_axis == product->form.row_axis)
        cut_into_panels(view, words, axis, product->form.panel_width);
    return (Operand){operand.tile, words, view, operand.inner_axis};
}

/* Fills `to`, whose words are adjacent along `axis`, by the fewest copies. */
static void pack(const Product *product, Operand from, Operand to, int axis)
{
    Lowering *lowering = product->lowering;
    int natural = lane_axis_of(lowering, from.tile), outer = outer_axis(product, from);
    if (from.view == NULL && (!is_narrow(from) || (axis == from.inner_axis && natural == axis))) {
        store_tile(lowering, from.tile,
                   is_narrow(from) ? view_at(lowering, to.view->base, from.type, axis) : to.view);
        return;
    }
    if (from.view == NULL)
        from.view = keep_tile(lowering, from.tile, lowering->position);
    from = as_words(lowering, from);
    if (is_narrow(from) && axis != outer) {
        Value *room = allocate_scratch(lowering, to.type, element_count(to.type), lowering->position);
        Operand paired = words_at(product, from, room, outer);
        repack(lowering, from, paired, outer);
        from = paired;
    }
    repack(lowering, from, to, axis);
}

/* Where any axis will do, it is the one that takes least work. */
static int packing_axis(const Product *product, Operand operand)
{
    int axis = required_axis(product, operand), natural = lane_axis_of(product->lowering, operand.tile);
    if (axis != NO_AXIS)
        return axis;
    return !is_narrow(operand) || (operand.view == NULL && natural == operand.inner_axis)
               ? natural
               : outer_axis(product, operand);
}

Operand prepare_operand(const Product *product, int index)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    const Value *tile = product->op->operands[index];
    Operand operand = {tile, tile->type, view_as_it_lies(product, index),
                       index == product->form.panel_operand ? product->form.row_axis
                                                            : product->form.lane_axis};
    if (operand.view != NULL && is_ready(product, as_words(lowering, operand)))
        return as_words(lowering, operand);

    int axis = packing_axis(product, operand);
    Lookup found = look_up_operand(product, tile, room_for_tile(product, tile));
    Operand packed = words_at(product, operand, found.address, axis);
    packed.was_packed = found.is_hit;
    Guard unless_found =
        begin_guard(lowering, found.is_hit != NULL ? build_not(builder, found.is_hit) : NULL);
    pack(product, operand, packed, axis);
    end_guard(lowering, unless_found);
    return packed;
}
