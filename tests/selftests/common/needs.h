/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a test needs of the device or the machine. No teardown follows a skip, so ask before
 * making anything that outlives the process.
 */
#ifndef SELFTESTS_NEEDS_H
#define SELFTESTS_NEEDS_H

#include <stdbool.h>
#include <uapi/ucx1_ioctl.h>

/* The settings of a variant called shm. The worker has an adapter too, if the host has one. */
#define LOCAL "shm=on"

/* Of the first usable port: its UCX1_CAP_*, and its link layer. */
bool device_has(unsigned int capability);
bool on_ethernet(void);
/* Whether the device has the transport that settings such as "transport=dc window=4" ask for. */
bool device_suits(const char *settings);
/* Whether they are LOCAL; and whether the module is loaded. */
bool is_local(const char *settings);
bool has_module(void);
/* Within a host, the module carries out a put or get in its call. */
bool puts_can_wait(const char *settings);
/* For shared memory, a window that keeps a sender waiting, as an adapter's latency does. */
const char *paced(const char *settings);
/* "transport=dc" where the device has DC, and otherwise "transport=auto". */
const char *dc_if_any(void);
/* Whether the environment gives every worker tag_offload. */
bool offloads_tags(void);
/* In any guest of the lab; with an emulated ConnectX. */
bool in_guest(void);
bool in_lab(void);

#define NEED(condition, why)                                  \
	do {                                                  \
		if (!(condition))                             \
			SKIP(_exit(KSFT_SKIP), "needs " why); \
	} while (0)

#define NEED_GUEST(why) NEED(in_guest(), "a guest of its own to " why)
#define NEED_LAB(why) NEED(in_lab(), "the emulated adapter to " why)
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define NEED_PLAIN_MALLOC() NEED(false, "a malloc() that is not a sanitizer's")
#else
#define NEED_PLAIN_MALLOC()
#endif
#define NEED_DC() NEED(device_has(UCX1_CAP_DC), "DC")
#define NEED_TRANSPORT(settings) NEED(device_suits(settings), "DC")
#define NEED_MODULE(why) NEED(has_module(), "the module to " why)
#define NEED_WAITING_PUTS(settings) NEED(puts_can_wait(settings), "puts that can wait")
#define NEED_ADAPTER(settings, why) NEED(!is_local(settings), "an adapter " why)
#define NEED_ATOMICS() NEED(!has_module() || device_has(UCX1_CAP_MASKED_ATOMIC), "atomics")
#define NEED_DOORBELL() NEED(!device_has(UCX1_CAP_RING_COMMAND), "the mlx5 engine")
#define NEED_VERBS() NEED(device_has(UCX1_CAP_RING_COMMAND), "the verbs engine")
#define NEED_ETHERNET() NEED(on_ethernet(), "RoCE")
#define NEED_INFINIBAND() NEED(!on_ethernet(), "InfiniBand")

#endif
