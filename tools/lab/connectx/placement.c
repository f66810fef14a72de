/* SPDX-License-Identifier: GPL-2.0-only */
/* Late placement of RDMA writes. */
#include "qemu/osdep.h"
#include "placement.h"

typedef struct CxLateWrite {
    CxKeyPath path;
    const void *stream;
    int64_t made;
    uint64_t address;
    size_t size;
    uint8_t data[];
} CxLateWrite;

static void place(CxAdapter *cx, GList *item)
{
    g_autofree CxLateWrite *late = item->data;

    g_queue_delete_link(&cx->late_writes, item);
    cx_dma_write(cx, late->address, late->data, late->size);
}

void cx_placement_release_due(CxAdapter *cx)
{
    const CxLateWrite *late;

    while ((late = g_queue_peek_head(&cx->late_writes))) {
        int64_t due = late->made + cx->knobs.placement_delay_us * SCALE_US;

        if (due > cx_now()) {
            timer_mod_anticipate_ns(cx->placement_timer, due);
            return;
        }
        place(cx, cx->late_writes.head);
    }
}

void cx_placement_defer(CxAdapter *cx, const CxKeyPath *path,
                        const void *stream, uint64_t address, const void *data,
                        size_t size)
{
    CxLateWrite *late = g_malloc(sizeof(*late) + size);

    *late = (CxLateWrite) { *path, stream, cx_now(), address, size };
    memcpy(late->data, data, size);
    g_queue_push_tail(&cx->late_writes, late);
    cx_placement_release_due(cx);
}

void cx_placement_settle_stream(CxAdapter *cx, const void *stream)
{
    GList *next;

    for (GList *item = cx->late_writes.head; item; item = next) {
        next = item->next;
        if (((CxLateWrite *)item->data)->stream == stream) {
            place(cx, item);
        }
    }
}

static bool leads_through(const CxKeyPath *path, const CxObject *mkey)
{
    for (unsigned i = 0; i < path->count; i++) {
        if (path->keys[i] == mkey) {
            return true;
        }
    }
    return false;
}

void cx_placement_settle_key(const CxObject *mkey)
{
    CxAdapter *cx = mkey->cx;
    GList *item = cx->late_writes.head;

    while (item) {
        const CxLateWrite *late = item->data;

        if (leads_through(&late->path, mkey)) {
            cx_placement_settle_stream(cx, late->stream);
            item = cx->late_writes.head;
        } else {
            item = item->next;
        }
    }
}

static void placement_timer(void *opaque)
{
    cx_placement_release_due(opaque);
}

void cx_placement_init(CxAdapter *cx)
{
    cx->placement_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, placement_timer, cx);
}

void cx_placement_cleanup(CxAdapter *cx)
{
    timer_free(cx->placement_timer);
}
