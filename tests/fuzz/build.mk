# SPDX-License-Identifier: BSD-2-Clause
# The parsers under libFuzzer, on the host.  fake.c takes the place of the module.

FUZZERS := $(patsubst %.c,$(O)/%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZED_SOURCES := $(filter-out lib/device/module.c lib/connect/%,$(LIB_SOURCES)) \
	$(PURE_KERNEL_SOURCES) tests/fuzz/fake.c

$(O)/obj/fuzz/%.o $(FUZZERS): private override CC = clang
$(O)/obj/fuzz/%.o: FLAGS = -O1 -fsanitize=fuzzer-no-link $(SANITIZE) $(UNIT_FLAGS)
$(O)/obj/fuzz/%.o: %.c | $(PACKAGES)
	$(compile)

$(O)/obj/fuzz/fuzzed.a: $(LIB_LIST) $(call objects,fuzz,$(FUZZED_SOURCES))
	$(archive)

$(FUZZERS): private LIBS = -fsanitize=fuzzer $(SANITIZE) -lz
$(FUZZERS): $(O)/%: $(O)/obj/fuzz/%.o $(O)/obj/fuzz/fuzzed.a
	$(link)

.PHONY: fuzz
check: $(if $(filter fuzz,$(or $(TESTS),fuzz)),$(FUZZERS))
check-all: $(FUZZERS)

fuzz: lab $(FUZZERS)
	$(Q)UCX1_TEST_SECONDS=$(or $(SECONDS),900) tests/run fuzz chaos
