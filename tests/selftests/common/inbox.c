// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fixture.h"

static void record(void *arg, const struct ucx1_message *message)
{
	struct inbox *inbox = arg;
	struct letter letter = { message->header, message->ep, message->length };

	if (inbox->count == inbox->room) {
		inbox->room = 2 * inbox->room + 64;
		inbox->letters = reallocarray(inbox->letters, inbox->room, sizeof(letter));
		if (!inbox->letters)
			FAIL("no memory for %zu messages", inbox->room);
	}
	letter.data = memcpy(zalloc(letter.length), message->data, letter.length);
	inbox->letters[inbox->count++] = letter;
}

struct inbox *inbox_open(struct node *node, unsigned int id)
{
	struct inbox *inbox = zalloc(sizeof(*inbox));

	MUST(ucx1_am_set_handler(node->worker, id, record, inbox));
	return inbox;
}

void inbox_clear(struct inbox *inbox)
{
	while (inbox->count)
		free(inbox->letters[--inbox->count].data);
}

bool inbox_in_order(const struct inbox *inbox, size_t count)
{
	for (size_t i = 0; i < inbox->count; i++) {
		if (inbox->letters[i].header != i) {
			fprintf(stderr, "# message %zu has the header %ju\n", i,
				(uintmax_t)inbox->letters[i].header);
			return false;
		}
	}
	if (inbox->count != count)
		fprintf(stderr, "# %zu messages came, not %zu\n", inbox->count, count);
	return inbox->count == count;
}
