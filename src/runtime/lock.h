/* The one lock over what the runtime's threads share. It is held briefly, never across a callback or a jump,
 * and `fork` waits for it, so that a child finds it free. */
#ifndef TILEC_RUNTIME_LOCK_H
#define TILEC_RUNTIME_LOCK_H

void runtime_lock(void);
void runtime_unlock(void);

#endif
