/* Brings a product's operands into the form that its loops read: words of 32 or 64 bits, where a word of
 * narrower elements holds neighbours along the inner axis. */
#include "base/bits.h"
#include "cpu/dot.h"

static bool is_narrow(Operand operand)
{
    return dtype_bits(operand.type->dtype) < 32;
}

static int elements_per_word(Operand operand)
{
    return is_narrow(operand) ? 32 / dtype_bits(operand.type->dtype) : 1;
}

static const Type *type_of_words(Context *context, Operand operand)
{
    Type words = *operand.type;
    words.dtype = is_narrow(operand) ? DTYPE_U32 : words.dtype;
    words.shape[operand.inner_axis] /= elements_per_word(operand);
    return type_intern(context, words);
}

static Value *read_words(Scope *scope, const Operand *from, const Run *run)
{
    Builder *builder = scope->lowering->builder;
    if (!is_narrow(*from))
        return read_view(scope, from->view, from->type, run);
    int count = elements_per_word(*from), bits = dtype_bits(from->type->dtype);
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

/* A copy in words, in panels along `axis`. Narrow elements must not be adjacent along the inner axis
 * already. */
static Operand repack(Lowering *lowering, Operand from, int axis, int panel_width)
{
    Operand to = {from.tile, type_of_words(lowering->context, from), .inner_axis = from.inner_axis};
    to.view = allocate_panels(lowering, to.type, axis, panel_width, lowering->position);
    if (!is_narrow(from) && can_transpose(lowering, to.type, unit_axis(from.view, from.type), axis))
        transpose_view(lowering, to.type, from.view, to.view, from.tile);
    else
        emit_nest(&(Nest){lowering, to.type, to.type->shape[axis] > 1 ? axis : NO_AXIS, .needed = from.tile,
                          .visit = copy_words, .task = (Operand[]){from, to}});
    return to;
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
            axis == operand.inner_axis ? 1 : operand.view->strides[axis] / elements_per_word(operand);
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

/* Only an operand that could be borrowed is not in memory yet, and its load may have had to be stored after
 * all. */
static const View *operand_view(Lowering *lowering, const Op *op, int index)
{
    const Value *tile = op->operands[index];
    if (lowering->views[tile->id] != NULL)
        return lowering->views[tile->id];
    const Value *loaded = borrowed_load(op, index, lowering->plan.tiles, lowering->target);
    const View *view =
        lowering->views[loaded->id] != NULL ? lowering->views[loaded->id] : borrow_rows(lowering, loaded);
    return loaded == tile ? view : transposed(lowering->context, view);
}

Operand prepare_operand(Lowering *lowering, const Op *op, DotForm form, int index)
{
    const Value *tile = op->operands[index];
    bool is_panels = index == form.panel_operand;
    int outer = is_panels ? form.lane_axis : form.row_axis,
        inner = is_panels ? form.row_axis : form.lane_axis;
    Operand operand =
        as_words(lowering, (Operand){tile, tile->type, operand_view(lowering, op, index), inner});
    if (is_narrow(operand) ||
        (is_panels && operand.view->strides[outer] != 1 && tile->type->shape[outer] > 1))
        operand = repack(lowering, operand, outer, is_panels ? form.panel_width : tile->type->shape[outer]);
    if (form.uses_amx && !is_panels && operand.view->strides[inner] != 1)
        operand = repack(lowering, operand, inner, operand.type->shape[inner]);
    return operand;
}
