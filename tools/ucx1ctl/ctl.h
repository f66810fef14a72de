/* SPDX-License-Identifier: BSD-2-Clause */
/* What ucx1ctl's files share. */
#ifndef UCX1CTL_CTL_H
#define UCX1CTL_CTL_H

#include <sys/types.h>
#include <uapi/ucx1_inspect.h>
#include <uapi/ucx1_local.h>

#include "common/report.h"
#include "common/usage.h"

#define EXIT_NO_MODULE 3
/* Stands for the device and the transport of mailboxes. It has no port number. */
#define SHM "shm"
#define NO_USER ((uid_t)-1)

/* Zeros and NULL select everything. */
struct filter {
	const char *device;
	const char *state;
	uint32_t context;
	pid_t pid;
	uid_t uid;
};

struct invocation {
	struct filter filter;
	char **operands; /* end with NULL */
	enum format format;
	unsigned int count; /* 0 for no end */
	unsigned int interval_ms;
	bool history, follow;
};

/* survey.c: the module's answers as rows. All of these exit if it cannot be asked. */
extern const char *const device_states[], *const context_states[], *const endpoint_states[];

int ask_module(unsigned long number, void *argument, size_t size);
#define ASK(name, argument) ask_module(UCX1_IOC(name), argument, sizeof(*(argument)))

bool names_port(const char *name, const char *device, uint32_t number);
void row_port(struct json_object *row, const char *device, uint32_t number);
void row_location(struct json_object *row, const char *field,
		  const struct ucx1_ioc_location *location);
void row_user(struct json_object *row, uid_t uid);
void row_limit(struct json_object *row, uint64_t limit);
struct json_object *survey_devices(const struct filter *filter);
struct json_object *survey_contexts(const struct filter *filter);
struct json_object *survey_endpoints(const struct filter *filter);
struct json_object *survey_hosts(const struct filter *filter);

/* events.c */
struct json_object *survey_journal(const struct filter *filter);

/* The commands. Each returns the exit status. */
int show_overview(const struct invocation *call);
int show_devices(const struct invocation *call);
int show_contexts(const struct invocation *call);
int show_endpoints(const struct invocation *call);
int show_hosts(const struct invocation *call);
int run_top(const struct invocation *call);
int run_events(const struct invocation *call);
int run_ping(const struct invocation *call);
int run_close(const struct invocation *call);
int run_doctor(const struct invocation *call);

#endif
