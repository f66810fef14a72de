/* SPDX-License-Identifier: BSD-2-Clause */
/* Ordering against the adapter, which C11's atomics do not cover. */
#ifndef UCX1_QUEUE_BARRIER_H
#define UCX1_QUEUE_BARRIER_H

#if defined(__x86_64__)
/* Ordinary memory is coherent and ordered; write-combining memory is neither. */
#define BEFORE_DEVICE_READS ""
#define AFTER_DEVICE_WROTE ""
#define BEFORE_DOORBELL "sfence"
#define FLUSH_DOORBELL "sfence"
/* A whole line leaves the write-combining buffer by itself. */
#define FLUSH_WHOLE_LINES ""
#elif defined(__aarch64__)
#define BEFORE_DEVICE_READS "dmb oshst"
#define AFTER_DEVICE_WROTE "dmb oshld"
#define BEFORE_DOORBELL "dmb oshst"
#define FLUSH_DOORBELL "dsb st"
#define FLUSH_WHOLE_LINES "dmb oshst"
#else
#error "libucx1 has no barriers for this architecture"
#endif

/* A descriptor is complete before the doorbell record that hands it over. */
#define barrier_before_dbrec() __asm__ volatile(BEFORE_DEVICE_READS ::: "memory")
/* A completion's contents are read only after its owner bit. */
#define barrier_after_owner() __asm__ volatile(AFTER_DEVICE_WROTE ::: "memory")
/* The doorbell record is in memory before the doorbell makes the adapter look. */
#define barrier_before_doorbell() __asm__ volatile(BEFORE_DOORBELL ::: "memory")
/* The doorbell has left this CPU, ahead of any later one from another. */
#define flush_doorbell() __asm__ volatile(FLUSH_DOORBELL ::: "memory")
/* A BlueFlame copy does not linger in the write-combining buffers. */
#define flush_blueflame() __asm__ volatile(FLUSH_WHOLE_LINES ::: "memory")

#endif
