/* SPDX-License-Identifier: GPL-2.0-only */
/* A message's bytes, laid out so that only the right datatype finds them. */
#ifndef SELFTESTS_PAYLOAD_H
#define SELFTESTS_PAYLOAD_H

#include "fixture.h"

#define DATATYPES 3
#define PAYLOAD_PIECES 12 /* more than one WQE takes */
#define BLANK 0xee /* every byte of a new payload */

struct payload {
	enum ucx1_datatype type;
	size_t length;
	uint8_t *bytes; /* of the first piece, which is all unless UCX1_IOVEC */
	struct iovec pieces[PAYLOAD_PIECES];
	unsigned int count;
	struct ucx1_mem *mem; /* for the request's options; may be NULL */
	uint8_t *block;
	size_t mapped; /* 0 if the block is from malloc() */
};

extern const char *const datatype_names[DATATYPES];

/* Each piece is followed by marked bytes, which payload_close() checks. */
struct payload *payload_open(enum ucx1_datatype type, size_t length);
/* Each piece ends at a page that cannot be touched. */
struct payload *payload_guarded(enum ucx1_datatype type, size_t length);
void payload_weave(struct payload *payload, uint64_t seed);
/* Opens and weaves. */
struct payload *payload_woven(enum ucx1_datatype type, size_t length, uint64_t seed);
void payload_close(struct payload *payload);
/* Whether it starts with @length bytes of the weave, and is blank after them. */
bool payload_holds(const struct payload *payload, size_t length, uint64_t seed);

/* What to pass as the buffer and the length; this also fills in @options. */
void *payload_buffer(struct payload *payload, struct ucx1_request_options *options);
size_t payload_count(const struct payload *payload);

/* An endless pattern, quicker than pattern_fill(). A seed is a position in it. */
void weave(void *buffer, size_t length, uint64_t seed);
bool is_woven(const void *buffer, size_t length, uint64_t seed);

void *map_pages(size_t length);

#endif
