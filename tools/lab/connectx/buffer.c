/* SPDX-License-Identifier: GPL-2.0-only */
/* Where queues and doorbell records live: page lists and user memory. */
#include "qemu/osdep.h"
#include "buffer.h"

#define UMEM_ACCESS_BITS 3

typedef struct CxUmem {
    CxObject object;
    CxBuffer *buffer;
} CxUmem;

static size_t page_count(const CxBuffer *shape)
{
    return DIV_ROUND_UP(shape->offset + shape->size,
                        BIT_ULL(shape->page_shift));
}

static CxBuffer *allocate(const CxBuffer *shape)
{
    CxBuffer *buffer = g_malloc(sizeof(*buffer) +
                                page_count(shape) * sizeof(uint64_t));

    *buffer = *shape;
    return buffer;
}

/*
 * Nobody is given the first 4 KiB, so an entry that uses them was never filled
 * in. But the kernel may round the start of a buffer down to a vast page at 0.
 */
bool cx_page_is_valid(uint64_t page, unsigned shift, uint64_t used_from)
{
    return QEMU_IS_ALIGNED(page, BIT_ULL(shift)) &&
           (page + used_from) >> CX_PAGE_SHIFT;
}

static CxBuffer *from_page_list(CxCommand *cmd, const CxBuffer *shape,
                                uint64_t flag_bits)
{
    const uint8_t *list = cmd->in + cmd->handler->in_size;
    size_t given = (cmd->in_size - cmd->handler->in_size) / sizeof(uint64_t);
    size_t needed = page_count(shape);
    CxBuffer *buffer;

    if (given < needed) {
        cx_command_fail(cmd, CX_STATUS_BAD_INPUT_LENGTH,
                        "%zu pages are listed and %zu needed", given, needed);
        return NULL;
    }
    buffer = allocate(shape);
    for (size_t i = 0; i < needed; i++) {
        uint64_t page = ldq_be_p(list + i * sizeof(uint64_t)) & ~flag_bits;
        uint64_t used_from = i ? 0 : shape->offset;

        cx_require(cmd, cx_page_is_valid(page, shape->page_shift, used_from),
                   "page %zu, at 0x%" PRIx64 ", is null or not aligned to 2^%u",
                   i, page, shape->page_shift);
        buffer->pages[i] = page;
    }
    return buffer;
}

static const CxBuffer *use_umem(CxCommand *cmd, uint32_t id, uint64_t offset,
                                uint64_t size)
{
    const CxUmem *umem = cx_command_use(cmd, CX_UMEM, id);

    if (umem) {
        cx_require(cmd, offset <= umem->buffer->size &&
                   size <= umem->buffer->size - offset,
                   "umem 0x%x is too small", id);
    }
    return cmd->status ? NULL : umem->buffer;
}

static CxBuffer *from_umem(CxCommand *cmd, const CxBufferSpec *spec)
{
    const CxBuffer *whole = use_umem(cmd, spec->umem, spec->umem_offset,
                                     spec->size);
    CxBuffer shape, *buffer;
    uint64_t start;

    if (!whole) {
        return NULL;
    }
    start = whole->offset + spec->umem_offset;
    shape = (CxBuffer) {
        .offset = extract64(start, 0, whole->page_shift),
        .size = spec->size,
        .page_shift = whole->page_shift,
    };
    cx_require(cmd, QEMU_IS_ALIGNED(start, 64), "the queue is not aligned");
    buffer = allocate(&shape);
    memcpy(buffer->pages, whole->pages + (start >> whole->page_shift),
           page_count(&shape) * sizeof(uint64_t));
    return buffer;
}

CxBuffer *cx_buffer_new(CxCommand *cmd, const CxBufferSpec *spec)
{
    unsigned shift = CX_PAGE_SHIFT + spec->log_page_size;
    CxBuffer shape = {
        .offset = (uint64_t)spec->page_offset << (shift - 6),
        .size = spec->size,
        .page_shift = shift,
    };

    if (cmd->status) {
        return NULL;
    }
    return spec->in_umem ? from_umem(cmd, spec) :
                           from_page_list(cmd, &shape, 0);
}

uint64_t cx_record_address(CxCommand *cmd, const CxRecordSpec *spec)
{
    uint64_t address = spec->address;

    if (spec->in_umem) {
        const CxBuffer *umem = use_umem(cmd, spec->umem, address, spec->size);

        address = umem ? cx_buffer_address(umem, address) : 0;
    }
    cx_require(cmd, address && QEMU_IS_ALIGNED(address, spec->size),
               "the doorbell record, at 0x%" PRIx64 ", is null or not aligned",
               address);
    return address;
}

CxBuffer *cx_wq_buffer(CxCommand *cmd, const uint8_t *wq)
{
    unsigned log_size = CX_GET(wq, wq, log_wq_sz);

    cx_require(cmd, log_size <= CX_LOG_MAX_QUEUE_SIZE, "the queue is too long");
    return cx_buffer_new(cmd, &(CxBufferSpec) {
        .size = BIT_ULL(log_size + CX_GET(wq, wq, log_wq_stride)),
        .log_page_size = CX_GET(wq, wq, log_wq_pg_sz),
        .page_offset = CX_GET(wq, wq, page_offset),
        .in_umem = CX_GET(wq, wq, wq_umem_valid),
        .umem = CX_GET(wq, wq, wq_umem_id),
        .umem_offset = CX_GET(wq, wq, wq_umem_offset),
    });
}

uint64_t cx_wq_record(CxCommand *cmd, const uint8_t *wq, unsigned size)
{
    return cx_record_address(cmd, &(CxRecordSpec) {
        .size = size,
        .address = CX_GET(wq, wq, dbr_addr),
        .in_umem = CX_GET(wq, wq, dbr_umem_valid),
        .umem = CX_GET(wq, wq, dbr_umem_id),
    });
}

uint64_t cx_buffer_address(const CxBuffer *buffer, uint64_t offset)
{
    assert(offset < buffer->size);
    offset += buffer->offset;
    return buffer->pages[offset >> buffer->page_shift] +
           extract64(offset, 0, buffer->page_shift);
}

bool cx_buffer_peek(CxAdapter *cx, const CxBuffer *buffer, uint64_t offset,
                    uint8_t *data, size_t size)
{
    while (size) {
        uint64_t address = cx_buffer_address(buffer, offset);
        size_t piece = MIN(size, BIT_ULL(buffer->page_shift) -
                                 extract64(address, 0, buffer->page_shift));

        if (!cx_peek(cx, address, data, piece)) {
            return false;
        }
        offset += piece;
        data += piece;
        size -= piece;
    }
    return true;
}

static void finalize_umem(CxObject *object)
{
    g_free(container_of(object, CxUmem, object)->buffer);
}

static void create_umem(CxCommand *cmd)
{
    const uint8_t *context = CX_AT(create_umem_in, cmd->in, umem);
    uint64_t pages = CX_GET(umem, context, num_of_mtt);
    g_autofree CxBuffer *buffer = NULL;
    CxBuffer shape = {
        .offset = CX_GET(umem, context, page_offset),
        .page_shift = CX_PAGE_SHIFT + CX_GET(umem, context, log_page_size),
    };
    CxUmem *umem;

    cx_require(cmd, pages && pages <= UINT64_MAX >> (shape.page_shift + 1) &&
               shape.offset < BIT_ULL(shape.page_shift),
               "the page count or the offset is out of range");
    if (cmd->status) {
        return;
    }
    shape.size = (pages << shape.page_shift) - shape.offset;
    buffer = from_page_list(cmd, &shape, UMEM_ACCESS_BITS);
    umem = cx_command_create(cmd, CX_UMEM, sizeof(*umem));
    if (umem) {
        umem->object.finalize = finalize_umem;
        umem->buffer = g_steal_pointer(&buffer);
    }
}

const CxHandler cx_umem_handlers[] = {
    CX_HANDLER(CREATE_UMEM, create_umem, .run = create_umem,
               .fields = CX_FIELDS(CX_FIELD(create_umem_in, umem.log_page_size),
                                   CX_FIELD(create_umem_in, umem.page_offset),
                                   CX_FIELD(create_umem_in, umem.num_of_mtt))),
    CX_DESTROYER(DESTROY_UMEM, destroy_umem, CX_UMEM),
    { }
};
