/* SPDX-License-Identifier: GPL-2.0-only */
/* Device memory.  Nothing here wipes it: that is up to the driver. */
#include "qemu/osdep.h"
#include "command.h"
#include "memic.h"

#define UNIT BIT(CX_LOG_MEMIC_UNIT)
#define WORD 4

typedef struct CxMemic {
    CxObject object;
    uint64_t start;
    uint64_t size;
} CxMemic;

static CxObject **owner_at(CxAdapter *cx, uint64_t address)
{
    return &cx->memic_owners[(address - CX_MEMIC_START) / UNIT];
}

CxObject *cx_memic_find(CxAdapter *cx, uint64_t address, uint64_t length)
{
    CxMemic *memic;

    if (address - CX_MEMIC_START >= CX_MEMIC_SIZE) {
        return NULL;
    }
    memic = (CxMemic *)*owner_at(cx, address);
    return memic && length <= memic->start + memic->size - address ?
           &memic->object : NULL;
}

static uint8_t *bytes_at(CxAdapter *cx, uint64_t address, unsigned size)
{
    if (size % WORD || address % WORD) {
        cx_refuse(cx, "device memory takes only whole words, not %u bytes at "
                  "0x%" PRIx64, size, address);
        return NULL;
    }
    if (!cx_memic_find(cx, address, size)) {
        cx_refuse(cx, "device memory at 0x%" PRIx64 " is not allocated",
                  address);
        return NULL;
    }
    return cx->memic + address - CX_MEMIC_START;
}

uint64_t cx_memic_read(CxAdapter *cx, uint64_t address, unsigned size)
{
    const uint8_t *bytes = bytes_at(cx, address, size);

    return bytes ? ldn_le_p(bytes, size) : 0;
}

void cx_memic_write(CxAdapter *cx, uint64_t address, uint64_t value,
                    unsigned size)
{
    uint8_t *bytes = bytes_at(cx, address, size);

    if (bytes) {
        stn_le_p(bytes, size, value);
    }
}

static void set_owner(const CxMemic *memic, CxObject *owner)
{
    for (uint64_t at = 0; at < memic->size; at += UNIT) {
        *owner_at(memic->object.cx, memic->start + at) = owner;
    }
}

static void finalize_memic(CxObject *object)
{
    set_owner(container_of(object, CxMemic, object), NULL);
}

static bool is_free(CxAdapter *cx, uint64_t start, uint64_t size)
{
    for (uint64_t at = 0; at < size; at += UNIT) {
        if (*owner_at(cx, start + at)) {
            return false;
        }
    }
    return true;
}

static void allocate_memic(CxCommand *cmd)
{
    uint64_t start = CX_GET(alloc_memic_in, cmd->in, range_start_addr);
    uint64_t range = CX_GET(alloc_memic_in, cmd->in, range_size);
    uint64_t size = CX_GET(alloc_memic_in, cmd->in, memic_size);
    unsigned shift = CX_GET(alloc_memic_in, cmd->in, log_memic_addr_alignment);
    uint64_t end = start + range;
    CxMemic *memic;

    cx_require(cmd, cmd->cx->has_device_memory, "the adapter has none");
    cx_require(cmd, size && size % UNIT == 0 && size <= range,
               "the size must be whole units within the range");
    cx_require(cmd, shift <= CX_MAX_MEMIC_ALIGNMENT, "too much alignment");
    cx_require(cmd, range <= CX_MEMIC_SIZE &&
               start - CX_MEMIC_START <= CX_MEMIC_SIZE - range,
               "the range is outside device memory");
    if (cmd->status) {
        return;
    }
    start = ROUND_UP(start, UNIT << shift);
    while (start + size <= end && !is_free(cmd->cx, start, size)) {
        start += UNIT << shift;
    }
    /* Drivers find a free range by trying, so this is no refusal. */
    if (start + size > end) {
        cmd->status = CX_STATUS_NO_RESOURCES;
        return;
    }
    memic = cx_command_create(cmd, CX_MEMIC, sizeof(*memic));
    if (memic) {
        memic->object.finalize = finalize_memic;
        memic->start = start;
        memic->size = size;
        set_owner(memic, &memic->object);
        CX_SET(alloc_memic_out, cmd->out, memic_start_addr, start);
    }
}

static void free_memic(CxCommand *cmd)
{
    uint64_t start = CX_GET(dealloc_memic_in, cmd->in, memic_start_addr);
    uint64_t size = CX_GET(dealloc_memic_in, cmd->in, memic_size);
    CxMemic *memic = (CxMemic *)cx_memic_find(cmd->cx, start, size);

    if (!memic || memic->start != start || memic->size != size) {
        cx_command_fail(cmd, CX_STATUS_BAD_RESOURCE, "that is no allocation");
        return;
    }
    cx_command_release(cmd, &memic->object);
}

#define ALLOC(name) CX_FIELD(alloc_memic_in, name)
#define FREE(name) CX_FIELD(dealloc_memic_in, name)

const CxHandler cx_memic_handlers[] = {
    CX_HANDLER(ALLOC_MEMIC, alloc_memic, .run = allocate_memic,
               .fields = CX_FIELDS(ALLOC(log_memic_addr_alignment),
                                   ALLOC(range_start_addr), ALLOC(range_size),
                                   ALLOC(memic_size))),
    CX_HANDLER(DEALLOC_MEMIC, dealloc_memic, .run = free_memic,
               .fields = CX_FIELDS(FREE(memic_start_addr), FREE(memic_size))),
    { }
};
