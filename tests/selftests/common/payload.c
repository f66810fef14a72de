// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "payload.h"

#define PERIOD 16381 /* a prime, so no fragment's size is a multiple of it */
#define GAP 16

const char *const datatype_names[DATATYPES] = { "contiguous", "iovec", "packed" };

static const uint8_t *weave_at(uint64_t position, size_t *length)
{
	static uint8_t period[PERIOD];
	static bool made;

	if (!made) {
		pattern_fill(period, PERIOD, 1);
		made = true;
	}
	position %= PERIOD;
	if (*length > PERIOD - position)
		*length = PERIOD - position;
	return period + position;
}

void weave(void *buffer, size_t length, uint64_t seed)
{
	for (size_t done = 0, run; (run = length - done); done += run) {
		const uint8_t *from = weave_at(seed + done, &run);

		memcpy((uint8_t *)buffer + done, from, run);
	}
}

bool is_woven(const void *buffer, size_t length, uint64_t seed)
{
	const uint8_t *bytes = buffer;

	for (size_t done = 0, run; (run = length - done); done += run) {
		const uint8_t *wanted = weave_at(seed + done, &run);

		if (!memcmp(bytes + done, wanted, run))
			continue;
		for (; bytes[done] == *wanted; done++)
			wanted++;
		fprintf(stderr, "# byte %zu of %zu is %#04x, not %#04x\n", done, length,
			bytes[done], *wanted);
		return false;
	}
	return true;
}

void *map_pages(size_t length)
{
	void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			   0);

	if (pages == MAP_FAILED)
		FAIL("cannot map %zu bytes: %m", length);
	return pages;
}

static bool is_blank(const uint8_t *bytes, size_t length)
{
	if (!length || (*bytes == BLANK && !memcmp(bytes, bytes + 1, length - 1)))
		return true;
	return all_bytes_are(bytes, length, BLANK);
}

/* The pieces are uneven, some are empty, and they lie in memory in reverse. */
static struct payload *lay_out(enum ucx1_datatype type, size_t length, size_t page)
{
	static const uint8_t shares[PAYLOAD_PIECES] = { 0, 1, 20, 0, 3, 2, 17, 1, 9, 4, 7, 0 };
	struct payload *payload = zalloc(sizeof(*payload));
	size_t ends[PAYLOAD_PIECES], size = GAP, cut = 0, share = 0;

	payload->type = type;
	payload->length = length;
	payload->count = type == UCX1_IOVEC ? PAYLOAD_PIECES : 1;
	for (unsigned int i = 0; i < payload->count; i++) {
		share += type == UCX1_IOVEC ? shares[i] : 64;
		payload->pieces[i].iov_len = length * share / 64 - cut;
		cut += payload->pieces[i].iov_len;
	}
	for (unsigned int i = payload->count; i--;) {
		size += payload->pieces[i].iov_len;
		ends[i] = page ? (size + page - 1) / page * page : size;
		size = ends[i] + (page ?: GAP);
	}

	payload->mapped = page ? size : 0;
	payload->block = page ? map_pages(size) : malloc(size);
	if (!payload->block)
		FAIL("no memory for %zu bytes", size);
	for (unsigned int i = 0; i < payload->count; i++) {
		struct iovec *piece = &payload->pieces[i];

		piece->iov_base = payload->block + ends[i] - piece->iov_len;
		memset(piece->iov_base, BLANK, piece->iov_len + (page ? 0 : GAP));
		if (page && mprotect(payload->block + ends[i], page, PROT_NONE))
			FAIL("mprotect: %m");
	}
	payload->bytes = payload->pieces->iov_base;
	return payload;
}

struct payload *payload_open(enum ucx1_datatype type, size_t length)
{
	return lay_out(type, length, 0);
}

struct payload *payload_guarded(enum ucx1_datatype type, size_t length)
{
	return lay_out(type, length, getpagesize());
}

void payload_weave(struct payload *payload, uint64_t seed)
{
	for (unsigned int i = 0; i < payload->count; i++) {
		weave(payload->pieces[i].iov_base, payload->pieces[i].iov_len, seed);
		seed += payload->pieces[i].iov_len;
	}
}

struct payload *payload_woven(enum ucx1_datatype type, size_t length, uint64_t seed)
{
	struct payload *payload = payload_open(type, length);

	payload_weave(payload, seed);
	return payload;
}

void payload_close(struct payload *payload)
{
	for (unsigned int i = 0; i < payload->count && !payload->mapped; i++) {
		const struct iovec *piece = &payload->pieces[i];

		if (!is_blank((uint8_t *)piece->iov_base + piece->iov_len, GAP))
			FAIL("bytes after piece %u of %zu bytes were written", i, payload->length);
	}
	if (payload->mapped)
		munmap(payload->block, payload->mapped);
	else
		free(payload->block);
	free(payload);
}

bool payload_holds(const struct payload *payload, size_t length, uint64_t seed)
{
	for (unsigned int i = 0; i < payload->count; i++) {
		const uint8_t *bytes = payload->pieces[i].iov_base;
		size_t room = payload->pieces[i].iov_len;
		size_t used = length < room ? length : room;

		if (!is_woven(bytes, used, seed) || !is_blank(bytes + used, room - used))
			return false;
		seed += used;
		length -= used;
	}
	return !length;
}

static uint8_t *packed_bytes(const struct payload *payload, size_t offset, size_t length)
{
	if (offset > payload->length || length > payload->length - offset)
		FAIL("the packer was asked for %zu bytes at %zu of %zu", length, offset,
		     payload->length);
	return payload->bytes + offset;
}

static void pack(const void *payload, size_t offset, void *to, size_t length)
{
	memcpy(to, packed_bytes(payload, offset, length), length);
}

static void unpack(void *payload, size_t offset, const void *from, size_t length)
{
	memcpy(packed_bytes(payload, offset, length), from, length);
}

void *payload_buffer(struct payload *payload, struct ucx1_request_options *options)
{
	static const struct ucx1_packer packer = { pack, unpack };

	options->datatype = payload->type;
	options->mem = payload->mem;
	if (payload->type == UCX1_CONTIGUOUS)
		return payload->bytes;
	if (payload->type == UCX1_IOVEC)
		return payload->pieces;
	options->packer = &packer;
	return payload;
}

size_t payload_count(const struct payload *payload)
{
	return payload->type == UCX1_IOVEC ? payload->count : payload->length;
}
