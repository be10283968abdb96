/* Vector types give C the arithmetic. For the rest, compilers either differ in their built-ins or make poor
 * code of the portable spelling, so x86's instructions are named in inline assembly. */
#include "cpu/instructions.h"

#include "ir/evaluate.h"

#include <math.h>

/* clang-format off */

/* Sets of dtypes, as bits. */
#define ONLY(id) (1U << DTYPE_##id)
#define INTS_32 (ONLY(I32) | ONLY(U32))
#define INTS_64 (ONLY(I64) | ONLY(U64) | ONLY(POINTER))
#define INTS_8_16 (ONLY(I8) | ONLY(U8) | ONLY(I16) | ONLY(U16))
#define WIDE_INTS (INTS_32 | INTS_64)
#define SIGNED_INTS (ONLY(I32) | ONLY(I64))
#define FLOATS (ONLY(F32) | ONLY(F64))
#define WIDE (WIDE_INTS | FLOATS)
#define ANY UINT32_MAX

/* Sets of places where a row serves. */
enum { SCALAR = 1, PORTABLE = 2 << CPU_PORTABLE, AVX2 = 2 << CPU_AVX2, AVX512 = 2 << CPU_AVX512,
       VNNI = 2 * AVX512, X86 = AVX2 | AVX512, VECTORS = PORTABLE | X86, ALL = SCALAR | VECTORS };

typedef struct Instruction {
    Opcode opcode;
    unsigned places;
    uint32_t operands; /* the dtypes of the last operand */
    const char *text;
    bool (*applies)(const Op *op);
    uint32_t results; /* 0 for any */
} Instruction;

static bool has_safe_divisor(const Op *op)
{
    int64_t divisor;
    return constant_integer(op->operands[1], &divisor) && divisor != 0 && divisor != -1;
}

static bool has_number_on_right(const Op *op)
{
    uint64_t bits;
    return constant_bits(op->operands[1], &bits) && !isnan(bits_to_double(op->operands[1]->type->dtype, bits));
}

static bool is_unmasked(const Op *op) { return is_constant(op->operands[1], 1); }
static bool is_volatile(const Op *op) { return op->attributes.memory.is_volatile; }
static bool is_streaming(const Op *op) { return is_unmasked(op) && op->attributes.memory.cache == CACHE_STREAMING; }
static bool is_for_later(const Op *op) { return op->attributes.memory.cache == CACHE_GLOBAL; }
static bool is_addition(const Op *op) { return op->attributes.memory.atomic == ATOMIC_ADD; }
static bool is_and(const Op *op) { return op->attributes.memory.atomic == ATOMIC_AND; }
static bool is_or(const Op *op) { return op->attributes.memory.atomic == ATOMIC_OR; }
static bool is_xor(const Op *op) { return op->attributes.memory.atomic == ATOMIC_XOR; }

static bool keeps_width(const Op *op)
{
    return dtype_bits(op->operands[0]->type->dtype) == dtype_bits(op->results[0]->type->dtype);
}

#define UNARY(text) "asm(\"" text " %1,%0\":\"=v\"(@r):\"v\"(@0));"
#define BINARY(text) "asm(\"" text " %2,%1,%0\":\"=v\"(@r):\"v\"(@0),\"v\"(@1));"
#define SWAPPED(text) "asm(\"" text " %1,%2,%0\":\"=v\"(@r):\"v\"(@0),\"v\"(@1));"
#define COMPARE(text) "asm(\"" text ",%2,%1,%0\":\"=k\"(@r):\"v\"(@0),\"v\"(@1));"
#define UNLESS_NAN(tested, text) "{mask m;asm(\"vcmpord@s %1,%1,%0\":\"=k\"(m):\"v\"(" tested "));@r=@0;" \
    "asm(\"" text " %1,%0,%0%{%2%}\":\"+v\"(@r):\"v\"(@1),\"Yk\"(m));}"
/* The even lanes' 64-bit products, then the odd lanes'; and the high half of each, back in its lane. */
#define HIGH_HALVES "{@T a,b,even,odd;" \
    "asm(\"vpshufd $245,%1,%0\":\"=v\"(a):\"v\"(@0));asm(\"vpshufd $245,%1,%0\":\"=v\"(b):\"v\"(@1));" \
    "asm(\"vpmul@udq %2,%1,%0\":\"=v\"(even):\"v\"(@0),\"v\"(@1));" \
    "asm(\"vpmul@udq %2,%1,%0\":\"=v\"(odd):\"v\"(a),\"v\"(b));" \
    "asm(\"vshufps $221,%2,%1,%0;vpshufd $216,%0,%0\":\"=v\"(@r):\"v\"(even),\"v\"(odd));}"
#define CHOOSE(mask, a, b) "{@M m=" mask ";@r=(@T)((m&(@M)" a ")|(~m&(@M)" b "));}"
/* Many processors divide 64 bits several times slower. */
#define IN_32_BITS_IF_SMALL(sign) "(@0|@1)>>32==0?(i64)((u32)@0" sign "(u32)@1):"
#define ATOMIC(name) "@r=@1?__atomic_" name "((@E*)@0,@2,__ATOMIC_SEQ_CST):0;"
/* One locked swap serves four floats. Those with nothing to add keep their bits, whatever they are. */
#define ADD_BY_FOURS "{typedef f32 four VECTOR(16);typedef u64 two VECTOR(16);@T all=@1;for(int at=0;at<@b;at+=16){" \
    "four terms=*(four*)((u64)&all+at);two idle=(two)((quad)terms==1u<<31);if(!~(idle[0]&idle[1]))continue;" \
    "two*cell=(two*)(@0+at);u64 low=((volatile u64*)cell)[0],high=((volatile u64*)cell)[1];u8 done;" \
    "do{two old={low,high},sum=(old&idle)|((two)((four)old+terms)&~idle);" \
    "asm volatile(\"lock cmpxchg16b %1;sete %0\":\"=q\"(done),\"+m\"(*cell),\"+a\"(low),\"+d\"(high)" \
    ":\"b\"(sum[0]),\"c\"(sum[1]):\"memory\",\"cc\");}while(!done);}}"
#define AMX(text, inputs) "asm volatile(\"" text "\"::" inputs ":\"memory\");"
/* Volatile, since gcc otherwise moves it above the stores that it reads, whatever it clobbers. */
#define GATHER(source, inputs) "{mask m=@1;@r=@2;if(m)asm volatile(\"vpgather" source ",%0%{%1%}\":\"+&v\"(@r),\"+Yk\"(m):" inputs ":\"memory\");}"
/* AVX2 cannot mask narrow elements, but most masks are full or empty. */
#define BY_MASK(whole, each, after) "{u32 m;asm(\"vmovmskps %1,%0\":\"=r\"(m):\"x\"(@1));" \
    "if(m==255){" whole "}else{@T t=@2;for(;m;m&=m-1){int lane=__builtin_ctz(m);" each "}" after "}}"
#define STREAM "asm(\"vmovntps %1,%0\":\"=m\"(*(@T*)@0):\"v\"(@2));"

/* The first row that fits is taken. */
static const Instruction instructions[] = {
    /* Scalars wrap by being unsigned too, since clang has no pragma for -fwrapv in a file that others
     * compile. */
    {OP_ADD, SCALAR, SIGNED_INTS, "@r=(u@w)@0+@1;"},
    {OP_SUB, SCALAR, SIGNED_INTS, "@r=(u@w)@0-@1;"},
    {OP_MUL, SCALAR, SIGNED_INTS, "@r=(u@w)@0*@1;"},
    {OP_NEG, SCALAR, SIGNED_INTS, "@r=-(u@w)@0;"},
    {OP_SHL, SCALAR, SIGNED_INTS, "@r=(u@w)@0<<@1;"},
    {OP_ADD, ALL, ANY, "@r=@0+@1;"},
    {OP_SUB, ALL, ANY, "@r=@0-@1;"},
    {OP_MUL, ALL, ANY, "@r=@0*@1;"},
    {OP_NEG, ALL, ANY, "@r=-@0;"},
    {OP_AND, ALL, ANY, "@r=@0&@1;"},
    {OP_OR,  ALL, ANY, "@r=@0|@1;"},
    {OP_XOR, ALL, ANY, "@r=@0^@1;"},
    {OP_SHL, ALL, ANY, "@r=@0<<@1;"},
    {OP_SHR, ALL, ANY, "@r=@0>>@1;"},
    {OP_DIV, ALL, FLOATS, "@r=@0/@1;"},
    {OP_DIV, ALL, ANY, "@r=@0/@1;", has_safe_divisor},
    {OP_DIV, SCALAR, ONLY(I64), "@r=@1==0?0:" IN_32_BITS_IF_SMALL("/") "@1==-1?-@0:@0/@1;"},
    {OP_DIV, SCALAR, SIGNED_INTS, "@r=@1==0?0:@1==-1?-@0:@0/@1;"},
    {OP_DIV, SCALAR, ANY, "@r=@1==0?0:@0/@1;"},
    {OP_REM, SCALAR, FLOATS, "@r=__builtin_fmod@f(@0,@1);"},
    {OP_REM, ALL, ANY, "@r=@0%@1;", has_safe_divisor},
    {OP_REM, SCALAR, ONLY(I64), "@r=@1==0||@1==-1?0:" IN_32_BITS_IF_SMALL("%") "@0%@1;"},
    {OP_REM, SCALAR, SIGNED_INTS, "@r=@1==0||@1==-1?0:@0%@1;"},
    {OP_REM, SCALAR, ANY, "@r=@1==0?0:@0%@1;"},
    {OP_MUL_HIGH, X86, INTS_32, HIGH_HALVES},
    {OP_MUL_HIGH, SCALAR, ONLY(I64), "@r=(__int128)@0*@1>>64;"},
    {OP_MUL_HIGH, SCALAR, ONLY(U64), "@r=(unsigned __int128)@0*@1>>64;"},
    {OP_LEADING_ZEROS, SCALAR, ANY, "@r=@0?__builtin_clzll((u@w)@0)-64+@w:@w;"},
    {OP_COUNT_ONES, SCALAR, ANY, "@r=__builtin_popcountll((u@w)@0);"},
    {OP_OFFSET, ALL, ANY, "@r=@0+(@T)@1*@b;"},
    {OP_BITCAST, VECTORS, ANY, "@r=(@T)@0;"},
    {OP_BITCAST, SCALAR, WIDE_INTS, "@r=@0;", .results = WIDE_INTS},
    {OP_BITCAST, SCALAR, ANY, "@r=((union{@V a;@T b;}){@0}).b;"},

    /* x86's min and max give their second operand if either is NaN. */
    {OP_MIN, X86, FLOATS, BINARY("vmin@s"), has_number_on_right},
    {OP_MAX, X86, FLOATS, BINARY("vmax@s"), has_number_on_right},
    {OP_MIN, AVX512, FLOATS, UNLESS_NAN("@1", "vmin@s")},
    {OP_MAX, AVX512, FLOATS, UNLESS_NAN("@1", "vmax@s")},
    {OP_MIN, AVX512, INTS_64, BINARY("vpmin@m@s")},
    {OP_MAX, AVX512, INTS_64, BINARY("vpmax@m@s")},
    {OP_MIN, X86, INTS_32, BINARY("vpmin@m@s")},
    {OP_MAX, X86, INTS_32, BINARY("vpmax@m@s")},
    {OP_MIN, AVX2, FLOATS, BINARY("vmin@s") CHOOSE("(@M)(@1!=@1)", "@0", "@r")},
    {OP_MAX, AVX2, FLOATS, BINARY("vmax@s") CHOOSE("(@M)(@1!=@1)", "@0", "@r")},
    {OP_MIN, VECTORS, ANY, CHOOSE("(@M)((@0<@1)|(@1!=@1))", "@0", "@1")},
    {OP_MAX, VECTORS, ANY, CHOOSE("(@M)((@0>@1)|(@1!=@1))", "@0", "@1")},
    {OP_MIN, SCALAR, FLOATS, "@r=@0<@1||@1!=@1?@0:@1;"},
    {OP_MAX, SCALAR, FLOATS, "@r=@0>@1||@1!=@1?@0:@1;"},
    {OP_MIN, SCALAR, ANY, "@r=@0<@1?@0:@1;"},
    {OP_MAX, SCALAR, ANY, "@r=@0>@1?@0:@1;"},
    {OP_MIN_OR_NAN, X86, ANY, SWAPPED("vmin@s"), has_number_on_right},
    {OP_MAX_OR_NAN, X86, ANY, SWAPPED("vmax@s"), has_number_on_right},
    {OP_MIN_OR_NAN, AVX512, ANY, UNLESS_NAN("@0", "vmin@s")},
    {OP_MAX_OR_NAN, AVX512, ANY, UNLESS_NAN("@0", "vmax@s")},
    {OP_MIN_OR_NAN, VECTORS, ANY, CHOOSE("(@M)((@0<@1)|(@0!=@0))", "@0", "@1")},
    {OP_MAX_OR_NAN, VECTORS, ANY, CHOOSE("(@M)((@0>@1)|(@0!=@0))", "@0", "@1")},
    {OP_MIN_OR_NAN, SCALAR, ANY, "@r=@0<@1||@0!=@0?@0:@1;"},
    {OP_MAX_OR_NAN, SCALAR, ANY, "@r=@0>@1||@0!=@0?@0:@1;"},

    {OP_FMA, X86, FLOATS, "@r=fma_@s(@0,@1,@2);"},
    {OP_FMA, SCALAR, FLOATS, "@r=__builtin_fma@f(@0,@1,@2);"},
    /* Left to choose among the three forms, gcc shuffles a block of sums from register to register. */
    {OP_ACCUMULATE, X86, FLOATS, "@r=@2;asm(\"vfmadd231@s %2,%1,%0\":\"+v\"(@r):\"v\"(@0),\"v\"(@1));"},
    {OP_ACCUMULATE, SCALAR, FLOATS, "@r=__builtin_fma@f(@0,@1,@2);"},
    {OP_SQRT, X86, FLOATS, UNARY("vsqrt@s")},
    {OP_SQRT, SCALAR, FLOATS, "@r=__builtin_sqrt@f(@0);"},
    {OP_SCALE, AVX512, FLOATS, BINARY("vscalef@s")},
    {OP_ROUND_EVEN, AVX512, FLOATS, UNARY("vrndscale@s $8,")},
    {OP_FLOOR,      AVX512, FLOATS, UNARY("vrndscale@s $9,")},
    {OP_CEIL,       AVX512, FLOATS, UNARY("vrndscale@s $10,")},
    {OP_TRUNCATE,   AVX512, FLOATS, UNARY("vrndscale@s $11,")},
    {OP_ROUND_EVEN, AVX2, FLOATS, UNARY("vround@s $8,")},
    {OP_FLOOR,      AVX2, FLOATS, UNARY("vround@s $9,")},
    {OP_CEIL,       AVX2, FLOATS, UNARY("vround@s $10,")},
    {OP_TRUNCATE,   AVX2, FLOATS, UNARY("vround@s $11,")},
    {OP_ROUND_EVEN, SCALAR, FLOATS, "@r=__builtin_rint@f(@0);"},
    {OP_FLOOR,      SCALAR, FLOATS, "@r=__builtin_floor@f(@0);"},
    {OP_CEIL,       SCALAR, FLOATS, "@r=__builtin_ceil@f(@0);"},
    {OP_TRUNCATE,   SCALAR, FLOATS, "@r=__builtin_trunc@f(@0);"},
    {OP_PACKED_DOT, AVX512, ONLY(F32), "@r=@2;asm(\"vdpbf16ps %2,%1,%0\":\"+v\"(@r):\"v\"(@0),\"v\"(@1));"},
    {OP_PACKED_DOT, VNNI, ONLY(I32), "@r=@2;asm(\"vpdpwssd %2,%1,%0\":\"+v\"(@r):\"v\"(@0),\"v\"(@1));"},
    {OP_PACKED_DOT, X86, ONLY(I32), BINARY("vpmaddwd") "@r+=@2;"},

    /* Bools are bits of an integer with AVX-512, and lanes of all ones or zeros elsewhere. */
    {OP_EQ, AVX512, FLOATS, COMPARE("vcmp@s $0")},
    {OP_NE, AVX512, FLOATS, COMPARE("vcmp@s $4")},
    {OP_LT, AVX512, FLOATS, COMPARE("vcmp@s $17")},
    {OP_LE, AVX512, FLOATS, COMPARE("vcmp@s $18")},
    {OP_EQ, AVX512, WIDE_INTS, COMPARE("vpcmp@u@s $0")},
    {OP_NE, AVX512, WIDE_INTS, COMPARE("vpcmp@u@s $4")},
    {OP_LT, AVX512, WIDE_INTS, COMPARE("vpcmp@u@s $1")},
    {OP_LE, AVX512, WIDE_INTS, COMPARE("vpcmp@u@s $2")},
    {OP_EQ, ALL, ANY, "@r=(@T)(@0==@1);"},
    {OP_NE, ALL, ANY, "@r=(@T)(@0!=@1);"},
    {OP_LT, ALL, ANY, "@r=(@T)(@0<@1);"},
    {OP_LE, ALL, ANY, "@r=(@T)(@0<=@1);"},
    {OP_SELECT, AVX512, WIDE, "@r=@2;asm(\"vmovdqa@w %1,%0%{%2%}\":\"+v\"(@r):\"v\"(@1),\"Yk\"(@0));"},
    {OP_SELECT, AVX2, WIDE, "asm(\"vblendvps %3,%2,%1,%0\":\"=x\"(@r):\"x\"(@2),\"x\"(@1),\"x\"(@0));"},
    {OP_SELECT, PORTABLE, WIDE, CHOOSE("@0", "@1", "@2")},
    {OP_SELECT, SCALAR, ANY, "@r=@0?@1:@2;"},

    {OP_CAST, SCALAR, ONLY(F16), "@r=from_f16(@0);"},
    {OP_CAST, SCALAR, ONLY(F32), "@r=to_f16(@0);", .results = ONLY(F16)},
    {OP_CAST, SCALAR, ANY, "@r=(@T)@0;"},
    {OP_CAST, VECTORS, WIDE_INTS | INTS_8_16, "@r=(@T)@0;", keeps_width, WIDE_INTS | INTS_8_16},
    {OP_CAST, AVX512, ONLY(F32), "@r=to_bf16(@0);", .results = ONLY(BF16)},
    {OP_CAST, X86, ONLY(F16), UNARY("vcvtph2ps")},
    {OP_CAST, X86, ONLY(F32), UNARY("vcvtps2ph $0,"), .results = ONLY(F16)},
    {OP_CAST, X86, ONLY(F32), UNARY("vcvtps2pd"), .results = ONLY(F64)},
    {OP_CAST, X86, INTS_8_16, UNARY("vpmov@xx@sd"), .results = INTS_32},
    {OP_CAST, X86, INTS_32, UNARY("vpmov@xxdq"), .results = INTS_64},
    {OP_CAST, AVX512, WIDE_INTS, UNARY("vpmov@s@S"), .results = INTS_32 | INTS_8_16},
    {OP_CAST, AVX2, INTS_32, "@r=(@T)low_@w((i32v)@0);", .results = INTS_8_16},
    {OP_CAST, VECTORS, WIDE, "@r=__builtin_convertvector(@0,@T);", .results = WIDE},
    {OP_CAST, PORTABLE, ANY, "@r=__builtin_convertvector(@0,@T);"},

    {OP_INDEX_LANES, X86, ANY, "asm(\"vpermps %2,%1,%0\":\"=v\"(@r):\"v\"(@1),\"v\"(@0));", .results = INTS_32 | ONLY(F32)},
    {OP_INDEX_LANES, SCALAR, ANY, "@r=((@E*)&@W)[@1&(sizeof @W/sizeof(@E)-1)];"},

    {OP_ANY_LANE, AVX512, ANY, "@r=@0!=0;"},
    {OP_ANY_LANE, AVX2, ANY, "asm(\"vmovmskps %1,%0\":\"=r\"(@r):\"x\"(@0));@r=@r!=0;"},
    {OP_ANY_LANE, PORTABLE, ANY, "@r=(@0[0]|@0[1]|@0[2]|@0[3])!=0;"},

    {OP_INDEXED_LOAD, AVX512, ANY, GATHER("dd (%3,%2,4)", "\"v\"(@3),\"r\"(@0)"), .results = INTS_32 | ONLY(F32)},
    {OP_INDEXED_LOAD, SCALAR, ANY, "@r=@1?((@E*)@0)[@3]:@2;"},
    {OP_LOAD, AVX512, INTS_32 | ONLY(F32), GATHER("qd (,%2,1)", "\"v\"(@0)")},
    {OP_LOAD, AVX512, INTS_64 | ONLY(F64), GATHER("qq (,%2,1)", "\"v\"(@0)")},
    {OP_LOAD, SCALAR, ANY, "@r=@1?*(volatile @E*)@0:@2;asm volatile(\"\":::\"memory\");", is_volatile},
    {OP_LOAD, SCALAR, ANY, "@r=*(@E*)@0;", is_unmasked},
    {OP_LOAD, SCALAR, ANY, "@r=@1?*(@E*)@0:@2;"},
    {OP_STORE, SCALAR, ANY, "*(@E*)@0=@2;", is_unmasked},
    {OP_STORE, SCALAR, ANY, "if(@1)*(@E*)@0=@2;"},
    {OP_VECTOR_LOAD, VECTORS, WIDE, "@r=*(@T*)@0;", is_unmasked},
    {OP_VECTOR_LOAD, VECTORS, ANY, "@r=(@T){0};__builtin_memcpy(&@r,(void*)@0,@b);", is_unmasked},
    {OP_VECTOR_LOAD, AVX512, ANY, "@r=@2;asm(\"vmovdqu@w %1,%0%{%2%}\":\"+v\"(@r):\"m\"(*(@T*)@0),\"Yk\"(@1));"},
    {OP_VECTOR_LOAD, AVX2, WIDE, "asm(\"vmaskmovps %2,%1,%0;vblendvps %1,%0,%3,%0\":\"=&x\"(@r):\"x\"(@1),\"m\"(*(@T*)@0),\"x\"(@2));"},
    {OP_VECTOR_LOAD, AVX2, ANY, BY_MASK("@r=(@T){0};__builtin_memcpy(&@r,(void*)@0,@b);", "t[lane]=((@E*)@0)[lane];", "@r=t;")},
    {OP_VECTOR_LOAD, SCALAR, ANY, "@r=@1?((@E*)@0)[lane]:@2;"},
    {OP_VECTOR_STORE, AVX512, ANY, "if(@0%@b)*(@T*)@0=@2;else " STREAM, is_streaming},
    {OP_VECTOR_STORE, AVX2, WIDE | ONLY(F16) | ONLY(BF16), "if(@0%@b)*(@T*)@0=@2;else " STREAM, is_streaming},
    {OP_VECTOR_STORE, VECTORS, WIDE, "*(@T*)@0=@2;", is_unmasked},
    {OP_VECTOR_STORE, VECTORS, ANY, "{@T t=@2;__builtin_memcpy((void*)@0,&t,@b);}", is_unmasked},
    {OP_VECTOR_STORE, AVX512, ANY, "asm(\"vmovdqu@w %1,%0%{%2%}\":\"+m\"(*(@T*)@0):\"v\"(@2),\"Yk\"(@1));"},
    {OP_VECTOR_STORE, AVX2, WIDE, "asm(\"vmaskmovps %2,%1,%0\":\"+m\"(*(@T*)@0):\"x\"(@1),\"x\"(@2));"},
    {OP_VECTOR_STORE, AVX2, ANY, BY_MASK("@T t=@2;__builtin_memcpy((void*)@0,&t,@b);", "((@E*)@0)[lane]=t[lane];", "")},
    {OP_VECTOR_STORE, SCALAR, ANY, "if(@1)((@E*)@0)[lane]=@2;"},
    {OP_AMX_CLEAR, SCALAR, ANY, AMX("tilezero %%tmm@0", "")},
    {OP_AMX_LOAD, SCALAR, ANY, AMX("tileloadd (%0,%1,1),%%tmm@0", "\"r\"(@1),\"r\"(@2)")},
    {OP_AMX_STORE, SCALAR, ANY, AMX("tilestored %%tmm@0,(%0,%1,1)", "\"r\"(@1),\"r\"(@2)")},
    {OP_AMX_DOT_BF16, SCALAR, ANY, AMX("tdpbf16ps %%tmm@2,%%tmm@1,%%tmm@0", "")},
    {OP_AMX_DOT_I8, SCALAR, ANY, AMX("tdpbssd %%tmm@2,%%tmm@1,%%tmm@0", "")},
    {OP_PREFETCH, SCALAR, ANY, "__builtin_prefetch((void*)@0,0,2);", is_for_later},
    {OP_PREFETCH, SCALAR, ANY, "__builtin_prefetch((void*)@0);"},
    {OP_VECTOR_ADD_TO, X86, ANY, ADD_BY_FOURS},
    {OP_ATOMIC, SCALAR, ANY, ATOMIC("fetch_add"), is_addition},
    {OP_ATOMIC, SCALAR, ANY, ATOMIC("fetch_and"), is_and},
    {OP_ATOMIC, SCALAR, ANY, ATOMIC("fetch_or"), is_or},
    {OP_ATOMIC, SCALAR, ANY, ATOMIC("fetch_xor"), is_xor},
    {OP_ATOMIC, SCALAR, ANY, ATOMIC("exchange_n")},
    {OP_COMPARE_AND_SWAP, SCALAR, ANY, "@r=@1?__sync_val_compare_and_swap((@E*)@0,@3,@2):0;"},
};

/* clang-format on */

static const char *find_template(const Op *op, unsigned place)
{
    if (op->operand_count == 0)
        return NULL;
    DType operand = op->operands[op->operand_count - 1]->type->dtype;
    for (const Instruction *row = instructions; row < instructions + COUNT_OF(instructions); row++)
        if (row->opcode == op->opcode && (row->places & place) && (row->operands >> operand & 1) &&
            (row->results == 0 || row->results >> op->results[0]->type->dtype & 1) &&
            (row->applies == NULL || row->applies(op)))
            return row->text;
    return NULL;
}

const char *scalar_template(const Op *op)
{
    return find_template(op, SCALAR);
}

const char *vector_template(const Op *op, CpuTarget target)
{
    return find_template(op,
                         2U << target.vectors | (target.vectors == CPU_AVX512 && target.has_vnni ? VNNI : 0));
}

/* A multiply-add is a built-in, so that the compiler can choose among its three forms. */
#define FMA(ps, pd, more)                                                                  \
    "#if __has_builtin(__builtin_elementwise_fma)\n"                                       \
    "#define fma_ps __builtin_elementwise_fma\n#define fma_pd __builtin_elementwise_fma\n" \
    "#else\n"                                                                              \
    "#define fma_ps(a,b,c) __builtin_ia32_" ps "(a,b,c" more ")\n"                         \
    "#define fma_pd(a,b,c) __builtin_ia32_" pd "(a,b,c" more ")\n"                         \
    "#endif\n"

#define F16C                                                                                              \
    "typedef u32 quad __attribute__((vector_size(16)));\n"                                                \
    "static inline f32 from_f16(u16 h){f32 r;asm(\"vcvtph2ps %1,%0\":\"=x\"(r):\"x\"((quad){h}));return " \
    "r;}\n"                                                                                               \
    "static inline u16 to_f16(f32 x){quad r;asm(\"vcvtps2ph $0,%1,%0\":\"=x\"(r):\"x\"(x));return r[0];}\n"

#define PACKING                                                                                           \
    "static inline quad low_16(i32v a){quad r;a&=65535;"                                                  \
    "asm(\"vextracti128 $1,%1,%0;vpackusdw %0,%x1,%0\":\"=&x\"(r):\"x\"(a));return r;}\n"                 \
    "static inline quad low_8(i32v a){quad r=low_16(a&255);asm(\"vpackuswb %0,%0,%0\":\"+x\"(r));return " \
    "r;}\n"

/* The instruction takes subnormals for zero, so a vector that has any is rounded by hand. */
#define TO_BF16                                                                     \
    "static inline u16v round_to_bf16(f32v x){u32v b=(u32v)x;"                      \
    "return __builtin_convertvector((b+32767+(b>>16&1))>>16|(u32v)(x!=x),u16v);}\n" \
    "static inline u16v to_bf16(f32v x){u16v r;u16 tiny;asm(\"vfpclassps "          \
    "$32,%1,%0\":\"=k\"(tiny):\"v\"(x));"                                           \
    "asm(\"vcvtneps2bf16 %1,%0\":\"=v\"(r):\"v\"(x));return __builtin_expect(tiny,0)?round_to_bf16(x):r;}\n"

const char *template_support(CpuTarget target)
{
    switch (target.vectors) {
    case CPU_AVX512:
        return FMA("vfmaddps512_mask", "vfmaddpd512_mask", ",-1,4") F16C TO_BF16;
    case CPU_AVX2:
        return FMA("vfmaddps256", "vfmaddpd256", "") F16C PACKING;
    default:
        return "";
    }
}
