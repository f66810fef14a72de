# SPDX-License-Identifier: BSD-2-Clause

ORACLE := $(O)/tests/oracle/oracle

$(O)/obj/native/tests/oracle/%.o: FLAGS = $(TOOL_FLAGS)

$(ORACLE): private LIBS = $(call use-libucx1,../..)
$(ORACLE): $(call objects,native,$(wildcard tests/oracle/*.c)) $(LAB_HANDLE) $(LIBUCX1)
	$(link)

lab soak: $(ORACLE)
