/* SPDX-License-Identifier: GPL-2.0-only */
/* Ways to make the Nth step from now fail, in whatever thread it is taken. */
#ifndef SELFTESTS_INJECTOR_H
#define SELFTESTS_INJECTOR_H

#include <stdbool.h>

struct injector {
	const char *steps; /* what it fails, in the plural */
	bool (*is_present)(void);
	void (*start)(void);
	/* Optional: steps under that function of the module neither count nor fail. */
	void (*spare)(const char *function);
	void (*arm)(unsigned int step);
	bool (*has_fired)(void);
	/* The module must be loaded. */
	void (*disarm)(void);
	void (*stop)(void);
};

/* On the debug kernel: allocations that have the module on their stack, however deep. */
extern const struct injector slab_injector, page_injector;
/* On the emulated adapter: firmware commands, whoever gives them. */
extern const struct injector command_injector;

#endif
