// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <ucontext.h>

#include "step.h"

#define TRAP_FLAG 0x100
#define LOCK_PREFIX 0xf0

struct stepped stepped;
static volatile sig_atomic_t stepping;

static bool is_prefix(uint8_t byte)
{
	static const uint8_t legacy[] = {
		0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3
	};

	return (byte & 0xf0) == 0x40 || memchr(legacy, byte, sizeof(legacy));
}

static void classify(const uint8_t *code)
{
	while (is_prefix(*code))
		code++;
	/* An exchange with memory is locked without the prefix. */
	if (code[0] == LOCK_PREFIX || ((code[0] & 0xfe) == 0x86 && code[1] < 0xc0))
		stepped.locked++;
	else if (code[0] == 0x0f && code[1] == 0xae && code[2] >= 0xe8)
		stepped.fences++;
}

static void on_trap(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	if (!stepping) {
		registers[REG_EFL] &= ~TRAP_FLAG;
		return;
	}
	registers[REG_EFL] |= TRAP_FLAG;
	classify((const uint8_t *)registers[REG_RIP]);
}

void step_through(void (*call)(void))
{
	stepping = true;
	__asm__ volatile("int3" ::: "memory");
	call();
	stepping = false;
}

static void run_known_sequence(void)
{
	size_t word = 0, other = 0;

	__asm__ volatile("sfence; lfence; mfence; lock incq %0; xchg %1, %0"
			 : "+m"(word), "+r"(other));
}

void step_init(void)
{
	struct sigaction action = { .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO };

	if (sigaction(SIGTRAP, &action, NULL))
		err(1, "sigaction");
	step_through(run_known_sequence);
	if (stepped.fences != 3 || stepped.locked != 2)
		errx(1, "3 fences and 2 locked instructions count as %u and %u", stepped.fences,
		     stepped.locked);
}
