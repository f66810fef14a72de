# SPDX-License-Identifier: BSD-2-Clause

$(O)/obj/native/tests/soak/%.o: FLAGS = $(TOOL_FLAGS) -Wno-missing-field-initializers

$(O)/tests/soak/agent: private LIBS = $(call use-libucx1,../..)
$(O)/tests/soak/agent: $(O)/obj/native/tests/soak/agent.o $(LIBUCX1)
	$(link)

.PHONY: soak
lab: $(O)/tests/soak/agent
soak: lab-base $(O)/tests/soak/agent
	$(Q)UCX1_TEST_SECONDS=$(or $(SECONDS),1200) tests/run soak
