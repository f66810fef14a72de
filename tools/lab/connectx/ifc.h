/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Access to firmware structures.  The kernel's header describes each as a
 * struct with one byte per bit, most significant bit first.
 */
#ifndef CONNECTX_IFC_H
#define CONNECTX_IFC_H

#include "qemu/bitops.h"
#include "qemu/bswap.h"

#define u8 uint8_t
#define __be16 uint16_t
#define __be32 uint32_t
#define __be64 uint64_t
#define DECLARE_FLEX_ARRAY(type, name) type name[0]
#include "linux/mlx5/mlx5_ifc.h"

/* These two hold just the header that all commands and results have. */
#define mlx5_ifc_any_in_bits mlx5_ifc_alloc_pd_in_bits
#define mlx5_ifc_any_out_bits mlx5_ifc_nop_out_bits

/* Offset and width, in bits. */
typedef struct CxField {
    unsigned offset;
    unsigned width;
} CxField;

#define CX_BITS(type) struct mlx5_ifc_##type##_bits
#define CX_OFFSET(type, name) offsetof(CX_BITS(type), name)
#define CX_FIELD(type, name) \
    { CX_OFFSET(type, name), sizeof_field(CX_BITS(type), name) }

#define CX_SIZE(type) (sizeof(CX_BITS(type)) / 8)
#define CX_AT(type, base, name) ((base) + CX_OFFSET(type, name) / 8)
#define CX_GET(type, base, name) \
    cx_field_get(base, (CxField)CX_FIELD(type, name))
#define CX_SET(type, base, name, value) \
    cx_field_set(base, (CxField)CX_FIELD(type, name), value)

/* A field is 64 bits wide or lies within one 32-bit word. */
static inline uint64_t cx_field_get(const uint8_t *base, CxField field)
{
    const uint8_t *word = base + field.offset / 32 * 4;

    if (field.width == 64) {
        return ldq_be_p(word);
    }
    return extract32(ldl_be_p(word), 32 - field.offset % 32 - field.width,
                     field.width);
}

static inline void cx_field_set(uint8_t *base, CxField field, uint64_t value)
{
    uint8_t *word = base + field.offset / 32 * 4;

    if (field.width == 64) {
        stq_be_p(word, value);
        return;
    }
    stl_be_p(word, deposit32(ldl_be_p(word),
                             32 - field.offset % 32 - field.width,
                             field.width, value));
}

#endif
