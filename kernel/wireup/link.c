// SPDX-License-Identifier: GPL-2.0-only
/* Carries out what the handshake decides: packets, timers and firmware work. */
#include "core/journal.h"
#include "core/object.h"
#include "core/trace.h"
#include "core/work.h"
#include "wireup/private.h"

#define FIRST_INTERVAL_MS 50
#define LAST_INTERVAL_MS 500
/*
 * Handshakes that a context starts with one peer at a time. More would only queue
 * at the peer, where their repeats crowd out the rest until their deadlines pass.
 */
#define MAX_TURNS 32

static void act(struct ucx1_link *link, unsigned int actions);

static void schedule_link(struct ucx1_link *link, unsigned int ms)
{
	mod_delayed_work(link->directory->wireup->workqueue, &link->work, msecs_to_jiffies(ms));
}

/* The deadline comes early enough for a late timer. */
void ucx1_link_put_off(struct ucx1_link *link)
{
	unsigned int limit = ucx1_peer_timeout_ms(link->directory->ctx);

	link->deadline = jiffies + msecs_to_jiffies(limit - limit / 8);
}

/* Starts the wait for an answer. */
static void start_clock(struct ucx1_link *link)
{
	unsigned int limit = ucx1_peer_timeout_ms(link->directory->ctx);

	ucx1_link_put_off(link);
	link->interval_ms = min_t(unsigned int, FIRST_INTERVAL_MS, limit / 16);
	link->repeats = 0;
}

/* Fills in all of a packet that tells the link's state. */
void ucx1_link_address(struct ucx1_link *link, struct ucx1_packet *packet)
{
	memset(packet, 0, sizeof(*packet));
	ucx1_peer_address(link->peer, packet);
	packet->type = ucx1_shake_message(&link->shake);
	packet->flags = link->optional ? UCX1_PACKET_OPTIONAL : 0;
	packet->from.serial = cpu_to_be32(link->shake.serial);
	packet->to.serial = cpu_to_be32(link->shake.peer_serial);
	packet->kind = link->kind;
	packet->session = cpu_to_be32(link->peer->session->shake.serial);

	if (link->endpoint) {
		packet->match = link->endpoint->key & 3;
		packet->number = cpu_to_be32(link->endpoint->key >> 2);
		packet->endpoint = cpu_to_be32(link->endpoint->handle);
		packet->endpoint_token = cpu_to_be64(link->endpoint->token);
		packet->flags |= link->endpoint->anyway ? UCX1_PACKET_ANYWAY : 0;
	}
	if (link->queue) {
		struct ucx1_rc_params own = ucx1_queue_rc_params(link->queue);

		packet->qpn = cpu_to_be32(own.qpn);
		packet->matching_qpn = cpu_to_be32(own.matching_qpn);
		packet->psn = cpu_to_be32(own.psn);
		packet->mtu = own.mtu;
		packet->log_read_depth = own.log_read_depth;
	}
}

static void send_state(struct ucx1_link *link)
{
	struct ucx1_packet packet;

	ucx1_link_address(link, &packet);
	link->sent_at = ktime_get();
	ucx1_wireup_send(link->directory->wireup, link->peer->key.host->route, &packet);
	if (ucx1_shake_waiting(&link->shake))
		schedule_link(link, link->interval_ms);
}

/* The next link starts from its own work, as the caller may be about to close it too. */
static void pass_turn(struct ucx1_peer *peer)
{
	struct ucx1_link *next = list_first_entry_or_null(&peer->waiting_links, typeof(*next),
							  entry);

	if (!next) {
		peer->turns--;
		return;
	}
	list_del_init(&next->entry);
	next->has_turn = true;
	schedule_link(next, 0);
}

/* The handshake is over, one way or the other. */
static void settle(struct ucx1_link *link)
{
	list_del_init(&link->entry);
	if (link->has_turn)
		pass_turn(link->peer);
	link->has_turn = false;
	if (link->half_open)
		link->directory->half_open--;
	link->half_open = false;
}

/*
 * An other end that has never been heard from is still repeating its own packet, and the
 * answer to that closes it. So endpoints to a false address leave no notices behind.
 */
static void tell_close(struct ucx1_link *link, struct ucx1_packet *packet)
{
	struct ucx1_host *host = link->peer->key.host;

	if (link->endpoint && !link->shake.peer_serial)
		ucx1_wireup_send(host->wireup, host->route, packet);
	else
		ucx1_notice_post(host, packet);
}

/* Ends the handshake, and with @tell has the peer told why. */
void ucx1_link_close(struct ucx1_link *link, enum ucx1_ioc_failure tell)
{
	struct ucx1_packet packet;

	if (!link->peer)
		return;

	if (ucx1_shake_close(&link->shake) && tell) {
		ucx1_link_address(link, &packet);
		packet.reason = tell;
		if (link->kind == UCX1_LINK_PAIR && !link->endpoint->may_send)
			packet.flags |= UCX1_PACKET_RELEASED;
		tell_close(link, &packet);
	}
	settle(link);
	link->peer = NULL;
	/* The process may be stopped, and the QP must not go on sending meanwhile. */
	if (link->exposed && !link->directory->stopped)
		schedule_link(link, 0);
}

/* Hands a closed link to the reaper. Flushing its work waits for the queue to be gone. */
void ucx1_link_bury(struct ucx1_link *link)
{
	struct ucx1_directory *directory = link->directory;

	if (link->endpoint)
		link->endpoint->links[link->kind] = NULL;
	link->endpoint = NULL;
	if (link->kind == UCX1_LINK_RC)
		directory->rc_count--;
	list_add_tail(&link->entry, &directory->dead_links);
	queue_work(ucx1_firmware_wq, &directory->reap_work);
}

/* Takes the lock. */
void ucx1_link_reap(struct work_struct *work)
{
	struct ucx1_directory *directory = container_of(work, typeof(*directory), reap_work);
	struct ucx1_link *link, *next;
	LIST_HEAD(dead);

	mutex_lock(&directory->wireup->lock);
	list_splice_init(&directory->dead_links, &dead);
	mutex_unlock(&directory->wireup->lock);

	list_for_each_entry_safe(link, next, &dead, entry) {
		cancel_delayed_work_sync(&link->work);
		if (link->queue)
			ucx1_queue_destroy(link->queue);
		ucx1_object_free(UCX1_OBJECT_LINK, link);
		cond_resched();
	}
}

/* Passes the failure on to whatever cannot do without the link. */
static void fail_link(struct ucx1_link *link, enum ucx1_ioc_failure reason,
		      enum ucx1_ioc_failure tell)
{
	struct ucx1_endpoint *endpoint = link->endpoint;

	if (!endpoint) {
		ucx1_peer_fail(link->peer, reason, tell);
	} else if (link->optional && !link->exposed && reason != UCX1_FAILURE_ENDPOINT_CLOSED &&
		   reason != UCX1_FAILURE_ENDPOINT_ABORTED) {
		ucx1_link_close(link, tell);
		ucx1_link_bury(link);
		ucx1_endpoint_drop_if_unused(endpoint);
	} else {
		/* A peer that has only refused the QP still holds the pair link. */
		if (!tell && endpoint->links[UCX1_LINK_PAIR] && link->kind == UCX1_LINK_RC)
			ucx1_link_close(endpoint->links[UCX1_LINK_PAIR],
					UCX1_FAILURE_ENDPOINT_ABORTED);
		ucx1_endpoint_fail(endpoint, reason, tell);
	}
}

static enum ucx1_ioc_failure failure_of(int err)
{
	if (err == -ENETUNREACH)
		return UCX1_FAILURE_NO_ROUTE;
	if (err == -EUSERS)
		return UCX1_FAILURE_LOCAL_QUOTA;
	return err == -EDQUOT ? UCX1_FAILURE_LOCAL_MEMLOCK : UCX1_FAILURE_LOCAL_RESOURCES;
}

static void finish_firmware_step(struct ucx1_link *link, int err, unsigned int actions)
{
	/* Time spent waiting for our own firmware is not the peer's. */
	start_clock(link);
	if (err == -EDQUOT)
		ucx1_journal_memlock(link->directory->ctx);
	if (!err)
		act(link, actions);
	else if (link->peer)
		fail_link(link, failure_of(err), UCX1_FAILURE_PEER_RESOURCES);
}

/* The next two drop the lock, so the link may be closed when they have it again. */
static void create_queue(struct ucx1_link *link)
{
	struct ucx1_directory *directory = link->directory;
	u32 handle = link->endpoint->handle;
	struct ucx1_queue *queue;

	mutex_unlock(&directory->wireup->lock);
	queue = ucx1_queue_create(directory->ctx, UCX1_QUEUE_RC, handle);
	mutex_lock(&directory->wireup->lock);

	if (IS_ERR(queue)) {
		finish_firmware_step(link, PTR_ERR(queue), 0);
		return;
	}
	link->queue = queue;
	finish_firmware_step(link, 0, ucx1_shake_prepared(&link->shake));
}

static void connect_queue(struct ucx1_link *link)
{
	struct ucx1_ioc_location location = link->peer->key.host->key.location;
	struct ucx1_wireup *wireup = link->directory->wireup;
	const struct ib_gid_attr *gid = link->directory->ctx->gid;
	int err;

	rdma_hold_gid_attr(gid);
	mutex_unlock(&wireup->lock);
	err = ucx1_queue_connect(link->queue, gid, &location, &link->remote);
	rdma_put_gid_attr(gid);
	mutex_lock(&wireup->lock);

	/* ARP has had no answer. If that lasts, the host is given up. */
	if (err == -EHOSTUNREACH && link->peer)
		schedule_link(link, LAST_INTERVAL_MS);
	else
		finish_firmware_step(link, err, err ? 0 : ucx1_shake_configured(&link->shake));
}

/* An endpoint's link lasts as long as its session, which shows that the peer is alive. */
static void repeat(struct ucx1_link *link)
{
	unsigned int longest = min_t(unsigned int, LAST_INTERVAL_MS,
				     ucx1_peer_timeout_ms(link->directory->ctx) / 12);
	struct ucx1_wireup *wireup = link->directory->wireup;
	bool late = time_after(jiffies, link->deadline);

	if (late && !link->endpoint && link->repeats >= UCX1_LIVENESS_MIN_PROBES) {
		fail_link(link, UCX1_FAILURE_NO_ANSWER, UCX1_FAILURE_NO_ANSWER);
		return;
	}
	link->interval_ms = min(2 * link->interval_ms, longest);
	/* The packet or its answer may be in our own queues, which a repeat would lengthen. */
	if (!late && ucx1_control_is_behind(wireup->control)) {
		schedule_link(link, link->interval_ms);
		return;
	}
	/* However far behind the port is, one repeat goes for each deadline. */
	if (late && link->endpoint)
		ucx1_link_put_off(link);
	link->repeats++;
	wireup->counters[UCX1_COUNT_REPEATED]++;
	ucx1_route_doubt(link->peer->key.host->route);
	send_state(link);
}

static void link_work(struct work_struct *work)
{
	struct ucx1_link *link = container_of(to_delayed_work(work), struct ucx1_link, work);
	struct ucx1_directory *directory = link->directory;
	struct mem_cgroup *memcg = ucx1_account_enter(&directory->ctx->account);
	bool stop = false;

	mutex_lock(&directory->wireup->lock);
	if (link->shake.state == UCX1_SHAKE_CLOSED)
		stop = link->exposed && !directory->stopped;
	else if (link->shake.state == UCX1_SHAKE_IDLE)
		act(link, ucx1_shake_start(&link->shake));
	else if (link->shake.state == UCX1_SHAKE_PREPARING)
		create_queue(link);
	else if (link->shake.state == UCX1_SHAKE_CONFIGURING)
		connect_queue(link);
	else if (ucx1_shake_waiting(&link->shake))
		repeat(link);
	mutex_unlock(&directory->wireup->lock);

	if (stop)
		ucx1_queue_stop(link->queue);
	set_active_memcg(memcg);
}

static void note_connected(struct ucx1_link *link)
{
	static const enum ucx1_ioc_happening happenings[] = {
		[UCX1_LINK_PAIR] = UCX1_JOURNAL_PAIRED,
		[UCX1_LINK_RC] = UCX1_JOURNAL_RC_CONNECTED,
		[UCX1_LINK_SESSION] = UCX1_JOURNAL_WATCHING,
	};
	u32 handle = link->endpoint ? link->endpoint->handle : 0;

	trace_ucx1_link_connect(link->directory->ctx->id, handle, link->kind, link->repeats);
	ucx1_peer_journal(link->peer, happenings[link->kind], handle, UCX1_FAILURE_NONE);
	/* A session's answer waits for no firmware. */
	if (link->kind == UCX1_LINK_SESSION && link->sent_at && !link->repeats)
		ucx1_host_time_trip(link->peer->key.host, link->sent_at);
}

static void act(struct ucx1_link *link, unsigned int actions)
{
	if (actions & UCX1_DO_PREPARE) {
		/* A link that the peer asks for needs no turn. */
		list_del_init(&link->entry);
		start_clock(link);
	}
	if (link->kind != UCX1_LINK_RC) {
		/* Without a QP there is nothing to wait for. */
		if (actions & UCX1_DO_PREPARE)
			actions = ucx1_shake_prepared(&link->shake);
		if (actions & UCX1_DO_CONFIGURE)
			actions = ucx1_shake_configured(&link->shake);
	}
	if (actions & (UCX1_DO_PREPARE | UCX1_DO_CONFIGURE))
		schedule_link(link, 0);
	/* The process is told first, as the peer may send the moment it has our packet. */
	if (actions & UCX1_DO_REPORT) {
		note_connected(link);
		cancel_delayed_work(&link->work);
		settle(link);
		link->exposed = link->kind == UCX1_LINK_RC;
		if (link->endpoint)
			ucx1_endpoint_report(link->endpoint);
	}
	if (actions & UCX1_DO_SEND)
		send_state(link);
	if ((actions & UCX1_DO_REPORT) && link->endpoint)
		ucx1_endpoint_tell_done(link->endpoint);
}

struct ucx1_link *ucx1_link_create(struct ucx1_peer *peer, struct ucx1_endpoint *endpoint,
				   enum ucx1_link_kind kind)
{
	struct ucx1_directory *directory = peer->key.directory;
	struct ucx1_link *link;

	link = ucx1_object_alloc(UCX1_OBJECT_LINK, sizeof(*link));
	if (!link)
		return NULL;
	link->directory = directory;
	link->peer = peer;
	link->endpoint = endpoint;
	link->kind = kind;
	INIT_LIST_HEAD(&link->entry);
	INIT_DELAYED_WORK(&link->work, link_work);

	if (!++directory->serial)
		directory->serial++;
	ucx1_shake_init(&link->shake, directory->serial);

	if (endpoint)
		endpoint->links[kind] = link;
	if (kind == UCX1_LINK_RC)
		directory->rc_count++;
	return link;
}

/* An endpoint's link is started only once, and may have to wait for its turn. */
void ucx1_link_start(struct ucx1_link *link)
{
	struct ucx1_peer *peer = link->peer;

	if (link->endpoint) {
		if (peer->turns == MAX_TURNS) {
			list_add_tail(&link->entry, &peer->waiting_links);
			return;
		}
		peer->turns++;
		link->has_turn = true;
	}
	act(link, ucx1_shake_start(&link->shake));
}

/* Returns the actions, of which UCX1_DO_REFUSE is left to the caller. */
unsigned int ucx1_link_receive(struct ucx1_link *link, const struct ucx1_packet *packet)
{
	unsigned int actions = ucx1_shake_receive(&link->shake, packet->type,
						  be32_to_cpu(packet->from.serial),
						  be32_to_cpu(packet->to.serial));

	if (actions & UCX1_DO_FAIL) {
		fail_link(link,
			  packet->type == UCX1_PACKET_CLOSE ? ucx1_packet_reason(packet) :
							      UCX1_FAILURE_ENDPOINT_REMOVED,
			  UCX1_FAILURE_NONE);
		return actions;
	}
	if (actions & UCX1_DO_LEARN) {
		/* Messages are about to name the endpoint, so the process must know it. */
		if (link->kind == UCX1_LINK_PAIR) {
			link->endpoint->named = true;
			link->endpoint->attached = true;
			/* After a reply it is connected, and act() reports it. */
			if (!link->shake.peer_replied)
				ucx1_endpoint_report(link->endpoint);
		}
		link->remote_handle = be32_to_cpu(packet->endpoint);
		link->remote_token = be64_to_cpu(packet->endpoint_token);
		link->remote.qpn = be32_to_cpu(packet->qpn);
		link->remote.matching_qpn = be32_to_cpu(packet->matching_qpn);
		link->remote.psn = be32_to_cpu(packet->psn);
		link->remote.mtu = packet->mtu;
		link->remote.log_read_depth = packet->log_read_depth;
	}
	act(link, actions);
	return actions;
}

/* Whether another link may take @packet. If not, the peer may have been freed. */
bool ucx1_link_vouch(struct ucx1_link *session, const struct ucx1_packet *packet)
{
	u32 serial = be32_to_cpu(packet->session);
	unsigned int actions = ucx1_shake_vouch(&session->shake, serial);

	if (actions & UCX1_DO_FAIL) {
		fail_link(session, UCX1_FAILURE_ENDPOINT_REMOVED, UCX1_FAILURE_NONE);
		return false;
	}
	act(session, actions);
	return session->shake.peer_serial == serial;
}
