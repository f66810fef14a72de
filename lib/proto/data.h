/* SPDX-License-Identifier: BSD-2-Clause */
/* A program's buffer, whatever its datatype, as bytes at offsets. */
#ifndef UCX1_PROTO_DATA_H
#define UCX1_PROTO_DATA_H

#include "transport/types.h"

/* Contiguous, and out of the CPU's reach. What is written to it waits in a shadow. */
#define DATA_DMABUF (UCX1_PACKED + 1)

struct shadow {
	uint8_t *bytes;
	size_t offset, length;
	bool incomplete; /* for lack of memory */
};

struct data {
	uint64_t type; /* first, to be zeroed with its request */
	void *buffer;
	size_t length;
	/* The rest is unset if it is contiguous. */
	const struct ucx1_packer *packer;
	size_t count;
	size_t cursor; /* the iovec that was used last, */
	size_t cursor_offset; /* and where it starts */
	struct ucx1_mem *dmabuf;
	struct shadow shadow;
};

int data_init_other(struct data *data, const struct ucx1_worker *worker,
		    const struct ucx1_request_options *options);
size_t data_span(struct data *data, size_t offset, uint8_t **start);
void data_read(struct data *data, size_t offset, void *to, size_t length);
void data_write(struct data *data, size_t offset, const void *from, size_t length);
bool data_overlaps(const struct data *data, const uint8_t *start, size_t length);

static HOT_INLINE int data_init(struct data *data, const struct ucx1_worker *worker,
				const void *buffer, size_t length,
				const struct ucx1_request_options *options)
{
	data->buffer = (void *)buffer;
	data->length = length;
	data->type = options->datatype;
	if (likely(data->type == UCX1_CONTIGUOUS && buffer && !options->mem))
		return 0;
	return data_init_other(data, worker, options);
}

#endif
