// SPDX-License-Identifier: BSD-2-Clause
#include "transport/channel.h"
#include "transport/close.h"
#include "transport/credit.h"
#include "transport/dci.h"
#include "transport/endpoint.h"
#include "transport/flush.h"
#include "transport/lane.h"
#include "transport/location.h"
#include "transport/op.h"
#include "transport/schedule.h"

#define KNOWN_FLAGS (UCX1_EP_PAIRED | UCX1_EP_ONE_WAY | UCX1_EP_LAZY | UCX1_EP_HALF_CLOSE)

#define SHOWN(field)                                                              \
	_Static_assert(offsetof(struct ucx1_ep, field) ==                         \
			       offsetof(struct ucx1_ioc_endpoint_display, field), \
		       #field)
SHOWN(messages);
SHOWN(remote_operations);
SHOWN(bytes);
SHOWN(credits);
SHOWN(waiting);
SHOWN(flags);
SHOWN(dci);
SHOWN(stage);
SHOWN(failure);
SHOWN(peer_rail);

int ep_read_options(const struct ucx1_worker *worker, const struct ucx1_ep_options *given,
		    struct ucx1_ep_options *options)
{
	int err = worker_check(worker);

	*options = (struct ucx1_ep_options) {};
	if (!err && given)
		err = read_sized(options, given,
				 SIZED(struct ucx1_ep_options, reserved, "the endpoint's options"));
	if (err)
		return err;
	if ((options->flags & ~KNOWN_FLAGS) || options->reserved)
		return fail(-EINVAL,
			    "the endpoint's options have unknown flags or a reserved field set");
	if (options->path >= worker->options.paths)
		return fail(-EINVAL, "path is %u, but the setting paths is %u", options->path,
			    worker->options.paths);
	return 0;
}

/* The table is indexed as the kernel's is, so a handle needs no lookup. */
static struct ucx1_ep *find_or_add(struct ucx1_worker *worker, uint32_t handle)
{
	struct ucx1_ep *ep = &worker->endpoints[handle_index(handle)];

	if (ep->stage == STAGE_FREE) {
		*ep = (struct ucx1_ep) { .worker = worker,
					 .handle = handle,
					 .stage = STAGE_UNCLAIMED };
		worker->endpoints_end = larger(worker->endpoints_end, handle_index(handle) + 1);
	}
	return ep;
}

static void make_usable(struct ucx1_ep *ep)
{
	ep->stage = STAGE_UNUSED;
	ep->max_message = ep->worker->options.segment_size - ep->worker->header_size;
	credit_init(ep);
}

/* It sends nothing until it knows its other end, and every message names that. */
void ep_require_pair(struct ucx1_ep *ep)
{
	ep->flags |= EP_PAIRED;
	ep->stamps = true;
}

/* The caller gives it its peer, and then passes @cmd's state to ep_update(). */
int ep_create(struct ucx1_worker *worker, struct ucx1_ioc_create_endpoint *cmd,
	      const struct ucx1_ep_options *options, struct ucx1_ep **result)
{
	int err = device_command(&worker->device, UCX1_IOC(CREATE_ENDPOINT), cmd, sizeof(*cmd));
	struct ucx1_ep *ep;

	if (err)
		return location_explain(worker, &cmd->peer.location, err, "making an endpoint");

	ep = find_or_add(worker, cmd->out_state.handle);
	if ((ep->flags & EP_CLOSING) && !ep_reopen(ep))
		return fail(-EBUSY, "this endpoint was a reply endpoint, and is being closed");
	if (ep->stage == STAGE_UNCLAIMED)
		make_usable(ep);
	if (ep->stage == STAGE_UNUSED) {
		if (options->flags & UCX1_EP_PAIRED)
			ep_require_pair(ep);
		ep->pool = options->path;
	}
	ep->half_close = options->flags & UCX1_EP_HALF_CLOSE;
	ep_connection(ep)->one_way = options->flags & UCX1_EP_ONE_WAY;
	ep->by_peer = false;
	ep->on_error = options->on_error;
	ep->user = options->user;
	worker->info.endpoints++;
	*result = ep;
	return 0;
}

int ep_set_peer(struct ucx1_ep *ep, const struct address *address, int transport)
{
	const struct ucx1_worker *worker = ep->worker;

	ep->flush_key = address->flush_key;
	ep->peer_life = identity_life(&address->identity);
	ep->peer_rail = address->rail;
	ep->max_message = smaller(ep->max_message, address->segment_size - worker->header_size);
	ep->peer_fetches = worker->taglist && (address->flags & ADDRESS_MATCHES) &&
			   address->target.key == worker->address.out_dc_key;
	if (transport == UCX1_TRANSPORT_RC) {
		ep->flags |= EP_RC;
		return 0;
	}
	if (worker->options.transport == UCX1_TRANSPORT_AUTO && !worker_frames(worker))
		ep->flags |= EP_MAY_MOVE;
	return ep_aim(ep, &address->target);
}

/* Makes a new endpoint the library's own, which no count or flush of the program's shows. */
void ep_hide(struct ucx1_ep *ep)
{
	ep->worker->info.endpoints--;
	ep->flags |= EP_BORROWED;
}

/* Lets the library answer on an endpoint that the peer made. The program can still claim it. */
void ep_borrow(struct ucx1_ep *ep, const struct address *address)
{
	int transport = address_choose_transport(ep->worker, address);

	make_usable(ep);
	ep->flags |= EP_BORROWED;
	ep->by_peer = true;
	if (transport < 0 || ep_set_peer(ep, address, transport))
		ep_fail(ep, transport < 0 ? FAILURE_DIAL_MISMATCH : UCX1_FAILURE_LOCAL_RESOURCES);
}

/* A stored address of an older release still makes an endpoint, which says why it has failed. */
static int connect_to_old_release(struct ucx1_worker *worker, const struct ucx1_ep_options *options,
				  struct ucx1_ep **ep)
{
	struct ucx1_ioc_create_endpoint cmd = { .match = UCX1_MATCH_LATER };
	int err = ep_create(worker, &cmd, options, ep);

	if (err)
		return err;
	(*ep)->stage = STAGE_CONNECTING;
	ep_doom(*ep, FAILURE_OLD_WIRE);
	return 0;
}

/* The endpoint takes over the stream of one that the peer made, and that has failed since. */
static int succeed(struct ucx1_ep *ep, uint32_t handle)
{
	struct ucx1_ep *predecessor = find_or_add(ep->worker, handle);

	ep_connection(predecessor)->kernel_flags &= ~UCX1_ENDPOINT_CLAIMABLE;
	ep_review(predecessor);
	return ep->worker->hooks->endpoint_succeeds(ep, predecessor);
}

EXPORT int ucx1_connect(struct ucx1_worker *worker, const void *packed_address, size_t length,
			const struct ucx1_ep_options *given_options, struct ucx1_ep **ep_out)
{
	WORKER_GUARD(worker);
	const struct rail_choice any = { ANY_RAIL, ANY_RAIL };
	struct ucx1_ioc_create_endpoint cmd = {};
	struct ucx1_ep_options options;
	struct addresses peer;
	struct route route;
	struct ucx1_ep *ep;
	int err;

	err = ep_out ? ep_read_options(worker, given_options, &options) : fail_null("ep");
	if (!err)
		err = address_unpack(packed_address, length, &peer);
	if (!err && peer.rails[0].version != WIRE_VERSION)
		return connect_to_old_release(worker, &options, ep_out);
	if (!err)
		err = route_messages(worker, &peer, any, &route);
	if (err)
		return err;

	cmd.peer = route.address->identity;
	cmd.match = options.flags & UCX1_EP_ONE_WAY ? UCX1_MATCH_OWN_NUMBER : UCX1_MATCH_IN_ORDER;
	err = ep_create(route.rail, &cmd, &options, &ep);
	if (err)
		return err;

	err = ep->flags & EP_BORROWED ? 0 : ep_set_peer(ep, route.address, route.transport);
	ep->flags &= ~EP_BORROWED;
	if (!err && cmd.out_predecessor)
		err = succeed(ep, cmd.out_predecessor);
	if (!err) {
		bool watches = ep->on_error && !(options.flags & UCX1_EP_LAZY);

		lanes_plan(ep, &peer, route.address);
		ep_update(route.rail, &cmd.out_state, false);
		if (cmd.out_state.flags & UCX1_ENDPOINT_PEER_DONE)
			ep_review_arrivals(ep);
		if (ep->stage == STAGE_UNUSED && (watches || (ep->flags & EP_PAIRED)))
			err = ep_start(ep);
	}
	if (err) {
		ep_destroy(ep);
		return err;
	}
	*ep_out = ep;
	return 0;
}

EXPORT int ucx1_ep_set_handler(struct ucx1_ep *ep,
			       void (*on_error)(struct ucx1_ep *ep, int error, void *user),
			       void *user)
{
	WORKER_GUARD(ep_worker(ep));
	int err = ep_check(ep);

	if (err)
		return err;
	ep->on_error = on_error;
	ep->user = user;
	if (!on_error)
		bitmap_remove(&ep->worker->unreported, handle_index(ep->handle));
	ep_announce_failure(ep);
	return on_error && ep->stage == STAGE_UNUSED ? ep_start(ep) : 0;
}

EXPORT void *ucx1_ep_user(const struct ucx1_ep *ep)
{
	return ep && ep->worker && ep->worker->events ? ep->user : NULL;
}

static int start_in_kernel(struct ucx1_ep *ep, uint32_t flags)
{
	struct ucx1_ioc_start_endpoint cmd = { .handle = ep->handle, .flags = flags };

	cmd.flags |= ep->half_close ? UCX1_START_ANYWAY : 0;
	return device_command(&ep->worker->device, UCX1_IOC(START_ENDPOINT), &cmd, sizeof(cmd));
}

static void use_rc(struct ucx1_ep *ep)
{
	dci_release(ep);
	ep->flags = (ep->flags & ~(EP_MAY_MOVE | EP_MOVING | EP_HELD)) | EP_RC;
	ep->vector_segments = 0;
	ep->channel = ep_rc_channel(ep);
}

static void become_ready_if_connected(struct ucx1_ep *ep)
{
	if (ep->stage != STAGE_CONNECTING || (ep->flags & (EP_DIALLING | EP_ACCEPTING)) ||
	    ((ep->flags & EP_PAIRED) && !ep_peer_tag(ep)) ||
	    (ep->flags & EP_RC ? !ep->channel : !ep->vector_segments))
		return;
	ep->stage = STAGE_READY;
	ep_wake_for_parked(ep);
}

/* Subscribes to the peer's death, and connects what has to be. It does not wait. */
int ep_start(struct ucx1_ep *ep)
{
	int err, failure = ep->flags & (EP_RC | EP_DIALLING) ? 0 : ep_resolve(ep);
	uint32_t flags = 0;

	/* ARP has had no answer. The pairing will say when the host is back, or give it up. */
	if (failure == UCX1_FAILURE_NO_ANSWER) {
		ep->flags |= EP_PAIRING;
	} else if (failure) {
		/* Work waits, as it would for a handshake, until progress ends it. */
		ep->stage = STAGE_CONNECTING;
		ep_doom(ep, failure);
		return 0;
	}
	if (!(ep->flags & EP_ACCEPTING))
		flags = (ep->flags & (EP_PAIRED | EP_PAIRING) ? UCX1_START_PAIR : 0) |
			(ep->flags & EP_RC ? UCX1_START_RC : 0);
	err = start_in_kernel(ep, flags);
	if (err)
		return device_explain(&ep->worker->device, err, "connecting", 0);

	ep->stage = STAGE_CONNECTING;
	become_ready_if_connected(ep);
	return 0;
}

/* 0 once work would go to the adapter, and not be parked until progress; until then -EAGAIN. */
int ep_await_ready(struct ucx1_ep *ep)
{
	int err = ep->stage == STAGE_UNUSED ? ep_start(ep) : 0;

	return !err && ep->stage == STAGE_CONNECTING ? ep_refuse(ep, NULL) : err;
}

int ep_ask_to_pair(struct ucx1_ep *ep)
{
	int err = ep->stage == STAGE_UNUSED ? ep_start(ep) : 0;

	if (err || ep_peer_tag(ep) || (ep->flags & (EP_PAIRED | EP_PAIRING)))
		return err;
	err = start_in_kernel(ep, UCX1_START_PAIR);
	if (err)
		return device_explain(&ep->worker->device, err, "pairing the endpoint", 0);
	ep->flags |= EP_PAIRING;
	return 0;
}

/* 0 once the endpoint is connected and its messages name their other end; until then -EAGAIN. */
int ep_await_pair(struct ucx1_ep *ep)
{
	int err = ep->stage == STAGE_FAILED ? ep_explain(ep) : ep_ask_to_pair(ep);

	if (err || (ep->stage == STAGE_READY && ep_peer_tag(ep)))
		return err;
	return ep_refuse(ep, NULL);
}

/* If either kernel declines, nothing comes of it and the endpoint stays on DC. */
void ep_ask_to_move(struct ucx1_ep *ep)
{
	ep->flags &= ~EP_MAY_MOVE;
	start_in_kernel(ep, UCX1_START_RC | UCX1_START_OPTIONAL);
}

/* Nothing orders two QPs, so DC drains and a read confirms it before RC takes over. */
static void begin_move(struct ucx1_ep *ep)
{
	struct op *op;

	if (ep->stage != STAGE_READY || (!ep_operations(ep) && !ep->backlog && !ep_busy(ep))) {
		use_rc(ep);
		return;
	}
	op = op_create(ep, OP_SWITCH, NULL);
	if (op && !ep_join_line(ep, &op->node))
		ep->flags = (ep->flags & ~EP_MAY_MOVE) | EP_MOVING;
	else if (op)
		op_destroy(ep->worker, op);
}

void ep_finish_move(struct ucx1_ep *ep)
{
	if (ep->stage != STAGE_READY)
		return;
	use_rc(ep);
	ep_wake(ep);
}

/* Fails it in progress, once what has arrived is delivered. */
void ep_doom(struct ucx1_ep *ep, int failure)
{
	if (!ep->failure)
		ep->failure = failure;
	bitmap_add(&ep->worker->doomed, handle_index(ep->handle));
	worker_nudge(ep->worker);
}

static void update_queue(struct ucx1_ep *ep, const struct ucx1_ioc_queue *queue, bool map_queue)
{
	struct ucx1_worker *worker = ep->worker;
	bool sends = ep->stage != STAGE_UNCLAIMED && worker->options.transport != UCX1_TRANSPORT_DC;
	struct channel *channel;

	if (!ep->rc_id && (sends || map_queue)) {
		if (channel_create(worker, queue, &channel)) {
			ep_doom(ep, UCX1_FAILURE_LOCAL_RESOURCES);
			return;
		}
		channel->owner = ep;
		channel->matching_qpn = queue->matching_qpn;
		ep->rc_id = queue->id + 1;
		worker->info.rc_queues++;
	}
	if (sends && (ep->flags & EP_RC))
		use_rc(ep);
	else if (sends && !(ep->flags & (EP_MOVING | EP_CLOSING)))
		begin_move(ep);
}

int ep_start_connect_timer(struct ucx1_ep *ep)
{
	uint32_t timeout = ep->worker->options.connect_timeout;

	if (timeout && !ep_backlog(ep))
		return fail_memory();
	if (timeout)
		worker_start_timer(ep->worker, &ep->backlog->deadline, timeout);
	return 0;
}

void ep_stop_connect_timer(struct ucx1_ep *ep)
{
	if (ep->backlog && !ep_times_close(ep))
		timer_stop(&ep->backlog->deadline);
}

void ep_drop_socket(struct ucx1_ep *ep)
{
	if (ep_connection(ep)->socket)
		ep->worker->root->extension->forget(ep);
}

static void update_pair(struct ucx1_ep *ep, const struct ucx1_ioc_endpoint *state)
{
	int failure = 0;

	ep_connection(ep)->peer_tag = state->peer_handle << 8;
	ep->stamps = true;
	ep_connection(ep)->stamp |= state->peer_token;
	ep_wake(ep);
	if (ep->flags & EP_ACCEPTING) {
		ep->flags &= ~EP_ACCEPTING;
		ep_stop_connect_timer(ep);
		ep_drop_socket(ep);
		failure = ep_start(ep) ? UCX1_FAILURE_LOCAL_RESOURCES : 0;
	} else if (ep->stage == STAGE_CONNECTING && !(ep->flags & EP_RC) && !ep->vector_segments) {
		failure = ep_resolve(ep);
	}
	if (failure)
		ep_doom(ep, failure);
}

/* The flags that also concern an endpoint that has failed. */
static void update_connection(struct ucx1_ep *ep, const struct ucx1_ioc_endpoint *state)
{
	uint8_t flags = state->flags & ~(UCX1_ENDPOINT_PAIRED | UCX1_ENDPOINT_RC);
	struct connection *connection = ep_connection(ep);
	uint8_t added = flags & ~connection->kernel_flags;

	if (flags == connection->kernel_flags)
		return;
	connection->kernel_flags = flags;
	if ((added & UCX1_ENDPOINT_NAMED) && !connection->deaf)
		connection->expected = state->token;
	if ((added & UCX1_ENDPOINT_CUT_OFF) && ep->stage != STAGE_FAILED)
		ep_distrust_dci(ep);
	if (added & (UCX1_ENDPOINT_PEER_DONE | UCX1_ENDPOINT_CUT_OFF | UCX1_ENDPOINT_DRAINED))
		ep_review_arrivals(ep);
}

/* False if the connection goes on, as it may with UCX1_END_HALF. */
bool ep_end_in_kernel(struct ucx1_ep *ep, enum ucx1_ioc_ending how)
{
	struct ucx1_ioc_end_endpoint cmd = { .handle = ep->handle, .how = how };

	/* Without its context, progress is about to end everything. */
	if (device_command(&ep->worker->device, UCX1_IOC(END_ENDPOINT), &cmd, sizeof(cmd)))
		return true;
	update_connection(ep, &cmd.out_state);
	return cmd.out_state.failure;
}

/*
 * DC does not wait for the subscription, and an announcement can be lost. So "no such
 * worker" may be all that is heard of one that this endpoint has reached.
 */
static int interpret_failure(const struct ucx1_ep *ep, uint32_t failure)
{
	bool may_have_reached = ep->rc_id || ep_peer_tag(ep) ||
				(ep->stage == STAGE_READY && ep_operations(ep));

	if (failure == UCX1_FAILURE_NO_WORKER && may_have_reached)
		return FAILURE_WORKER_ENDED;
	return (int)failure;
}

/* Takes in what the kernel says of an endpoint. A failure waits for the CQ to be drained. */
struct ucx1_ep *ep_update(struct ucx1_worker *worker, const struct ucx1_ioc_endpoint *state,
			  bool map_queue)
{
	struct ucx1_ep *ep = find_or_add(worker, state->handle);

	if (state->failure && ep->stage != STAGE_FAILED)
		ep_doom(ep, interpret_failure(ep, state->failure));
	update_connection(ep, state);
	if (state->failure || ep->stage == STAGE_FAILED)
		return ep;

	if (state->flags & UCX1_ENDPOINT_PAIRED)
		update_pair(ep, state);
	if (state->flags & UCX1_ENDPOINT_RC)
		update_queue(ep, &state->queue, map_queue);
	become_ready_if_connected(ep);
	return ep;
}

void ep_read_events(struct ucx1_worker *worker)
{
	struct ucx1_ioc_read_events cmd = {};

	while (!device_command(&worker->device, UCX1_IOC(READ_EVENTS), &cmd, sizeof(cmd))) {
		for (uint32_t i = 0; i < cmd.out_count; i++)
			ep_update(worker, &cmd.out_events[i], false);
		if (cmd.out_count < UCX1_EVENT_BATCH)
			break;
	}
}

/* No operation refers to the endpoint any more. */
void ep_destroy(struct ucx1_ep *ep)
{
	struct ucx1_worker *worker = ep->worker;
	uint32_t index = handle_index(ep->handle);

	ep_shut(ep, FAILURE_CANCELLED, UCX1_END_CLOSE);
	ep_stop_receiving(ep);
	device_object_command(&worker->device, UCX1_IOC(DESTROY_ENDPOINT), ep->handle);
	if (!(ep->flags & EP_BORROWED))
		worker->info.endpoints--;
	worker->hooks->endpoint_destroyed(ep);
	lanes_destroy(ep);
	dci_release(ep);

	bitmap_remove(&worker->doomed, index);
	bitmap_remove(&worker->unreported, index);
	bitmap_remove(&worker->ending, index);
	bitmap_remove(&worker->untold, index);
	if (worker->refused == ep)
		worker->refused = NULL;
	worker->shown->messages += ep->messages;
	worker->shown->remote_operations += ep->remote_operations;
	worker->shown->bytes += ep->bytes;
	*ep_connection(ep) = (struct connection) {};
	memset(ep, 0, sizeof(*ep));
}

EXPORT int ucx1_ep_query(struct ucx1_ep *ep, struct ucx1_ep_info *info_out)
{
	WORKER_GUARD(ep_worker(ep));
	struct ucx1_ep_info info = {};
	int err = ep_check(ep);

	if (err)
		return err;

	_Static_assert(STAGE_FAILED - STAGE_UNUSED == UCX1_EP_FAILED, "stages map to states");
	info.state = ep->stage - STAGE_UNUSED;
	if (!(ep->flags & EP_DIALLING))
		info.transport = ep->flags & EP_RC ? UCX1_TRANSPORT_RC : UCX1_TRANSPORT_DC;
	if (ep->stage == STAGE_FAILED) {
		info.error = ep_error(ep);
		info.reason = failure_reason(ep->failure);
	}
	info.user = ep->user;
	info.max_message = ep->max_message;
	info.max_copy = ep->worker->options.segment_size;
	info.credits = credit_available(ep);
	info.queued = ep->waiting;
	info.unconfirmed = ep->unconfirmed;
	info.operations = ep_operations(ep);
	info.bytes = ep->bytes;
	info.rail = ep->worker->rail;
	info.peer_rail = ep->peer_rail;
	if (ep_lanes(ep)) {
		info.lanes = ep_lanes(ep)->count;
		info.failed_lanes = lanes_failed(ep_lanes(ep));
	}
	return write_sized(info_out, &info, SIZED(struct ucx1_ep_info, reserved, "info"));
}
