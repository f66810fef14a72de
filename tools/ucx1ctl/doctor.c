// SPDX-License-Identifier: BSD-2-Clause
/* Checks of the machine and of running jobs, each with its remedy. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <ucx1.h>
#include <unistd.h>

#include "common/clock.h"
#include "device/module.h"
#include "ucx1ctl/ctl.h"

#define ONE_WORKER (2 << 20) /* pinned, with the default settings */
#define USUAL_MEMLOCK (8 << 20)
#define RECENT_NS (600 * NS_PER_SECOND)
/* What has not moved in this time counts as stuck. */
#define WATCH_NS (500 * NS_PER_MS)
#define SAME_KIND_SHOWN 10
#define RAISE_MEMLOCK \
	"raise it with ulimit -l, in /etc/security/limits.d/, or with LimitMEMLOCK= in the job's unit, and start the job again"
#define ADD_DEVICE \
	"load its driver (modprobe mlx5_ib), or add Soft-RoCE: rdma link add rxe0 type rxe netdev INTERFACE"

enum verdict {
	OK,
	WARNING,
	FAULT,
};

struct doctor {
	struct json_object *findings;
	const struct filter *filter;
	const char *check;
	unsigned int said; /* in this check */
	bool faulty;
};

static void __attribute__((format(printf, 4, 5)))
find(struct doctor *doctor, enum verdict verdict, const char *remedy, const char *format, ...)
{
	static const char *const verdicts[] = { "ok", "warning", "fault" };
	struct json_object *row = rows_add(doctor->findings);
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	row_text(row, "check", doctor->check);
	row_text(row, "verdict", verdicts[verdict]);
	row_text(row, "finding", text);
	row_text(row, "remedy", remedy);
	doctor->faulty |= verdict == FAULT;
	doctor->said++;
}

static void begin(struct doctor *doctor, const char *check)
{
	doctor->check = check;
	doctor->said = 0;
}

static bool is(struct json_object *row, const char *field, const char *text)
{
	return text_of(row, field) && text && !strcmp(text_of(row, field), text);
}

/* False if nothing else can be checked. */
static bool check_module(struct doctor *doctor)
{
	int fd = module_open();
	struct stat node;

	begin(doctor, "module");
	if (fd == -ENOENT && !access("/sys/module/ucx1", F_OK))
		find(doctor, FAULT, "in a container, pass it in: --device " DEVICE_NODE,
		     "ucx1.ko is loaded, but " DEVICE_NODE " is missing here");
	else if (fd == -ENOENT)
		find(doctor, WARNING, "as root, run modprobe ucx1; if that fails, see dmesg",
		     "ucx1.ko is not loaded");
	else if (fd == -EPROTO)
		find(doctor, FAULT, "as root, end all jobs and run rmmod ucx1; modprobe ucx1", "%s",
		     ucx1_last_error());
	else
		find(doctor, OK, NULL, "ucx1.ko is loaded");
	if (fd == -ENOENT || fd == -EPROTO)
		return false;

	begin(doctor, "permissions");
	if (fd < 0)
		find(doctor, FAULT,
		     "see ls -l " DEVICE_NODE "; join its group, or change its udev rule", "%s",
		     ucx1_last_error());
	else if (!fstat(fd, &node) && (~node.st_mode & 0006))
		find(doctor, WARNING, "if that is not meant, set MODE=\"0666\" in its udev rule",
		     "not every user may open " DEVICE_NODE);
	else
		find(doctor, OK, NULL, "every user may open " DEVICE_NODE);
	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

static void explain_absence(struct doctor *doctor)
{
	begin(doctor, "reach");
	find(doctor, OK, NULL,
	     "processes of one user on this host still talk through shared memory");
	find(doctor, WARNING, NULL,
	     "missing without the module: other hosts; other users and containers; puts and gets on ordinary memory without the target's progress; inspection with ucx1ctl");
}

static bool port_works(struct json_object *port)
{
	return is(port, "state", "active") && text_of(port, "address");
}

static void check_port(struct doctor *doctor, struct json_object *port, enum verdict if_unusable)
{
	const char *name = text_of(port, "port");

	if (is(port, "state", "unsupported"))
		find(doctor, if_unusable, "use another device, or add Soft-RoCE with rdma link add",
		     "%s cannot be used: %s", name, text_of(port, "reason"));
	else if (is(port, "state", "down"))
		find(doctor, if_unusable,
		     is(port, "link", "roce") ?
			     "check the cable, and bring its interface up with ip link set" :
			     "check the cable, and that a subnet manager such as opensm runs",
		     "the link of %s is down", name);
	else
		find(doctor, OK, NULL, "%s is active", name);
}

static void check_gid(struct doctor *doctor, struct json_object *port, enum verdict if_unusable)
{
	const char *name = text_of(port, "port"), *address = text_of(port, "address");
	const char *remedy = "give its interface an IP address in this network namespace";

	if (!address)
		find(doctor, if_unusable, remedy, "%s has no RoCEv2 GID", name);
	else if (!count_of(port, "routable"))
		find(doctor, WARNING, remedy, "%s has only the link-local %s", name, address);
	else
		find(doctor, OK, NULL, "%s has %s", name, address);
}

/* A port that does not work is a fault if a job is on it, or if no other works. */
static enum verdict weigh(struct json_object *port, bool any_works, struct json_object *contexts)
{
	struct json_object *context;

	for_each_row(context, contexts) {
		if (is(context, "port", text_of(port, "port")))
			return FAULT;
	}
	return any_works ? WARNING : FAULT;
}

static void check_devices(struct doctor *doctor, struct json_object *contexts)
{
	struct json_object *ports = survey_devices(doctor->filter), *port;
	bool any_works = false;

	begin(doctor, "devices");
	if (json_object_array_length(ports))
		find(doctor, OK, NULL, "RDMA ports: %zu", json_object_array_length(ports));
	else if (!doctor->filter->device)
		find(doctor, WARNING, ADD_DEVICE,
		     "this network namespace has no RDMA device, so only this host is reachable, through shared memory");
	else if (names_port(doctor->filter->device, SHM, 0))
		find(doctor, OK, NULL, "shared memory needs no device");
	else
		find(doctor, FAULT, ADD_DEVICE, "this network namespace has no such RDMA device");
	for_each_row(port, ports)
		any_works |= port_works(port);
	begin(doctor, "ports");
	for_each_row(port, ports)
		check_port(doctor, port, weigh(port, any_works, contexts));
	begin(doctor, "gids");
	for_each_row(port, ports) {
		if (is(port, "state", "active"))
			check_gid(doctor, port, weigh(port, any_works, contexts));
	}
	json_object_put(ports);
}

static void check_own_limit(struct doctor *doctor)
{
	struct rlimit limit = {};
	char text[SIZE_TEXT];

	getrlimit(RLIMIT_MEMLOCK, &limit);
	format_bytes(limit.rlim_cur, text);
	if (limit.rlim_cur == RLIM_INFINITY)
		find(doctor, OK, NULL, "this shell has no limit");
	else if (!geteuid())
		find(doctor, OK, NULL, "this shell's limit is %s, but root is not held to it",
		     text);
	else if (limit.rlim_cur < ONE_WORKER)
		find(doctor, FAULT, RAISE_MEMLOCK,
		     "this shell's limit is %s, too little for one worker of default size", text);
	else if (limit.rlim_cur < USUAL_MEMLOCK)
		find(doctor, WARNING, RAISE_MEMLOCK, "this shell's limit is only %s", text);
	else
		find(doctor, OK, NULL, "this shell's limit is %s", text);
}

static bool is_recent(struct json_object *event)
{
	return count_of(event, "time_ns") + RECENT_NS > (uint64_t)time(NULL) * NS_PER_SECOND;
}

/* The journal also knows of processes that could not open a worker, and have gone. */
static void check_memlock(struct doctor *doctor, struct json_object *contexts,
			  struct json_object *journal)
{
	char limit[SIZE_TEXT], pinned[SIZE_TEXT];
	struct json_object *row;
	uint64_t last_pid = 0;

	begin(doctor, "memlock");
	check_own_limit(doctor);
	for_each_row(row, contexts) {
		if (count_of(row, "memlock_refusals"))
			find(doctor, FAULT, RAISE_MEMLOCK,
			     "the memlock limit of %s has refused %s (pid %s) %s times; it has %s pinned",
			     format_bytes(count_of(row, "memlock_limit"), limit),
			     text_of(row, "command"), text_of(row, "pid") ?: "unknown",
			     text_of(row, "memlock_refusals"),
			     format_bytes(count_of(row, "process_pinned_bytes"), pinned));
	}
	for_each_row(row, journal) {
		if (!is(row, "event", "memlock_refused") || !is_recent(row) ||
		    count_of(row, "pid") == last_pid || doctor->said > SAME_KIND_SHOWN)
			continue;
		last_pid = count_of(row, "pid");
		find(doctor, WARNING, RAISE_MEMLOCK,
		     "at %s, the memlock limit of %s refused %s (pid %s)", text_of(row, "time"),
		     format_bytes(count_of(row, "memlock_limit"), limit), text_of(row, "command"),
		     text_of(row, "pid"));
	}
}

/* Whether the row with the same ids, among @earlier, has the same counters. */
static bool is_unchanged(struct json_object *row, struct json_object *earlier)
{
	static const char *const fields[] = { "context", "endpoint", "messages",
					      "remote_operations", "received" };
	struct json_object *other;

	for_each_row(other, earlier) {
		size_t same = 0, count = sizeof(fields) / sizeof(*fields);

		while (same < count && count_of(row, fields[same]) == count_of(other, fields[same]))
			same++;
		if (same == count)
			return true;
	}
	return false;
}

static void judge_context(struct doctor *doctor, struct json_object *context)
{
	const char *pid = text_of(context, "pid") ?: "unknown";
	const char *unit = is(context, "port", SHM) ? "letters" : "completions";

	if (is(context, "state", "stopped"))
		find(doctor, WARNING, "continue it with kill -CONT, or leave its debugger",
		     "%s (pid %s) is stopped; its context %s has %s %s unread",
		     text_of(context, "command"), pid, text_of(context, "context"),
		     text_of(context, "unread"), unit);
	else if (count_of(context, "unread"))
		find(doctor, WARNING, "find out with a debugger what it does instead",
		     "%s (pid %s) is not calling progress; its context %s has %s %s unread",
		     text_of(context, "command"), pid, text_of(context, "context"),
		     text_of(context, "unread"), unit);
}

static void judge_endpoint(struct doctor *doctor, struct json_object *endpoint)
{
	char name[256];

	snprintf(name, sizeof(name), "endpoint %s of context %s (%s, pid %s) to context %s at %s",
		 text_of(endpoint, "endpoint"), text_of(endpoint, "context"),
		 text_of(endpoint, "command"), text_of(endpoint, "pid") ?: "unknown",
		 text_of(endpoint, "peer_context") ?: "unknown",
		 text_of(endpoint, "peer") ?: "a listener");
	if (is(endpoint, "state", "failed"))
		find(doctor, WARNING, "the program has to close it; see ucx1ctl events --history",
		     "%s has failed: %s", name,
		     text_of(endpoint, "error") ?: "for no known reason");
	else if (count_of(endpoint, "out_of_credits"))
		find(doctor, FAULT,
		     "run ucx1ctl doctor on that host: its process is stopped, or does not call progress",
		     "%s is out of credits: the peer is not receiving", name);
	else
		find(doctor, WARNING,
		     "if its own process calls progress, run ucx1ctl doctor on that host",
		     "%s has %s items queued, and sends nothing", name,
		     text_of(endpoint, "queued"));
}

static struct json_object *survey_in_state(const struct doctor *doctor, const char *state)
{
	struct filter filter = *doctor->filter;

	filter.state = state;
	return survey_endpoints(&filter);
}

static void check_jobs(struct doctor *doctor, struct json_object *earlier_contexts)
{
	struct json_object *earlier = survey_in_state(doctor, "waiting"), *rows, *row;

	begin(doctor, "jobs");
	if (json_object_array_length(earlier_contexts))
		sleep_until(now_ns() + WATCH_NS);
	rows = survey_contexts(doctor->filter);
	for_each_row(row, rows) {
		if (is_unchanged(row, earlier_contexts))
			judge_context(doctor, row);
	}
	json_object_put(rows);

	for (int failed = 0; failed < 2; failed++) {
		unsigned int enough = doctor->said + SAME_KIND_SHOWN;

		rows = survey_in_state(doctor, failed ? "failed" : "waiting");
		for_each_row(row, rows) {
			if (doctor->said < enough && (failed || is_unchanged(row, earlier)))
				judge_endpoint(doctor, row);
		}
		json_object_put(rows);
	}
	if (!doctor->said)
		find(doctor, OK, NULL, "contexts: %zu, and none is stuck",
		     json_object_array_length(earlier_contexts));
	json_object_put(earlier);
}

static void judge_drops(struct doctor *doctor, struct json_object *context,
			struct json_object *drops)
{
	const char *remedy =
		is(drops, "kind", "handler") ?
			"call ucx1_am_set_handler() for it before the first progress call" :
			"set its receiver in time, and have that receive messages without data";

	find(doctor, WARNING, remedy,
	     "%s (pid %s) has dropped %s active messages of %s%s in context %s, as nobody received them",
	     text_of(context, "command"), text_of(context, "pid") ?: "unknown",
	     text_of(drops, "count"), text_of(drops, "id") ? "id " : "further ids",
	     text_of(drops, "id") ?: "", text_of(context, "context"));
}

static void check_drops(struct doctor *doctor, struct json_object *contexts)
{
	struct json_object *context, *drops;

	begin(doctor, "messages");
	for_each_row(context, contexts) {
		struct json_object *by_id = json_object_object_get(context, "dropped_by_id");

		for_each_row(drops, by_id)
			judge_drops(doctor, context, drops);
	}
	if (!doctor->said)
		find(doctor, OK, NULL, "no active message has lacked a receiver");
}

static void check_hosts(struct doctor *doctor)
{
	struct json_object *hosts = survey_hosts(doctor->filter), *host;

	begin(doctor, "hosts");
	for_each_row(host, hosts) {
		if (count_of(host, "overdue") && doctor->said < SAME_KIND_SHOWN)
			find(doctor, FAULT, "check that host, and the links to it",
			     "%s has been silent on %s for %s ms; its endpoints fail unless it comes back",
			     text_of(host, "address"), text_of(host, "port"),
			     text_of(host, "silent_ms"));
	}
	if (!doctor->said)
		find(doctor, OK, NULL, "peer hosts: %zu, and none is silent",
		     json_object_array_length(hosts));
	json_object_put(hosts);
}

static void print_findings(struct json_object *findings)
{
	struct json_object *row;

	for_each_row(row, findings) {
		printf("%-8s %-12s %s\n", text_of(row, "verdict"), text_of(row, "check"),
		       text_of(row, "finding"));
		if (text_of(row, "remedy"))
			printf("%-21s -> %s\n", "", text_of(row, "remedy"));
	}
}

int run_doctor(const struct invocation *call)
{
	struct doctor doctor = { .findings = rows_create(), .filter = &call->filter };
	bool has_module = check_module(&doctor);

	if (has_module) {
		struct json_object *contexts = survey_contexts(&call->filter);
		struct json_object *journal = survey_journal(&call->filter);

		check_devices(&doctor, contexts);
		check_memlock(&doctor, contexts, journal);
		check_hosts(&doctor);
		check_drops(&doctor, contexts);
		check_jobs(&doctor, contexts);
		json_object_put(contexts);
		json_object_put(journal);
	} else {
		explain_absence(&doctor);
	}
	if (call->format == FORMAT_JSON)
		print_json(doctor.findings, false);
	else
		print_findings(doctor.findings);
	json_object_put(doctor.findings);
	return !has_module ? EXIT_NO_MODULE : doctor.faulty ? EXIT_FAILURE : EXIT_SUCCESS;
}
