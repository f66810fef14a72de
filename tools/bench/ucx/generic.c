// SPDX-License-Identifier: BSD-2-Clause
/* The memory that one message of a generic datatype takes. This runs on the drop-in too. */
#include <err.h>
#include <string.h>

#include "bench/scale.h"
#include "subject.h"

/* The message is made up as it is packed, so the program holds none of it. */
static size_t size, unpacked;

static void *start_pack(void *context, const void *buffer, size_t count)
{
	return &size;
}

static void *start_unpack(void *context, void *buffer, size_t count)
{
	return &size;
}

static size_t packed_size(void *state)
{
	return size;
}

static size_t pack(void *state, size_t offset, void *to, size_t room)
{
	size_t length = size - offset < room ? size - offset : room;

	memset(to, 1, length);
	return length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length)
{
	unpacked += length;
	return UCS_OK;
}

static void finish(void *state)
{
}

static void carry(ucp_worker_h worker, ucp_ep_h ep, const ucp_request_param_t *param, size_t bytes)
{
	ucs_status_ptr_t receive;

	size = bytes;
	unpacked = 0;
	receive = ucp_tag_recv_nbx(worker, &size, 1, 0, 0, param);
	complete(ucp_tag_send_nbx(ep, &size, 1, 0, param), "send");
	complete(receive, "receive");
	if (unpacked != size)
		errx(1, "%zu of %zu bytes were unpacked", unpacked, size);
}

static void send_generic(unsigned int scale)
{
	static const ucp_generic_dt_ops_t ops = { start_pack, start_unpack, packed_size,
						  pack,	      unpack,	    finish };
	ucp_request_param_t param = { .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE };
	ucp_ep_params_t to_itself = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_worker_h worker = node_open_for_tags();
	char address[ADDRESS_MAX];
	double before;
	ucp_ep_h ep;

	node_address(address);
	to_itself.address = (ucp_address_t *)address;
	check(ucp_ep_create(worker, &to_itself, &ep), "ucp_ep_create");
	check(ucp_dt_create_generic(&ops, NULL, &param.datatype), "ucp_dt_create_generic");
	carry(worker, ep, &param, 8);
	before = read_number("/proc/self/status", "VmHWM:");
	carry(worker, ep, &param, (16UL << 20) * scale);
	report_scaled("generic_kib", scale, read_number("/proc/self/status", "VmHWM:") - before);
}

void measure_generic(void)
{
	at_both_scales(send_generic);
}
