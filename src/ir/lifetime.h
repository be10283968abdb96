/* How long each value lives, for those who give values registers or slots.
 *
 * Time counts ops in the order of `walk_ops`, from 1. A value that a loop uses from outside lives to the
 * loop's last op, since every iteration needs it. */
#ifndef TILEC_IR_LIFETIME_H
#define TILEC_IR_LIFETIME_H

#include "ir/ir.h"

/* By value id: the last time at which the value is needed, or 0 if it never is. */
int *find_last_uses(const Function *function);

#endif
