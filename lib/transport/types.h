/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The transport's objects.
 *
 * A send takes the fast path while ep->fast is set and that channel's head is
 * below its fast_end. Whatever needs more thought (connecting, waiting items,
 * a fence, ring space, a completion to ask for, a DCI's quota) shows up as one
 * of those two tests failing, and is dealt with in post.c.
 *
 * No callback runs while state is being changed: work that ends goes on
 * worker->finished, and progress calls back from there.
 *
 * Each rail is a worker with a context of its own. The program holds the first,
 * the root, which has all that the rails share. An endpoint belongs to a rail.
 */
#ifndef UCX1_TRANSPORT_TYPES_H
#define UCX1_TRANSPORT_TYPES_H

#include <pthread.h>

#include "base/bitmap.h"
#include "base/error.h"
#include "base/freelist.h"
#include "base/reason.h"
#include "base/timer.h"
#include "device/device.h"
#include "queue/cq.h"
#include "queue/sq.h"
#include "queue/srq.h"

#define MAX_PATHS 4
#define GRANT_POOL MAX_PATHS
#define MAX_POOL_DCIS 64
#define MESSAGE_HEADER sizeof(uint64_t)
#define FRAMED_HEADER sizeof(struct ibv_tmh)
#define MESSAGE_STAMP sizeof(uint64_t) /* comes on top of segment_size */

/* A first-in, first-out list of the caller's items and our own operations. */
struct fifo {
	struct ucx1_pending *first, *last;
};

/* Endpoints that wait for one resource. */
struct waitq {
	struct list waiters; /* backlogs */
	struct list runnable_entry;
};

enum op_kind {
	OP_PLAIN,
	OP_GET, /* copies @length bytes from @buffer, if any, to @result */
	OP_ATOMIC,
	OP_ATOMIC_SWAPPED, /* the reply is big-endian */
	/* These may wait in an endpoint's line first. */
	OP_FLUSH,
	OP_CLOSE,
	OP_LINGER, /* a flush of the library's, before it lets go of a closed endpoint */
	OP_FENCE,
	OP_SWITCH, /* from DC to RC */
	OP_GRANT,
	OP_CREDIT, /* a repeated request */
};

/* Work that needs something done when it ends. A short send on its own channel needs none. */
struct op {
	struct ucx1_pending node; /* without a resume function, which tells it from the caller's */
	struct ucx1_ep *ep;
	struct ucx1_completion *completion;
	struct bounce *buffer;
	void *result;
	uint32_t length;
	uint32_t end; /* index after its WQE */
	int error; /* decided already, however the WQE ends */
	uint8_t kind;
	bool cancels; /* a flush or close that succeeds however the work before it ended */
};

/* A WQE that waits outside any ring, without its address vector. */
struct parked {
	struct list entry;
	struct fifo ops;
	struct wqe_control control;
	uint8_t *stamp; /* that still lacks the peer's token, or NULL */
	uint32_t body_size;
	uint8_t body[WQE_MAX_BODY] __attribute__((aligned(WQE_SEGMENT)));
};

/* What only an endpoint that has to wait needs. */
struct backlog {
	struct list wait_entry;
	struct ucx1_ep *ep;
	struct fifo line;
	struct list parked;
	uint32_t parked_count;
	uint32_t longest_message; /* while the peer's limit is unknown */
	uint32_t refusals; /* receiver-not-ready, in a row */
	uint32_t credit_repeats;
	struct timer pause; /* after receiver-not-ready */
	struct timer credit_timer;
	struct timer deadline; /* to connect or to close */
};

/* An RC queue or a DCI. */
struct channel {
	struct sq sq;
	uint32_t fast_end;
	uint32_t lease_end; /* the CQ has room for the blocks from the tail to here */
	uint32_t lease_step; /* by which that was last moved past the head */
	uint32_t signalled; /* index after the last WQE that asked for a completion */
	uint32_t borrowed_at; /* the head when the DCI came to its owner */
	uint32_t id;
	uint32_t qpn;
	uint32_t matching_qpn; /* on which an RC queue may receive instead */
	struct ucx1_ioc_queue_display *shown;
	struct ucx1_ep *owner; /* NULL for a DCI that is free or shared */
	struct dci_pool *pool; /* NULL for RC */
	struct fifo ops;
	struct waitq room;
	struct waitq claimants; /* can use no other DCI */
	struct list leased_entry;
	struct list batch_entry;
	struct list trouble_entry; /* broken, or owes a grant */
	uint8_t *unrung; /* the last WQE of the batch */
	uint64_t grant_header;
	uint8_t syndrome; /* of the WQE at the tail, or 0 */
	bool broken;
	bool shared;
};

struct dci_pool {
	struct waitq waiters;
	uint32_t count;
	uint32_t limit;
	uint32_t cursor;
	bool refused; /* somebody got -EAGAIN since a DCI last changed hands */
	struct channel *dcis[MAX_POOL_DCIS];
};

enum ep_stage {
	STAGE_FREE = UCX1_STAGE_FREE,
	STAGE_UNCLAIMED = UCX1_STAGE_UNCLAIMED, /* made by the peer */
	STAGE_UNUSED = UCX1_STAGE_UNUSED,
	STAGE_CONNECTING = UCX1_STAGE_CONNECTING,
	STAGE_READY = UCX1_STAGE_READY,
	STAGE_FAILED = UCX1_STAGE_FAILED,
};

enum ep_flags {
	EP_RC = UCX1_DISPLAY_RC, /* sends on RC, or will once connected */
	EP_CLOSING = UCX1_DISPLAY_CLOSING,
	EP_ASKED = UCX1_DISPLAY_ASKED, /* for credits */
	EP_PEER_FULL = UCX1_DISPLAY_PEER_FULL, /* as the last grant said */
	EP_BORROWED =
		UCX1_DISPLAY_INTERNAL, /* the library's: made by the peer, or for its own needs */
	EP_MAY_MOVE = 1 << 5, /* has not yet asked to move to RC */
	EP_MOVING = 1 << 6,
	EP_HELD = 1 << 7, /* DC is draining for the move */
	EP_PAIRED = 1 << 8, /* sends nothing until it has the peer's handle */
	EP_DIALLING = 1 << 9, /* the peer is not known yet */
	EP_ACCEPTING = 1 << 10, /* the peer has to make the first move */
	EP_FENCE = 1 << 11,
	EP_GRANT = 1 << 12, /* the library's own, for one grant; not in the table */
	EP_HAD_DCI = 1 << 13, /* dci is valid */
	EP_PAIRING = 1 << 14, /* has asked for the peer's handle, without waiting for it */
	EP_QUICK = 1 << 15, /* is in the dirty set, and may borrow a DCI on the fast path */
};

/*
 * A slot of the display, which starts as struct ucx1_ioc_endpoint_display does.
 * A forked child shares it, but finds only zeros behind its pointers.
 */
struct ucx1_ep {
	uint64_t messages;
	uint64_t remote_operations;
	uint64_t bytes;
	int32_t credits; /* before credit.c has to look again */
	uint32_t waiting;
	uint16_t flags;
	uint16_t dci; /* a queue id */
	uint8_t stage;
	uint8_t failure;
	uint8_t peer_rail;
	uint8_t vector_segments; /* 0 on RC */

	struct channel *fast;
	struct ucx1_worker *worker; /* NULL if free */
	uint32_t peer_life; /* which its remote keys name */
	uint32_t shared_ops : 24; /* outstanding on a shared DCI */
	bool unconfirmed; /* has put since the last flush */
	uint8_t vector[WQE_SEGMENT]; /* the start of a DC address vector */

	struct channel *channel;
	struct backlog *backlog;
	void *user;
	void (*on_error)(struct ucx1_ep *ep, int error, void *user);
	uint32_t handle : UCX1_ENDPOINT_HANDLE_BITS;
	uint32_t pool : 3;
	bool stamps : 1; /* its messages name the other end */
	bool half_close : 1;
	bool vital : 1;
	bool by_peer : 1; /* EP_BORROWED because the program has not claimed it */
	bool peer_fetches : 1; /* its adapter can carry out a rendezvous by itself */
	uint32_t flush_key;
	uint32_t rc_id : 17; /* one more than the id of its RC channel, or 0 */
	uint32_t max_message : 15;
	uint16_t credit_round;
	uint16_t path;
};

#ifndef __CHECKER__ /* which packs bit-fields in its own way */
_Static_assert(sizeof(struct ucx1_ep) == UCX1_DISPLAY_SLOT, "an endpoint fills its slot");
#endif

/* Whether all that had reached the CQ at the endpoint's last turning point has been delivered. */
enum arrivals {
	ARRIVALS_UNSURE,
	ARRIVALS_POLLING,
	ARRIVALS_TAKEN,
};

/* What an endpoint needs only once it is paired or is ending, in memory that is free till then. */
struct connection {
	uint64_t stamp; /* of the next message to the other end */
	uint64_t expected; /* stamp of the next message from it; 0 while none is taken */
	struct op *close; /* while that waits for the peer's receives */
	void *socket; /* the extension's, until the two ends are paired */
	uint32_t peer_tag; /* the other end's handle, shifted as in a message's immediate */
	uint8_t kernel_flags; /* UCX1_ENDPOINT_*, from NAMED on */
	uint8_t arrivals; /* enum arrivals */
	bool peer_vital : 1;
	bool exposed : 1; /* the program has seen it as a reply endpoint */
	bool lost_work : 1;
	bool unread : 1; /* the other end is closing, and has refused a stream send */
	bool reported : 1; /* its failure, to a callback */
	bool deaf : 1; /* it takes no more messages */
	bool cancelled : 1, detached : 1; /* the flags of its close */
	bool closed : 1; /* the program's close has ended */
	bool lingers : 1; /* and messages that come now do not prolong its life */
	bool flushing : 1; /* has an OP_LINGER */
	bool unheard : 1; /* that close has no completion to report a loss */
	bool one_way : 1;
	bool half_closed : 1;
};

struct ucx1_mem {
	struct ucx1_worker *worker; /* the root */
	struct list entry;
	uint8_t *address;
	size_t length;
	uint32_t keys[UCX1_RAILS_MAX];
	uint32_t handles[UCX1_RAILS_MAX];
	unsigned int access;
	uint8_t rails; /* a bit for each that has a key */
	uint8_t tried; /* likewise, with those that have refused one */
	bool own; /* the library mapped the memory, and unmaps it */
	bool is_dmabuf;
	int dmabuf_fd;
	uint64_t dmabuf_offset;
};

struct rail_key {
	uint64_t writable; /* the length, or 0 without that right */
	uint32_t key;
	uint32_t owner; /* the life of the rail's context */
};

struct ucx1_rkey {
	struct rail_key keys[UCX1_RAILS_MAX]; /* by the peer's rail */
	uint64_t address;
	uint64_t length;
	uint32_t access;
	uint32_t rails; /* a bit for each that has a key */
};

/* Registered memory of the library's own. */
struct bounce {
	struct bounce *next;
	struct bounce_pool *pool;
	uint32_t key;
	uint32_t offset; /* of a segment of device memory, which has no @data */
	uint8_t data[] __attribute__((aligned(64)));
};

struct bounce_pool {
	struct bounce *free;
	struct waitq waiters;
	uint32_t size; /* of the data in each */
	uint32_t count;
	uint32_t limit;
};

/* Memory on the adapter, which so need not fetch what it sends. */
struct device_memory {
	struct bounce_pool pool; /* its size is 0 if there is none to be had */
	struct ucx1_ioc_area area;
	uint8_t *start; /* NULL until the first use */
	struct bounce *segments;
};

struct path {
	struct ucx1_ioc_location location; /* first, as the key of the search tree */
	uint8_t vector[UCX1_VECTOR_SIZE];
	uint16_t index;
	uint32_t address_changes; /* the worker's count when @vector was made */
	uint64_t made_at; /* 0 if @vector has yet to be */
};

struct handler {
	ucx1_am_handler *run;
	void *arg;
};

/* A layer above, which progress and close call without knowing it. */
struct extension {
	int (*progress)(struct ucx1_worker *worker); /* after every wake-up by the kernel */
	void (*forget)(struct ucx1_ep *ep); /* it has no more use for its socket */
	void (*close)(struct ucx1_worker *worker);
};

struct framed_message;

/* How the request layer hears of what happens below it. None of these may call the program. */
struct protocol_hooks {
	uint8_t answer_id; /* of the message that ends a peer's send, and carries nothing */
	bool (*endpoint_has_requests)(const struct ucx1_ep *ep); /* that wait for its peer */
	bool (*endpoint_has_sends)(const struct ucx1_ep *ep); /* that its close waits for */
	bool (*endpoint_is_needed)(const struct ucx1_ep *ep); /* by a transfer, after its close */
	bool (*endpoint_has_stream)(const struct ucx1_ep *ep); /* bytes that are not read yet */
	int (*endpoint_succeeds)(struct ucx1_ep *ep, struct ucx1_ep *predecessor);
	void (*endpoint_closing)(struct ucx1_ep *ep);
	void (*endpoint_failed)(struct ucx1_ep *ep, int error); /* messages may still come */
	void (*endpoint_cut_off)(struct ucx1_ep *ep); /* but nothing should wait for them */
	void (*endpoint_deaf)(struct ucx1_ep *ep); /* now none will */
	void (*endpoint_destroyed)(struct ucx1_ep *ep);
	void (*take_news)(struct ucx1_worker *worker);
	bool (*give_back_memory)(struct ucx1_worker *worker); /* true if it unpinned any */
	void (*context_ended)(struct ucx1_worker *worker);
	/* For a receive in the adapter's list: a message has taken it; is in it; never will be. */
	void (*receive_consumed)(void *receive);
	void (*receive_placed)(void *receive, const struct framed_message *message);
	void (*receive_failed)(void *receive, int error);
};

enum ring_mode {
	RING_BLUEFLAME,
	RING_FENCED,
	RING_PLAIN,
	RING_SYSCALL,
	RING_BATCH,
};

/* In memory that fork() wipes, with its tables after it. */
struct ucx1_worker {
	const uint32_t *events; /* in the status page; NULL in a forked child */
	uint32_t quiet_at; /* progress has nothing to do while *events is this */
	uint32_t ring_mode;
	struct doorbell doorbell;
	struct ucx1_worker *next_rail;
	struct ucx1_worker *root;
	/* @proto, while the worker needs no lock, does not frame and is not lost. */
	struct proto *quick_proto;
	struct cq cq;
	struct srq srq;
	struct ucx1_ioc_context_display *shown;
	struct ucx1_worker_info info; /* less what the display has */

	uint32_t events_seen;
	uint32_t address_changes_seen;
	int32_t cq_free; /* entries that no channel has leased, and no void one fills */
	uint32_t burst; /* messages since the CQ was last empty */
	uint32_t receive_limit;
	uint32_t direct_ring_mode;
	uint8_t rail; /* its own number */
	uint8_t header_size; /* of a message */
	bool in_progress;
	bool lost;
	bool closing;
	bool lends_quickly; /* a short send may borrow a DCI on its fast path */
	bool full; /* of unexpected payload, which grants then say */
	bool armed; /* the program may be asleep on the descriptor */
	bool put_back; /* a handler has no memory for its message */
	bool starved; /* that has happened in this progress call */
	bool multi_threaded; /* takes @lock, and so has no fast path */
	struct proto *proto;
	struct peer **peers; /* the request layer's, by endpoint index */
	struct lanes **lanes; /* likewise */
	struct connection *connections; /* likewise */
	struct taglist *taglist; /* NULL unless the adapter matches tags */

	struct channel **channels; /* by queue id */
	struct channel *channel_store; /* likewise, and in use where the above is set */
	struct ucx1_ep *endpoints; /* by index */
	struct bitmap dirty; /* may have work that a flush must cover */
	struct bitmap doomed; /* fail once what has arrived is delivered */
	struct bitmap unreported;
	struct bitmap ending; /* close.c has to look at them */
	struct bitmap untold; /* have lost work, which only a worker flush would tell */
	uint8_t untold_close; /* likewise, the failure of an endpoint that is being closed */
	uint32_t endpoints_end;

	struct fifo finished;
	struct fifo follow_ups; /* ended by the finished item that is being run */
	bool finishing;
	uint32_t backlog_count;
	struct list runnable; /* waitqs */
	struct waitq ready;
	struct waitq cq_waiters;
	struct waitq read_waiters;
	struct ucx1_ep *serving; /* whose line is being run */
	struct waitq *serving_from;
	struct ucx1_ep *refused; /* got the last -EAGAIN since progress */
	struct waitq *blocker; /* what it lacked; NULL if it will be woken by name */

	struct list leased; /* channels */
	struct list batch;
	uint32_t *batch_ids; /* for RING_SYSCALL */
	struct list trouble;
	struct list timers;
	struct timer reset_timer; /* runs while the kernel wants no more DCI resets */
	struct timer shared_timer; /* runs while a failed endpoint has work on a shared DCI */
	struct list grants;
	uint32_t grant_count;

	struct bounce_pool segments;
	struct bounce_pool results;
	struct device_memory device_memory;
	uint8_t *scratch; /* takes replies that nobody wants */
	uint32_t scratch_key;
	uint32_t life; /* identity_life(), for threads that may not read the address */
	struct list memory;
	pthread_mutex_t memory_lock; /* for that list, which any thread may change */
	struct freelist spare_ops, spare_parked, spare_backlogs, spare_grants;

	struct path **paths;
	uint32_t path_count;
	void *path_tree;

	pthread_mutex_t lock; /* recursive, because callbacks hold it */
	uint32_t wakes, wakes_seen; /* calls of ucx1_worker_wake() */
	ucx1_loss_handler *on_loss;
	void *loss_arg;
	const struct protocol_hooks *hooks;
	const struct extension *extension;
	void *extension_state;
	size_t mapped_size;
	int poll_fd; /* the root's: that of its device, or an epoll set of all rails' */
	struct device device;
	struct ucx1_options options;
	struct ucx1_ioc_query_address address;
	struct dci_pool pools[MAX_PATHS + 1];
	struct handler handlers[UINT8_MAX + 1];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare. */
#define for_each_rail(rail, worker) \
	for (struct ucx1_worker *rail = (worker)->root; rail; rail = rail->next_rail)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct ucx1_worker *worker_lock(struct ucx1_worker *worker)
{
	if (likely(!worker || !worker->multi_threaded))
		return NULL;
	pthread_mutex_lock(&worker->root->lock);
	return worker->root;
}

static inline void worker_unlock(struct ucx1_worker *const *worker)
{
	if (unlikely(*worker))
		pthread_mutex_unlock(&(*worker)->lock);
}

/* Holds a multi-thread worker's lock to the end of the scope, as the kernel's guard() does. */
#define WORKER_GUARD(worker)            \
	struct ucx1_worker *const guard \
		__attribute__((cleanup(worker_unlock), unused)) = worker_lock(worker)

static inline struct ucx1_worker *ep_worker(const struct ucx1_ep *ep)
{
	return ep ? ep->worker : NULL;
}

/* Whether its messages start with the header that an adapter can match. */
static inline bool worker_frames(const struct ucx1_worker *worker)
{
	return worker->header_size == FRAMED_HEADER;
}

COLD void worker_rouse(struct ucx1_worker *root);

/* Makes the next progress call look at everything, and sees to it that there is one. */
static inline void worker_nudge(struct ucx1_worker *worker)
{
	worker->quiet_at = worker->events_seen - 1;
	if (unlikely(worker->root->armed))
		worker_rouse(worker->root);
}

static inline void worker_start_timer(struct ucx1_worker *worker, struct timer *timer,
				      uint64_t delay)
{
	timers_add(&worker->timers, timer, delay);
	worker_nudge(worker);
}

static inline int fail_handle(const char *kind)
{
	return fail(-EBADF, "the %s was closed, or inherited through fork()", kind);
}

static inline int worker_check(const struct ucx1_worker *worker)
{
	if (!worker)
		return fail_null("worker");
	return worker->events ? 0 : fail_handle("worker");
}

static inline int ep_check(const struct ucx1_ep *ep)
{
	if (!ep)
		return fail_null("ep");
	/* After the close, only what is in line may go: earlier work, and answers to the peer. */
	if (!ep->worker || !ep->worker->events ||
	    ((ep->flags & EP_CLOSING) && ep->worker->serving != ep))
		return fail_handle("endpoint");
	return 0;
}

static inline uint64_t ep_operations(const struct ucx1_ep *ep)
{
	return ep->messages + ep->remote_operations;
}

static inline uint32_t handle_index(uint32_t handle)
{
	return handle & ((1U << UCX1_ENDPOINT_INDEX_BITS) - 1);
}

static inline struct connection *ep_connection(const struct ucx1_ep *ep)
{
	return &ep->worker->connections[handle_index(ep->handle)];
}

/* The other end's handle as in a message's immediate, or 0 while the two are not paired. */
static inline uint32_t ep_peer_tag(const struct ucx1_ep *ep)
{
	return ep->stamps ? ep_connection(ep)->peer_tag : 0;
}

/* Tells a context from all others of its port. Unlike a key's number, it does not come again. */
static inline uint32_t identity_life(const struct ucx1_ioc_identity *identity)
{
	return (uint32_t)identity->epoch + identity->context;
}

static inline struct channel *ep_rc_channel(const struct ucx1_ep *ep)
{
	return ep->rc_id ? ep->worker->channels[ep->rc_id - 1] : NULL;
}

/* Whether the adapter has work of this endpoint's. */
static inline bool ep_busy(const struct ucx1_ep *ep)
{
	if (!ep->channel)
		return false;
	return ep->channel->shared ? ep->shared_ops : !sq_idle(&ep->channel->sq);
}

#endif
