/* SPDX-License-Identifier: GPL-2.0-only */
/* For the transport's tests: a sender and a receiver, and traffic between them. */
#ifndef SELFTESTS_RIG_H
#define SELFTESTS_RIG_H

#include "fixture.h"

#define RC "transport=rc"
#define DC "transport=dc"
#define DCS_QUOTA DC " dci_policy=dcs_quota"
#define DCS DC " dci_policy=dcs"
#define RAND DC " dci_policy=rand"

/* Quick to open, and with rings that soon fill and wrap. */
#define SMALL "segment_size=1k receive_buffers=128 cq_entries=1k send_depth=64"
#define SEND_DEPTH 64

#define RIG_ID 7
#define RIG_BYTES (64UL << 10)

struct rig {
	struct node *sender, *receiver;
	struct link *link;
	struct ucx1_ep *ep;
	struct inbox *inbox; /* of RIG_ID */
	struct region *local, *remote;
};

/* Two SMALL workers with these settings on top, and an endpoint that has been used once. */
struct rig rig_open(const char *settings, ...) __attribute__((format(printf, 1, 2)));
/* The same between two given workers. */
struct rig rig_between(struct node *sender, struct node *receiver);
/* The same workers and memory, with an endpoint of its own. */
struct rig rig_sibling(const struct rig *rig);
/* Replaces both regions. */
void rig_resize(struct rig *rig, size_t bytes);

/* Short operations, each tried once. Words are numbered from the start of the remote region. */
int rig_send(const struct rig *rig, uint64_t header);
int rig_put(const struct rig *rig, size_t word, uint64_t value);
int rig_add(const struct rig *rig, size_t word, struct ucx1_completion *completion);
uint64_t rig_word(const struct rig *rig, size_t word);
/* Blocks of the ring that one rig_put() takes: on Ethernet, DC needs the full address vector. */
unsigned int rig_put_blocks(const struct rig *rig);
/* Puts to word 0, without progress, until there is no resource. Returns how many went. */
unsigned int rig_fill(const struct rig *rig);

enum form {
	AM_SHORT,
	AM_SHORT_IOV,
	AM_COPY,
	AM_ZCOPY,
	AM_ZCOPY_INLINE,
	PUT_SHORT,
	PUT_COPY,
	PUT_ZCOPY,
	GET_COPY,
	GET_ZCOPY,
	FORMS
};

/* Moves bytes from or to the same offset of the two regions. */
struct transfer {
	enum form form;
	size_t offset, length;
	unsigned int pieces; /* buffers to cut it into where the form has a list; 0 means 1 */
	uint64_t header;
};

static inline bool is_message(enum form form)
{
	return form < PUT_SHORT;
}

static inline bool is_get(enum form form)
{
	return form >= GET_COPY;
}

size_t form_limit(const struct rig *rig, enum form form);
int rig_transfer(const struct rig *rig, const struct transfer *transfer,
		 struct ucx1_completion *completion);

/* Takes steps 0 to @total - 1, and waits in the endpoint's line whenever it must. */
struct stream {
	struct ucx1_pending pending;
	struct rig rig;
	int (*step)(struct stream *stream); /* NULL sends a message with the step's number */
	unsigned int taken, total;
	unsigned int ends; /* times it finished, or was turned out of the line */
	int status;
};

void stream_start(struct stream *stream);

#endif
