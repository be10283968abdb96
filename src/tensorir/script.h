/* TVMScript as text: reading it into the tree, and all that can be done to a whole function. */
#ifndef TILEC_TENSORIR_SCRIPT_H
#define TILEC_TENSORIR_SCRIPT_H

#include "tensorir/tree.h"

/* Reads the function `name` of a source: "f", "Module.f", "f:2" for the second of that name, or NULL if there
 * is just one. `host` may be NULL; the source's own top level then defines the outside names. */
TirFunction *tir_read(Context *context, const Source *source, const char *name,
                      const tilec_tensorir_host *host);

/* The function in today's dialect. Reading that gives the same tree. */
const char *tir_print(TirFunction *function);
const char *tir_print_statement(TirStmt *statement);
const char *tir_expression_text(TirExpr *expr);
const char *tir_index_text(TirExpr *expr); /* for messages: a constant has no type */

/* NULL if two functions of one context are the same but for names, else the first difference. Index
 * arithmetic is compared in normal form. */
const char *tir_difference(TirFunction *left, TirFunction *right);

/* Runs a schedule's steps, written as Python calls, on the function, in place. Returns the value of the last
 * one as text. After a failure the function is not to be used. */
const char *tir_run_steps(TirFunction *function, const Source *source);

/* Restores the indentation of a flat paste, with a warning wherever there was a choice. */
const char *tir_reindent(Context *context, const Source *source);

/* Whether a source holds TVMScript, and not another of the languages. */
bool tir_is_script(const Source *source);

/* Whether a source is TVMScript that has lost its indentation. */
bool tir_is_flat(const Source *source);

#endif
