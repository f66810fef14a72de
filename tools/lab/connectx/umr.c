/* SPDX-License-Identifier: GPL-2.0-only */
/* UMR: the work request that rewrites a memory key. */
#include "qemu/osdep.h"
#include "ifc.h"
#include "umr.h"

#define FLAG_CHECK_QP BIT(3)
#define FLAG_OFFSET BIT(4)
#define FLAG_MUST_BE_FREE BIT(5)
#define FLAG_MUST_BE_IN_USE BIT(6)
#define FLAG_INLINE BIT(7)
#define KNOWN_FLAGS 0xf8

#define CHANGE_LENGTH BIT_ULL(0)
#define CHANGE_PAGE_SIZE BIT_ULL(1)
#define CHANGE_START BIT_ULL(6)
#define CHANGE_PD BIT_ULL(7)
#define CHANGE_INVALIDATION BIT_ULL(8)
#define CHANGE_VARIANT BIT_ULL(13)
#define CHANGE_QP BIT_ULL(14)
/* Five bits, in the order of CxRight. */
#define CHANGE_RIGHTS_SHIFT 17
#define CHANGE_RIGHTS MAKE_64BIT_MASK(CHANGE_RIGHTS_SHIFT, 5)
/* It orders local work, which is always in order here. */
#define CHANGE_SMALL_FENCE BIT_ULL(23)
#define CHANGE_FREE BIT_ULL(29)
/* No bit changes the access mode or umr_en. */
#define KNOWN_CHANGES                                                   \
    (CHANGE_LENGTH | CHANGE_PAGE_SIZE | CHANGE_START | CHANGE_PD |      \
     CHANGE_INVALIDATION | CHANGE_VARIANT | CHANGE_QP | CHANGE_RIGHTS | \
     CHANGE_SMALL_FENCE | CHANGE_FREE)

typedef struct QEMU_PACKED CxUmr {
    uint8_t flags;
    uint8_t reserved0[3];
    uint16_t octwords;
    uint16_t offset_low;
    uint64_t changes;
    uint32_t offset_high;
    uint8_t reserved1[28];
    uint8_t mkc[CX_SIZE(mkc)];
    uint8_t translations[];     /* or a segment that points at them */
} CxUmr;

/* Stock software names a key that is in use by its old tag or its new one. */
static bool is_named_rightly(const CxMkey *mkey, uint8_t tag, const CxUmr *umr)
{
    return mkey->free || tag == mkey->variant ||
           (be64_to_cpu(umr->changes) & CHANGE_VARIANT &&
            tag == CX_GET(mkc, umr->mkc, mkey_7_0));
}

static const char *denial(const CxMkey *mkey, uint8_t tag,
                          const CxDomain *domain, CxUmrPrivilege privilege,
                          const CxUmr *umr)
{
    uint64_t changes = be64_to_cpu(umr->changes);
    bool own_pd = mkey->pd == domain->pd && !(changes & CHANGE_PD);
    uint32_t qpn = CX_GET(mkc, umr->mkc, qpn);

    if (umr->flags & ~KNOWN_FLAGS) {
        return "it has flags that are not modelled";
    }
    if (changes & ~KNOWN_CHANGES) {
        return "its mask has reserved or unmodelled bits";
    }
    if (!mkey->umr_enabled) {
        return "the key was made without umr_en";
    }
    if (!own_pd && privilege < CX_UMR_ANY_PD) {
        return "the key is in, or would move to, another PD";
    }
    if (mkey->mode <= MLX5_MKC_ACCESS_MODE_MTT && privilege < CX_UMR_PAGES) {
        return "the key holds DMA addresses and the QP lacks fre";
    }
    if (umr->flags & (mkey->free ? FLAG_MUST_BE_IN_USE : FLAG_MUST_BE_FREE)) {
        return mkey->free ? "the key is free" : "the key is not free";
    }
    if (!is_named_rightly(mkey, tag, umr)) {
        return "the key's tag is stale or wrong";
    }
    if (umr->flags & FLAG_CHECK_QP && !cx_mkey_serves(mkey, domain)) {
        return "the key is bound to another QP";
    }
    if (changes & CHANGE_QP && qpn != CX_ANY_QP && qpn != domain->owner->id) {
        return "it would bind the key to another QP";
    }
    return NULL;
}

static const char *load_table(CxMkey *mkey, const CxDomain *domain,
                              const CxUmr *umr, size_t rest)
{
    size_t size = be16_to_cpu(umr->octwords) * CX_OCTWORD;
    CxTransfer transfer = { domain, CX_LOCAL_READ, CX_FROM_MEMORY };
    CxSegmentList source = { };
    uint64_t offset = 0;

    if (!size) {
        return NULL;
    }
    if (umr->flags & FLAG_OFFSET) {
        offset = ((uint64_t)be32_to_cpu(umr->offset_high) << 16 |
                  be16_to_cpu(umr->offset_low)) * CX_OCTWORD;
    }
    if ((offset | size) % CX_TABLE_BLOCK) {
        return "the translations are not in whole blocks of 64 bytes";
    }
    if (offset + size > mkey->table_size) {
        return "the translations do not fit the key";
    }
    if (rest < (umr->flags & FLAG_INLINE ? size : CX_OCTWORD)) {
        return "the WQE ends before its translations";
    }
    transfer.data = cx_mkey_table(mkey) + offset;
    if (umr->flags & FLAG_INLINE) {
        memcpy(transfer.data, umr->translations, size);
        return NULL;
    }
    cx_segments_add_pointer(&source, umr->translations);
    if (!cx_segments_transfer(&transfer, &source, 0,
                              MIN(size, source.length))) {
        return "the translations cannot be read";
    }
    return NULL;
}

static const char *apply(CxMkey *mkey, const CxUmr *umr)
{
    uint64_t changes = be64_to_cpu(umr->changes);
    uint8_t rights = (changes & CHANGE_RIGHTS) >> CHANGE_RIGHTS_SHIFT;

    if (changes & CHANGE_PD) {
        CxObject *pd = cx_object_find(mkey->object.cx, CX_PD,
                                      CX_GET(mkc, umr->mkc, pd));

        if (!pd) {
            return "there is no such PD";
        }
        cx_object_release(&mkey->object, mkey->pd);
        cx_object_hold(&mkey->object, pd);
        mkey->pd = pd;
    }
    if (changes & CHANGE_LENGTH) {
        mkey->length = CX_GET(mkc, umr->mkc, len);
    }
    if (changes & CHANGE_PAGE_SIZE) {
        mkey->page_shift = CX_GET(mkc, umr->mkc, log_page_size);
    }
    if (changes & CHANGE_START) {
        mkey->start = CX_GET(mkc, umr->mkc, start_addr);
    }
    if (changes & CHANGE_VARIANT) {
        mkey->variant = CX_GET(mkc, umr->mkc, mkey_7_0);
    }
    if (changes & CHANGE_QP) {
        mkey->qpn = CX_GET(mkc, umr->mkc, qpn);
    }
    if (changes & CHANGE_INVALIDATION) {
        mkey->peers_invalidate = CX_GET(mkc, umr->mkc, en_rinval);
    }
    mkey->rights &= ~rights;
    mkey->rights |= (cx_mkc_rights(umr->mkc) & rights) | CX_LOCAL_READ;
    if (changes & CHANGE_FREE) {
        cx_mkey_set_free(mkey, CX_GET(mkc, umr->mkc, free));
    }
    return mkey->free ? NULL : cx_mkey_flaw(mkey);
}

bool cx_umr_execute(const CxDomain *domain, CxUmrPrivilege privilege,
                    uint32_t key, const uint8_t *body, size_t size)
{
    CxMkey *mkey = cx_object_find(domain->owner->cx, CX_MKEY, key >> 8);
    const CxUmr *umr = (const CxUmr *)body;
    const char *why;

    if (size < sizeof(*umr)) {
        why = "the WQE is too short";
    } else if (!mkey) {
        why = "there is no such key";
    } else {
        why = denial(mkey, key, domain, privilege, umr);
    }
    if (!why) {
        cx_placement_settle_key(&mkey->object);
        why = load_table(mkey, domain, umr, size - sizeof(*umr)) ?:
              apply(mkey, umr);
        if (why) {
            /* A half-changed key must not stay usable. */
            cx_mkey_set_free(mkey, true);
        }
    }
    return !why ||
           cx_object_refuse(domain->owner, "UMR of key 0x%x: %s", key, why);
}
