# SPDX-License-Identifier: BSD-2-Clause
# The selftests that have a variant for shared memory, and the oracle, for the host.  Each is built
# with the library under ASan and UBSan, and again under ThreadSanitizer.

LOCAL_TESTS := $(patsubst %.c,%,$(shell tests/run.d/local-tests))
NATIVE_PROGRAMS := $(LOCAL_TESTS) tests/oracle/oracle

ASAN_FLAGS := $(SANITIZE)
# ThreadSanitizer does not follow barriers, which order only what processes share.
TSAN_FLAGS := -fsanitize=thread -Wno-tsan

# $(call native-rules,FLAVOUR,FLAGS)
define native-rules
$(O)/obj/$(1)/lib/%.o: FLAGS = -O1 $(2) $(LIB_FLAGS)
$(O)/obj/$(1)/tests/%.o $(O)/obj/$(1)/tools/%.o: FLAGS = -O0 $(2) $(SELFTEST_FLAGS) $$(TOOL_FLAGS)
$(O)/obj/$(1)/%.o: %.c | setup-kernel-tools
	$$(compile)

$(O)/obj/$(1)/common.a: $(LIB_LIST) $(call objects,$(1),$(LIB_SOURCES) tools/lab/labctl/lab.c \
		$(call helpers,tests/selftests/common))
	$$(archive)

$(O)/$(1)/tests/%: private LIBS = $(2) -libverbs
$(addprefix $(O)/$(1)/,$(LOCAL_TESTS)): $(O)/$(1)/%: $(O)/obj/$(1)/%.o $(O)/obj/$(1)/common.a
	$$(link)
$(O)/$(1)/tests/oracle/oracle: $(call objects,$(1),$(wildcard tests/oracle/*.c)) \
		$(O)/obj/$(1)/common.a
	$$(link)
endef

$(eval $(call native-rules,asan,$(ASAN_FLAGS)))
$(eval $(call native-rules,tsan,$(TSAN_FLAGS)))

$(O)/asan/tests/% $(O)/tsan/tests/%: private LIBS += -Wl,--wrap=pthread_create
$(addprefix $(O)/asan/,$(NATIVE_PROGRAMS)): $(O)/obj/asan/tests/native/stacks.o
$(addprefix $(O)/tsan/,$(NATIVE_PROGRAMS)): $(O)/obj/tsan/tests/native/stacks.o

.PHONY: native-tests native-asan native-tsan
native-asan: $(addprefix $(O)/asan/,$(NATIVE_PROGRAMS))
native-tsan: $(addprefix $(O)/tsan/,$(NATIVE_PROGRAMS))
native-tests: native-asan native-tsan
check: $(if $(filter native%,$(filter-out native_c%,$(or $(TESTS),native))),native-tests)
check-all: native-tests
