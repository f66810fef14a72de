// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "crew.h"

#define CREW_MAX 64
#define SETTLE_S 1

/* Shared with the children. */
struct board {
	enum node_flags receiver_flags;
	sem_t ready, delivered;
	struct moment last_delivery;
	size_t address_length;
	char address[ADDRESS_MAX];
};

static struct board *board;
static pid_t crew[CREW_MAX];
static unsigned int crew_size;

struct moment moment_now(void)
{
	return (struct moment) { now_ms(), adapter_counter("commands") };
}

pid_t crew_start(void (*work)(void))
{
	pid_t pid;

	if (crew_size == CREW_MAX)
		errx(1, "too many processes");
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (pid) {
		crew[crew_size++] = pid;
		return pid;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	work();
	for (;;)
		pause();
}

void crew_dismiss(void)
{
	while (crew_size) {
		pid_t pid = crew[--crew_size];

		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
	}
	if (board)
		munmap(board, sizeof(*board));
	board = NULL;
}

static void await(sem_t *semaphore, const char *what)
{
	struct timespec deadline = { .tv_sec = time(NULL) + PATIENCE_S };

	if (sem_timedwait(semaphore, &deadline))
		err(1, "waiting for %s", what);
}

static void on_message(uint64_t payload)
{
	if (payload != PAYLOAD)
		errx(1, "a message arrived changed");
	board->last_delivery = moment_now();
	sem_post(&board->delivered);
}

static void receive(void)
{
	node_open(board->receiver_flags | NODE_SLEEPS, on_message);
	board->address_length = node_address(board->address);
	sem_post(&board->ready);
	for (;;)
		node_wait();
}

pid_t receiver_start(enum node_flags flags)
{
	pid_t pid;

	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (board == MAP_FAILED)
		err(1, "mmap");
	board->receiver_flags = flags;
	sem_init(&board->ready, 1, 0);
	sem_init(&board->delivered, 1, 0);

	pid = crew_start(receive);
	await(&board->ready, "the receiver");
	sleep(SETTLE_S);
	return pid;
}

void receiver_greet(void)
{
	node_greet(board->address, board->address_length);
}

struct moment receiver_await(unsigned int count)
{
	while (count--)
		await(&board->delivered, "a message");
	return board->last_delivery;
}
