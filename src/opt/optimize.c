#include "ir/rewriter.h"
#include "opt/opt.h"

Function *hoist_invariants(const Function *function)
{
    Rewriter rewriter = rewriter_start(function, NULL, NULL);
    rewriter.builder.hoists = true;
    rewrite_inline(&rewriter, function->body, NULL);
    return rewriter.builder.function;
}

Function *optimize(const Function *function)
{
    Function *optimized = hoist_invariants(function);
    remove_dead_code(optimized);
    optimized = close_inductions(optimized);
    remove_dead_code(optimized);
    optimized = fuse_multiply_adds(optimized);
    remove_dead_code(optimized);
    return optimized;
}
