/* SPDX-License-Identifier: BSD-2-Clause */
/* The PD, keys, and the memory that the transport registers for itself. */
#ifndef UCX1_MLX5_MEMORY_H
#define UCX1_MLX5_MEMORY_H

#include "transport/mlx5/types.h"

int memory_obtain_pd(struct rail *rail, const struct ucx1_ioc_query_port *port);
struct device *memory_domain(struct pd *pd);
int memory_make_key(struct rail *base, const struct range *range, enum key_life life,
		    struct key *key);
int memory_destroy_key(const struct range *range, const struct key *key);
unsigned int memory_read_stale(struct rail *base, uint32_t *handles);
int memory_allocate(struct mlx5_rail *rail, struct mapping **mappings, const char *purpose,
		    struct sge *memory);
bool memory_grow(struct mlx5_rail *rail, struct mapping **mappings, struct sge *memory);
void memory_release(struct mapping **mappings);

#endif
