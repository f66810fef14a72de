# SPDX-License-Identifier: BSD-2-Clause

TOOL_FLAGS := -Iinclude -Itools -Itools/lab/labctl
EXAMPLES := $(patsubst tools/%.c,$(O)/%,$(wildcard tools/examples/*.c))

.PHONY: tools
tools: $(O)/bin/labctl $(EXAMPLES)

$(O)/obj/native/tools/%.o: FLAGS = $(TOOL_FLAGS)

$(EXAMPLES): private LIBS = $(call use-libucx1,..)
$(EXAMPLES): $(O)/%: $(O)/obj/native/tools/%.o $(LIBUCX1)
	$(link)
