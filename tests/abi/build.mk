# SPDX-License-Identifier: BSD-2-Clause
# The interfaces of the library and the module, as libabigail sees them.

ABI_RECORDS := $(O)/abi/libucx1.abi $(O)/abi/uapi.abi
ABIDW := abidw --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --short-locs \
	--no-parameter-names --type-id-style hash

$(O)/obj/native/tests/abi/%.o: FLAGS = -Iinclude -fPIC -fno-eliminate-unused-debug-types

# Without LTO, whose debug information libabigail cannot follow.
$(O)/abi/libucx1.so: private LIBS = $(LIB_LINK)
$(O)/abi/libucx1.so: $(call objects,native,$(LIB_SOURCES)) $(LIB_LIST) lib/libucx1.map
	$(link)

$(O)/abi/libucx1.abi: $(O)/abi/libucx1.so
	$(Q)$(ABIDW) --header-file include/ucx1.h --drop-private-types --exported-interfaces-only \
		$< >$@

$(O)/abi/uapi.so: private LIBS = -shared
$(O)/abi/uapi.so: $(O)/obj/native/tests/abi/uapi.o
	$(link)

$(O)/abi/uapi.abi: $(O)/abi/uapi.so
	$(Q)$(ABIDW) --load-all-types $< >$@

.PHONY: abi
unit-tests: $(ABI_RECORDS)
abi: $(ABI_RECORDS)
	$(Q)cp $^ Documentation/ABI
