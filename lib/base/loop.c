// SPDX-License-Identifier: BSD-2-Clause
#include "base/loop.h"

static HOT_INLINE void run(struct ucx1_pending *item)
{
	int status = (int)(intptr_t)item->internal[1];

	if (unlikely(status))
		failure_explain(0, status);
	item->resume(item, status);
}

/* Runs what the finished item has ended so far. */
void loop_run_follow_ups(struct loop *loop)
{
	loop->finishing = false;
	while (loop->follow_ups.first)
		run(fifo_pop(&loop->follow_ups));
	loop->finishing = true;
}

/* What the callbacks finish in turn waits for the next call, so this always returns. */
OUT_OF_LINE int loop_run_finished(struct loop *loop)
{
	struct ucx1_pending *item = NULL, *last = loop->finished.last;
	int count;

	loop->finishing = true;
	for (count = 0; item != last && loop->finished.first; count++) {
		item = fifo_pop(&loop->finished);
		run(item);
		if (loop->follow_ups.first)
			loop_run_follow_ups(loop);
	}
	loop->finishing = false;
	return count;
}

void loop_finish_all(struct loop *loop, struct fifo *items, int status)
{
	while (items->first)
		loop_finish(loop, fifo_pop(items), status);
}
