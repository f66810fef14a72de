// SPDX-License-Identifier: BSD-2-Clause
/*
 * A message may arrive unmatched just before its receive joins the list. So both
 * sides count the unmatched messages, each WQE carries software's count, and the
 * adapter ignores new entries until the two counts have met.
 */
#include "transport/mlx5/channel.h"
#include "transport/mlx5/mlx5.h"
#include "transport/mlx5/receive.h"
#include "transport/mlx5/taglist.h"

#define CQE_APP_TAG_MATCHING 1
#define CQES_PER_ENTRY 4 /* appended, removed, consumed and placed */
#define MAX_UNTOLD 16384 /* well within the count's 16 bits */
#define WQE_HAS_COUNT 0x40
#define WQE_WANTS_CQE 0x80

enum operation {
	SYNC,
	APPEND,
	REMOVE,
};

enum event {
	NOT_MATCHING = 0,
	CONSUMED = 1,
	PLACED = 2,
	UNEXPECTED = 3,
	UNTAGGED = 4,
	APPENDED = 5,
	REMOVED = 6,
	SYNCED = 7,
	CONSUMED_AND_PLACED = 0xa,
	LEFT_TO_SOFTWARE = 0xb, /* a rendezvous: its request is in the buffer */
	ABANDONED = 0xc,
};

struct tag_entry {
	struct tag_entry *next_free;
	void *receive; /* NULL once it has ended, or software has matched it */
	uint8_t *buffer;
	struct ibv_tmh frame; /* of the message that has consumed it */
	uint8_t holds; /* one while the adapter has it, and one for a removal under way */
	bool removing;
};

struct taglist {
	struct sq sq;
	struct tag_entry *first_free, *last_free; /* never none: an append names the next entry */
	uint32_t size;
	uint16_t unexpected;
	uint16_t told;
	struct tag_entry entries[];
};

static struct mlx5_wqe_tm_seg *segment_at(const struct taglist *list, uint32_t index)
{
	return (void *)(sq_at(&list->sq, index) + WQE_SEGMENT);
}

/* Each WQE is one block, and the ring has room for two for each entry. */
static struct mlx5_wqe_tm_seg *begin(struct taglist *list, enum operation operation,
				     const struct tag_entry *entry)
{
	struct mlx5_wqe_tm_seg *segment = segment_at(list, list->sq.head);

	*segment = (struct mlx5_wqe_tm_seg) {
		.opcode = operation << 4,
		.flags = WQE_HAS_COUNT | WQE_WANTS_CQE,
		.index = to_be16(entry - list->entries),
		.sw_cnt = to_be16(list->unexpected),
	};
	list->told = list->unexpected;
	return segment;
}

static void ring(struct mlx5_rail *rail, const void *end)
{
	struct sq *sq = &rail->taglist->sq;
	uint8_t *wqe = sq_at(sq, sq->head);

	sq_append(sq, wqe, end, (struct wqe_control) { .opcode = MLX5_OPCODE_TAG_MATCHING });
	sq_ring_plain(sq, &rail->doorbell, wqe);
}

/* A WQE that is still under way will show whether another is needed. */
static void tell_count(struct mlx5_rail *rail)
{
	struct taglist *list = rail->taglist;

	if (sq_idle(&list->sq))
		ring(rail, begin(list, SYNC, list->entries) + 1);
}

static bool has_room(const struct rail *base)
{
	return to_rail(base)->taglist->first_free->next_free;
}

static struct tag_entry *add(struct rail *base, struct ucx1_match match, const struct sge *buffer,
			     void *receive)
{
	struct mlx5_rail *rail = to_rail(base);
	struct taglist *list = rail->taglist;
	struct tag_entry *entry = list->first_free;
	struct mlx5_wqe_tm_seg *segment = begin(list, APPEND, entry->next_free);

	list->first_free = entry->next_free;
	*entry = (struct tag_entry) { .receive = receive, .buffer = buffer->buffer, .holds = 1 };
	segment->append_tag = to_be64(match.tag & match.mask);
	segment->append_mask = to_be64(match.mask);
	ring(rail,
	     wqe_add_buffer((uint8_t *)(segment + 1), buffer->buffer, buffer->length, buffer->key));
	rail->base.info.tags_offloaded++;
	return entry;
}

static void cancel(struct rail *base, struct tag_entry *entry)
{
	struct mlx5_rail *rail = to_rail(base);

	if (entry->removing || rail->base.lost)
		return;
	entry->removing = true;
	entry->holds++;
	ring(rail, begin(rail->taglist, REMOVE, entry) + 1);
}

/* Software has matched it to a message not yet counted, so the adapter is still ignoring it. */
static void take_back(struct rail *base, struct tag_entry *entry)
{
	entry->receive = NULL;
	cancel(base, entry);
}

/* Has the peer's adapter read the whole window, if it finds a receive for the tag. */
static int offer(struct conn *base, uint64_t tag, uint32_t context, const struct window *window)
{
	const struct ucx1_ioc_query_address *own = &to_rail(base->rail)->address;
	struct wire_offer wire = {
		.window.va = to_be64(window->address),
		.window.rkey = to_be32(window->keys[0]),
		.window.len = to_be32(window->length),
		.dc_target = htobe32(own->out_dc_target),
		.dc_key = htobe64(own->out_dc_key),
		.handle = htobe32(to_conn(base)->peer_tag >> 8),
	};
	struct send send = {
		.id = MESSAGE_OFFER,
		.context = context,
		.header = tag,
		.data = &wire,
		.length = sizeof(wire),
	};

	for (size_t i = 0; i < ARRAY_SIZE(wire.later_keys); i++)
		wire.later_keys[i] = htobe32(window->keys[i + 1]);
	return mlx5_send(base, &send);
}

static const struct tag_ops tag_ops = { has_room, add, cancel, take_back, offer };

int taglist_create(struct mlx5_rail *rail)
{
	uint32_t size = rail->device.context.tag_entries;
	struct ucx1_ioc_create_queue cmd = {};
	struct taglist *list;
	int err = device_command(&rail->device, UCX1_IOC(CREATE_TAG_QUEUE), &cmd, sizeof(cmd));

	if (err)
		return device_explain(&rail->device, err, "making the tag queue",
				      (size_t)rail->options.send_depth * WQE_BLOCK);
	list = calloc(1, sizeof(*list) + size * sizeof(struct tag_entry));
	err = list ? queue_map(rail, &cmd.out_queue, &list->sq) : fail_memory();
	if (err) {
		free(list);
		return err;
	}

	for (uint32_t i = 1; i < size; i++)
		list->entries[i - 1].next_free = &list->entries[i];
	list->first_free = list->entries;
	list->last_free = &list->entries[size - 1];
	list->size = size;
	rail->cq_free -= (int32_t)(size * CQES_PER_ENTRY);
	rail->base.info.tag_entries = size - 1;
	rail->taglist = list;
	rail->base.tags = &tag_ops;
	return 0;
}

void taglist_destroy(struct mlx5_rail *rail)
{
	if (rail->taglist)
		queue_unmap(rail, &rail->taglist->sq);
	free(rail->taglist);
}

static void let_go(struct taglist *list, struct tag_entry *entry)
{
	if (--entry->holds)
		return;
	entry->next_free = NULL;
	list->last_free->next_free = entry;
	list->last_free = entry;
}

/* The adapter is done with the entry. Returns its receive, if it still has one. */
static void *finish(struct taglist *list, struct tag_entry *entry)
{
	void *receive = entry->receive;

	entry->receive = NULL;
	let_go(list, entry);
	return receive;
}

static void fail_entry(struct mlx5_rail *rail, struct tag_entry *entry, int error)
{
	void *receive = finish(rail->taglist, entry);

	if (receive)
		rail->base.group->tag_callbacks->failed(receive, error);
}

static void complete_operation(struct mlx5_rail *rail, const struct mlx5_cqe64 *cqe)
{
	struct taglist *list = rail->taglist;
	const struct mlx5_wqe_tm_seg *segment = segment_at(list, list->sq.tail++);
	struct tag_entry *entry = &list->entries[from_be16(segment->index)];

	if (segment->opcode >> 4 == REMOVE) {
		if (from_be32(cqe->tm_cqe.success) & MLX5_TMC_SUCCESS)
			fail_entry(rail, entry, -ECANCELED);
		let_go(list, entry);
	}
	/* The messages that software had not seen then came before this completion. */
	if (cqe->tm_cqe.hw_phase_cnt != segment->sw_cnt && list->told != list->unexpected)
		tell_count(rail);
}

static void consume(struct mlx5_rail *rail, struct tag_entry *entry, const void *frame)
{
	memcpy(&entry->frame, frame, sizeof(entry->frame));
	rail->base.info.tags_matched++;
	if (entry->receive)
		rail->base.group->tag_callbacks->consumed(entry->receive);
}

static void place(struct mlx5_rail *rail, struct tag_entry *entry, const struct mlx5_cqe64 *cqe)
{
	struct tag_message message = { .shown.length = from_be32(cqe->byte_cnt) };
	const uint8_t *data = cqe_inline_data(cqe) ?: entry->buffer;
	uint32_t immediate;
	void *receive;

	if (cqe->app_op == LEFT_TO_SOFTWARE) {
		consume(rail, entry, data);
		message.shown.data = data + FRAMED_HEADER;
		message.shown.length -= smaller(message.shown.length, FRAMED_HEADER);
	} else if (entry->frame.opcode == IBV_TMH_EAGER) {
		message.shown.data = data;
	}
	immediate = receive_open_frame(cqe, &entry->frame, &message);
	if (immediate == RECEIVE_NONSENSE) {
		fail_entry(rail, entry, -EPROTO);
		return;
	}
	if (immediate >> 8)
		message.shown.ep = receive_find_endpoint(rail, immediate >> 8);
	receive_read_window(rail, &message);
	receive = finish(rail->taglist, entry);
	rail->base.stats->received++;
	if (receive)
		rail->base.group->tag_callbacks->placed(receive, &message);
}

static void complete_entry(struct mlx5_rail *rail, const struct mlx5_cqe64 *cqe)
{
	struct taglist *list = rail->taglist;
	struct tag_entry *entry = &list->entries[from_be16(cqe->app_info) & (list->size - 1)];

	if (cqe->app_op == CONSUMED || cqe->app_op == CONSUMED_AND_PLACED)
		consume(rail, entry, &cqe->tmh);
	if (cqe->app_op == ABANDONED)
		fail_entry(rail, entry, -ECONNRESET);
	else if (cqe->app_op != CONSUMED)
		place(rail, entry, cqe);
}

/* For every completion but a send's. */
OUT_OF_LINE void taglist_complete(struct mlx5_rail *rail, const struct mlx5_cqe64 *cqe)
{
	struct taglist *list = rail->taglist;
	bool matching = list && cqe->app == CQE_APP_TAG_MATCHING &&
			cqe_opcode(cqe) != MLX5_CQE_RESP_ERR;

	switch (matching ? cqe->app_op : NOT_MATCHING) {
	case APPENDED:
	case REMOVED:
	case SYNCED:
		complete_operation(rail, cqe);
		break;
	case CONSUMED:
	case PLACED:
	case CONSUMED_AND_PLACED:
	case LEFT_TO_SOFTWARE:
	case ABANDONED:
		complete_entry(rail, cqe);
		break;
	case UNEXPECTED:
		/* First, because it may take an entry back. */
		receive_framed(rail, cqe);
		if ((uint16_t)(++list->unexpected - list->told) >= MAX_UNTOLD)
			tell_count(rail);
		break;
	case NOT_MATCHING:
	case UNTAGGED:
		receive_framed(rail, cqe);
		break;
	default:
		/* The others are for longer requests than ours, and take no receive buffer. */
		rail->base.stats->dropped++;
	}
}

/* The context has ended. */
void taglist_end(struct mlx5_rail *rail, int error)
{
	for (uint32_t i = 0; rail->taglist && i < rail->taglist->size; i++) {
		if (rail->taglist->entries[i].receive)
			fail_entry(rail, &rail->taglist->entries[i], error);
	}
}
