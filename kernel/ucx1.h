/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the top layer call in each other. */
#ifndef UCX1_UCX1_H
#define UCX1_UCX1_H

#include <uapi/ucx1_inspect.h>

#include "core/context.h"

/* client.c */
int ucx1_client_init(void);
void ucx1_client_exit(void);
struct ucx1_port *ucx1_client_hold_port(u32 first, bool exact);
void ucx1_client_release_port(struct ucx1_port *port);

/* file.c */
int ucx1_file_init(void);
void ucx1_file_exit(void);

/* inspect.c */
int ucx1_inspect_contexts(struct ucx1_ioc_list_contexts *cmd);
int ucx1_inspect_endpoints(struct ucx1_ioc_list_endpoints *cmd);
int ucx1_inspect_host(struct ucx1_ioc_host *cmd, bool probe);
int ucx1_inspect_evict(struct ucx1_ioc_evict *cmd);

/* ioctl.c */
long ucx1_ioctl(struct file *file, unsigned int number, unsigned long arg);

/* lifecycle.c */
struct ucx1_context *ucx1_context_alloc(void);
void ucx1_context_release(struct ucx1_context *ctx);
int ucx1_context_open(struct ucx1_context *ctx, struct ucx1_port *port,
		      const struct ucx1_ioc_open *params);
void ucx1_context_end(struct ucx1_context *ctx, enum ucx1_ioc_failure reason);
void ucx1_context_end_all(struct ucx1_port *port);

/* source.c */
void ucx1_context_init_gid(struct ucx1_context *ctx);
int ucx1_context_take_gid(struct ucx1_context *ctx);
void ucx1_context_drop_gid(struct ucx1_context *ctx);
void ucx1_context_review_gid(struct ucx1_context *ctx);
void ucx1_context_review_all_gids(struct ucx1_port *port);

/* sysfs.c */
extern struct class ucx1_class;
extern const struct attribute_group *ucx1_port_groups[];
extern const struct attribute_group *ucx1_context_groups[];

#endif
