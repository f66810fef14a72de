/* SPDX-License-Identifier: GPL-2.0-only */
/* Checksums and TCP segmentation of Ethernet frames. */
#ifndef CONNECTX_OFFLOAD_H
#define CONNECTX_OFFLOAD_H

typedef struct CxOffloads {
    bool ip_checksum;
    bool transport_checksum;
    uint16_t segment_size;      /* 0 unless the frame is to be cut up */
} CxOffloads;

typedef void CxFrameSink(void *opaque, const uint8_t *frame, size_t size);

/* Passes on the finished frames.  False if the frame is not fit for this. */
bool cx_offload_send(const CxOffloads *offloads, uint8_t *frame, size_t size,
                     CxFrameSink *sink, void *opaque);
/* The sum that a CQE reports: of everything from the network header on. */
uint16_t cx_offload_receive_sum(const uint8_t *frame, size_t size);

#endif
