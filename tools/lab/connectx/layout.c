/* SPDX-License-Identifier: GPL-2.0-only */
/* Which bytes of other keys an indirect key stands for. */
#include "qemu/osdep.h"
#include "qemu/units.h"
#include "ifc.h"
#include "layout.h"

/* In place of the first entry's key, this announces an interleaved list. */
#define INTERLEAVED 0x400
#define MAX_ENTRY_LENGTH (2 * GiB)

/* All entries of a KSM key are as long as its page size. */
typedef struct CxEntry {
    uint32_t length;
    uint32_t key;
    uint64_t address;
} CxEntry;

/* Each round takes some bytes from every strand in turn. */
typedef struct CxInterleaving {
    uint32_t round_length;
    uint32_t marker;
    uint32_t rounds;
    uint16_t reserved;
    uint16_t count;
    struct CxStrand {
        uint16_t stride;
        uint16_t length;
        uint32_t key;
        uint64_t address;
    } strands[];
} CxInterleaving;

static const char too_short[] = "its list is too short";

static size_t capacity(const CxMkey *mkey)
{
    return mkey->table_size / CX_OCTWORD;
}

static CxSegment rest_of(const CxEntry *entry, uint64_t length, uint64_t offset)
{
    return (CxSegment) {
        .length = MIN(length - offset, MAX_ENTRY_LENGTH),
        .key = be32_to_cpu(entry->key),
        .address = be64_to_cpu(entry->address) + offset,
    };
}

static const char *find_fixed(const CxMkey *mkey, uint64_t offset,
                              CxSegment *run)
{
    const CxEntry *entries = (const CxEntry *)mkey->table;
    uint64_t length = BIT_ULL(mkey->page_shift);

    if (offset / length >= capacity(mkey)) {
        return too_short;
    }
    *run = rest_of(&entries[offset / length], length, offset % length);
    return NULL;
}

static const char *find_listed(const CxMkey *mkey, uint64_t offset,
                               CxSegment *run)
{
    const CxEntry *entries = (const CxEntry *)mkey->table;

    /* Stock software writes empty entries only as padding at the end. */
    for (size_t i = 0; i < capacity(mkey) && entries[i].length; i++) {
        uint32_t length = be32_to_cpu(entries[i].length);

        if (length > MAX_ENTRY_LENGTH) {
            return "an entry of its list is longer than 2 GiB";
        }
        if (offset < length) {
            *run = rest_of(&entries[i], length, offset);
            return NULL;
        }
        offset -= length;
    }
    return too_short;
}

static const char *find_interleaved(const CxMkey *mkey, uint64_t offset,
                                    CxSegment *run)
{
    const CxInterleaving *list = (const CxInterleaving *)mkey->table;
    const struct CxStrand *strand = list->strands;
    unsigned count = be16_to_cpu(list->count);
    uint64_t round, round_length = 0;

    if (count >= capacity(mkey)) {
        return "its interleaved list does not fit it";
    }
    for (unsigned i = 0; i < count; i++) {
        round_length += be16_to_cpu(list->strands[i].length);
    }
    if (!round_length || round_length != be32_to_cpu(list->round_length)) {
        return "its interleaved entries do not add up to their header's count";
    }
    round = offset / round_length;
    if (round >= be32_to_cpu(list->rounds)) {
        return too_short;
    }
    offset %= round_length;
    for (; offset >= be16_to_cpu(strand->length); strand++) {
        offset -= be16_to_cpu(strand->length);
    }
    *run = (CxSegment) {
        .length = be16_to_cpu(strand->length) - offset,
        .key = be32_to_cpu(strand->key),
        .address = be64_to_cpu(strand->address) +
                   round * be16_to_cpu(strand->stride) + offset,
    };
    return NULL;
}

const char *cx_layout_find(const CxMkey *mkey, uint64_t offset, CxSegment *run)
{
    const CxInterleaving *list = (const CxInterleaving *)mkey->table;

    if (mkey->mode == MLX5_MKC_ACCESS_MODE_KSM) {
        return find_fixed(mkey, offset, run);
    }
    return be32_to_cpu(list->marker) == INTERLEAVED ?
           find_interleaved(mkey, offset, run) : find_listed(mkey, offset, run);
}
