/* SPDX-License-Identifier: GPL-2.0-only */
/* Where queues and doorbell records live: page lists and user memory. */
#ifndef CONNECTX_BUFFER_H
#define CONNECTX_BUFFER_H

#include "command.h"

/* One allocation; release it with g_free(). */
typedef struct CxBuffer {
    uint64_t offset;            /* into the first page */
    uint64_t size;
    unsigned page_shift;
    uint64_t pages[];
} CxBuffer;

/* A command gives either a page list after its fixed part, or a umem. */
typedef struct CxBufferSpec {
    uint64_t size;
    unsigned log_page_size;     /* counted from 4 KiB */
    unsigned page_offset;       /* in 64ths of a page */
    bool in_umem;
    uint32_t umem;
    uint64_t umem_offset;
} CxBufferSpec;

typedef struct CxRecordSpec {
    unsigned size;
    uint64_t address;           /* or the offset into the umem */
    bool in_umem;
    uint32_t umem;
} CxRecordSpec;

/* @used_from is the offset of the first byte of the page that is in use. */
bool cx_page_is_valid(uint64_t page, unsigned shift, uint64_t used_from);

/* Both fail the command if the memory is not properly described. */
CxBuffer *cx_buffer_new(CxCommand *cmd, const CxBufferSpec *spec);
uint64_t cx_record_address(CxCommand *cmd, const CxRecordSpec *spec);
/* The same for the work queue context that RMPs and SQs have in common. */
CxBuffer *cx_wq_buffer(CxCommand *cmd, const uint8_t *wq);
uint64_t cx_wq_record(CxCommand *cmd, const uint8_t *wq, unsigned size);

uint64_t cx_buffer_address(const CxBuffer *buffer, uint64_t offset);
bool cx_buffer_peek(CxAdapter *cx, const CxBuffer *buffer, uint64_t offset,
                    uint8_t *data, size_t size);

#endif
