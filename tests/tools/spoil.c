// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded, changes the last byte of every message with the tag 1 before it is sent. */
#include <dlfcn.h>
#include <ucx1.h>

int ucx1_tag_send(struct ucx1_ep *ep, const void *buffer, size_t length, uint64_t tag,
		  const struct ucx1_request_options *options, struct ucx1_request **request)
{
	__typeof__(ucx1_tag_send) *real = dlsym(RTLD_NEXT, "ucx1_tag_send");

	if (tag == 1 && length)
		((uint8_t *)buffer)[length - 1] = 0;
	return real(ep, buffer, length, tag, options, request);
}
