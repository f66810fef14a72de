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

/* A descriptor is complete before the record that hands it over. */
static inline void barrier_before_record(void)
{
	__asm__ volatile(BEFORE_DEVICE_READS ::: "memory");
}

/* A completion's contents are read only after its owner bit. */
static inline void barrier_after_owner(void)
{
	__asm__ volatile(AFTER_DEVICE_WROTE ::: "memory");
}

/* The record is in memory before the doorbell makes the adapter look. */
static inline void barrier_before_doorbell(void)
{
	__asm__ volatile(BEFORE_DOORBELL ::: "memory");
}

/* The doorbell has left this CPU, ahead of any later one from another. */
static inline void flush_doorbell(void)
{
	__asm__ volatile(FLUSH_DOORBELL ::: "memory");
}

/* A BlueFlame copy does not linger in the write-combining buffers. */
static inline void flush_blueflame(void)
{
	__asm__ volatile(FLUSH_WHOLE_LINES ::: "memory");
}

#endif
