// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each emulated adapter has a driverless PCI function beside it, whose only BAR
 * is a table of named 64-bit registers.
 */
#include "lab.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LAB_PCI_VENDOR 0x1234
#define LAB_PCI_DEVICE 0xc0c5
#define LAB_ROWS 128
#define LAB_NAME_WORDS 5

struct lab_row {
	uint64_t name[LAB_NAME_WORDS];
	uint64_t limit; /* 0 for a counter */
	uint64_t initial;
	uint64_t value;
};

#define LAB_BAR_SIZE (LAB_ROWS * sizeof(struct lab_row))

struct lab {
	struct lab_row *rows;
	unsigned int count;
	char names[LAB_ROWS][LAB_NAME_WORDS * sizeof(uint64_t) + 1];
};

static uint64_t read_register(const uint64_t *reg)
{
	return le64toh(__atomic_load_n(reg, __ATOMIC_SEQ_CST));
}

static void write_value(struct lab_row *row, uint64_t value)
{
	__atomic_store_n(&row->value, htole64(value), __ATOMIC_RELEASE);
}

static int open_attribute(const char *function, const char *name, int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", function, name);
	return open(path, flags | O_CLOEXEC);
}

static bool is_control_function(const char *function)
{
	int fd = open_attribute(function, "config", O_RDONLY);
	uint16_t id[2];
	bool match;

	if (fd < 0)
		return false;
	match = read(fd, id, sizeof(id)) == sizeof(id) && le16toh(id[0]) == LAB_PCI_VENDOR &&
		le16toh(id[1]) == LAB_PCI_DEVICE;
	close(fd);
	return match;
}

/* Returns a descriptor or a negative errno. */
static int open_bar(unsigned int adapter)
{
	int fd = -ENODEV;
	glob_t found;

	if (glob("/sys/bus/pci/devices/*.1", 0, NULL, &found))
		return -ENODEV;

	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (!is_control_function(found.gl_pathv[i]) || adapter--)
			continue;
		fd = open_attribute(found.gl_pathv[i], "resource0", O_RDWR);
		if (fd < 0)
			fd = -errno;
		break;
	}
	globfree(&found);
	return fd;
}

static void read_names(struct lab *lab)
{
	for (; lab->count < LAB_ROWS; lab->count++) {
		const struct lab_row *row = &lab->rows[lab->count];
		uint64_t name[LAB_NAME_WORDS];

		for (int i = 0; i < LAB_NAME_WORDS; i++)
			name[i] = htole64(read_register(&row->name[i]));
		if (!name[0])
			break;
		memcpy(lab->names[lab->count], name, sizeof(name));
	}
}

struct lab *lab_open_adapter(unsigned int adapter)
{
	int fd = open_bar(adapter);
	struct lab *lab;
	void *bar;

	if (fd < 0) {
		errno = -fd;
		return NULL;
	}
	bar = mmap(NULL, LAB_BAR_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (bar == MAP_FAILED)
		return NULL;

	lab = calloc(1, sizeof(*lab));
	if (!lab) {
		munmap(bar, LAB_BAR_SIZE);
		return NULL;
	}
	lab->rows = bar;
	read_names(lab);
	return lab;
}

struct lab *lab_open(void)
{
	return lab_open_adapter(0);
}

void lab_close(struct lab *lab)
{
	if (!lab)
		return;
	munmap(lab->rows, LAB_BAR_SIZE);
	free(lab);
}

static struct lab_row *find_row(struct lab *lab, const char *name)
{
	for (unsigned int i = 0; i < lab->count; i++)
		if (!strcmp(lab->names[i], name))
			return &lab->rows[i];
	return NULL;
}

int lab_get(struct lab *lab, const char *name, uint64_t *value)
{
	const struct lab_row *row = find_row(lab, name);

	if (!row)
		return -ENOENT;
	*value = read_register(&row->value);
	return 0;
}

int lab_set(struct lab *lab, const char *name, uint64_t value)
{
	struct lab_row *row = find_row(lab, name);
	uint64_t limit;

	if (!row)
		return -ENOENT;
	limit = read_register(&row->limit);
	if (!limit)
		return -EPERM;
	if (value > limit)
		return -ERANGE;
	write_value(row, value);
	return 0;
}

void lab_reset_faults(struct lab *lab)
{
	for (unsigned int i = 0; i < lab->count; i++) {
		struct lab_row *row = &lab->rows[i];

		if (read_register(&row->limit))
			write_value(row, read_register(&row->initial));
	}
}

const char *lab_name(struct lab *lab, unsigned int index)
{
	return index < lab->count ? lab->names[index] : NULL;
}

bool lab_is_knob(struct lab *lab, const char *name)
{
	const struct lab_row *row = find_row(lab, name);

	return row && read_register(&row->limit);
}
