/* Tiles in scratch memory: where they go, and how they are read, written and transposed. A vector may always
 * be read whole, even past a tile's end, since scratch has slack after its last tile. */
#include "base/bits.h"
#include "cpu/lowering.h"

static Value *scratch_at(Lowering *lowering, int64_t offset, const Type *element)
{
    Value *address = build_offset(lowering->builder, lowering->scratch, build_i64(lowering->builder, offset));
    return build_bitcast(lowering->builder, address,
                         pointer_type(lowering->context, element_type(lowering->context, element)));
}

Value *allocate_lasting(Lowering *lowering, const Type *element, int64_t count)
{
    int64_t begin = lowering->scratch_bytes;
    lowering->scratch_bytes += round_up(count * dtype_bytes(element->dtype), LINE_BYTES);
    LIST_PUSH(lowering->context, &lowering->regions, (Region){begin, lowering->scratch_bytes, INT32_MAX});
    return scratch_at(lowering, begin, element);
}

/* Takes the first gap that is large enough, so that the working set stays small. */
Value *allocate_scratch(Lowering *lowering, const Type *element, int64_t count, int last_use)
{
    int64_t bytes = round_up(count * dtype_bytes(element->dtype), LINE_BYTES), begin = 0;
    int kept = 0, place = 0;
    for (int i = 0; i < lowering->regions.count; i++)
        if (lowering->regions.items[i].last_use >= lowering->position)
            lowering->regions.items[kept++] = lowering->regions.items[i];
    lowering->regions.count = kept;
    for (; place < kept && lowering->regions.items[place].begin < begin + bytes; place++)
        begin = lowering->regions.items[place].end;

    LIST_PUSH(lowering->context, &lowering->regions, (Region){0});
    for (int i = kept; i > place; i--)
        lowering->regions.items[i] = lowering->regions.items[i - 1];
    lowering->regions.items[place] = (Region){begin, begin + bytes, MAX(last_use, lowering->position)};
    lowering->scratch_bytes = MAX(lowering->scratch_bytes, begin + bytes);
    return scratch_at(lowering, begin, element);
}

View *view_at(Lowering *lowering, Value *address, const Type *type, int axis)
{
    Context *context = lowering->context;
    View *view = NEW(context, View);
    int64_t count = axis != NO_AXIS ? type->shape[axis] : 1;
    for (int i = type->rank - 1; i >= 0; i--) {
        view->strides[i] = i == axis ? 1 : count;
        count *= i == axis ? 1 : type->shape[i];
    }
    view->base =
        build_bitcast(lowering->builder, address, pointer_type(context, element_type(context, type)));
    return view;
}

View *allocate_view(Lowering *lowering, const Type *type, int axis, int last_use)
{
    return view_at(lowering, allocate_scratch(lowering, type, element_count(type), last_use), type, axis);
}

View *cut_into_panels(View *view, const Type *type, int axis, int width)
{
    int inner = axis == type->rank - 1 ? axis - 1 : axis + 1;
    if (width < type->shape[axis]) {
        view->panel_axis = axis;
        view->panel_width = width;
        view->panel_stride = (int64_t)type->shape[inner] * width;
        view->strides[inner] = width;
    }
    return view;
}

int unit_axis(const View *view, const Type *type)
{
    for (int axis = type->rank - 1; axis >= 0; axis--)
        if (view->strides[axis] == 1 && type->shape[axis] > 1)
            return axis;
    return NO_AXIS;
}

/* Takes a constant term out of an index, and gives it. Addresses that differ only by such terms then share all
 * their arithmetic. */
static int64_t split_constant(Builder *builder, Value **index)
{
    int64_t constant = 0;
    if (constant_integer(*index, &constant))
        *index = build_i64(builder, 0);
    else if (defined_by(*index, OP_ADD) && constant_integer((*index)->op->operands[1], &constant))
        *index = (*index)->op->operands[0];
    return constant;
}

Value *offset_by(Builder *builder, Value *pointer, Value *index)
{
    int64_t constant = split_constant(builder, &index), earlier;
    if (defined_by(pointer, OP_OFFSET) && constant_integer(pointer->op->operands[1], &earlier)) {
        pointer = pointer->op->operands[0];
        constant += earlier;
    }
    return build_offset(builder, build_offset(builder, pointer, index), build_i64(builder, constant));
}

/* Whether adding the constant cannot take the index into the next panel. */
static bool stays_in_panel(const Value *index, int64_t constant, int width)
{
    int64_t factor;
    return defined_by(index, OP_MUL) && constant_integer(index->op->operands[1], &factor) &&
           factor % width == 0 && constant >= 0 && constant < width;
}

Value *view_address(Lowering *lowering, const View *view, const Type *type, const Run *run)
{
    Builder *builder = lowering->builder;
    Value *address = view->base;
    if (view->rows != NULL) {
        address =
            build_bitcast(builder, load_word(builder, view->rows, run->index[view->row_axis]), address->type);
        return offset_by(builder, address, run->index[1 - view->row_axis]);
    }
    int64_t fixed = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        Value *index = run->index[axis];
        int64_t constant = split_constant(builder, &index);
        if (view->panel_width > 0 && axis == view->panel_axis) {
            if (!stays_in_panel(index, constant, view->panel_width)) {
                index = run->index[axis];
                constant = 0;
            }
            Value *panel = build_with_integer(builder, OP_SHR, index, log2_of((uint64_t)view->panel_width));
            address = build_offset(builder, address,
                                   build_with_integer(builder, OP_MUL, panel, view->panel_stride));
            index = build_with_integer(builder, OP_AND, index, view->panel_width - 1);
        }
        address =
            build_offset(builder, address, build_with_integer(builder, OP_MUL, index, view->strides[axis]));
        fixed += constant * view->strides[axis];
    }
    return build_offset(builder, address, build_i64(builder, fixed));
}

static Value *spread_pointers(Lowering *lowering, Value *first, int64_t stride)
{
    Builder *builder = lowering->builder;
    return build_offset(builder, first,
                        build_with_integer(builder, OP_MUL, lane_numbers(lowering, DTYPE_I32), stride));
}

Value *read_view(const Scope *scope, const View *view, const Type *type, const Run *run)
{
    Lowering *lowering = scope->lowering;
    Value *address = view_address(lowering, view, type, run);
    if (run->axis == NO_AXIS)
        return build_load(lowering->builder, address, NULL, NULL, (MemoryAttributes){0});
    int64_t stride = view->strides[run->axis];
    if (is_short_stride(stride)) /* a borrowed row may end where its tensor does */
        return load_strided(lowering, address, (int)stride, view->rows != NULL ? scope->active : NULL, NULL);
    return build_load(lowering->builder, spread_pointers(lowering, address, stride), scope->active, NULL,
                      (MemoryAttributes){0});
}

void write_view(const Scope *scope, const View *view, const Type *type, const Run *run, Value *values)
{
    Lowering *lowering = scope->lowering;
    Value *address = view_address(lowering, view, type, run);
    int64_t stride = run->axis != NO_AXIS ? view->strides[run->axis] : 0;
    if (run->axis == NO_AXIS)
        build_store(lowering->builder, address, NULL, values, (MemoryAttributes){0});
    else if (is_short_stride(stride))
        store_strided(lowering, address, (int)stride, scope->active, values);
    else
        build_store(lowering->builder, spread_pointers(lowering, address, stride), scope->active, values,
                    (MemoryAttributes){0});
}

bool can_transpose(const Lowering *lowering, const Type *type, int from, int to)
{
    return from != NO_AXIS && to != NO_AXIS && from != to && type->shape[from] >= lowering->lanes &&
           type->shape[to] >= lowering->lanes;
}

/* Each round swaps one bit of the row number with the same bit of the lane number. */
static void transpose_vectors(Lowering *lowering, Value **rows)
{
    for (int bit = 1; bit < lowering->lanes; bit *= 2)
        for (int row = 0; row < lowering->lanes; row++)
            if ((row & bit) == 0)
                exchange_lanes(lowering, &rows[row], &rows[row + bit], bit);
}

void transpose_view(Lowering *lowering, const Type *type, const View *from, const View *to,
                    const Value *needed)
{
    Builder *builder = lowering->builder;
    int lanes = lowering->lanes, read_axis = unit_axis(from, type), write_axis = unit_axis(to, type);
    remark(lowering->context, lowering->op->span, "a tile of %s is transposed in registers",
           type_text(lowering->context, type));
    int steps[MAX_RANK] = {0};
    steps[read_axis] = steps[write_axis] = lanes;
    Run corner = {.axis = NO_AXIS};
    Loops loops = begin_loops(lowering, type, steps, needed, &corner);

    Value *source = view_address(lowering, from, type, &corner), *rows[MAX_LANES] = {0};
    Value *destination = view_address(lowering, to, type, &corner);
    for (int row = 0; row < lanes; row++)
        rows[row] = load_vector(
            lowering, build_offset(builder, source, build_i64(builder, row * from->strides[write_axis])),
            NULL, NULL);
    transpose_vectors(lowering, rows);
    for (int row = 0; row < lanes; row++)
        store_vector(lowering,
                     build_offset(builder, destination, build_i64(builder, row * to->strides[read_axis])),
                     NULL, rows[row], false);
    end_loops(lowering, &loops);
}
