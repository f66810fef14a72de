# SPDX-License-Identifier: BSD-2-Clause

SONAME := libucx1.so.0
LIB_SOURCES := $(filter-out lib/ucp/%,$(call find,lib,*.c))
LIB_LIST := $(O)/obj/LIB_SOURCES.list
LIB_FLAGS := -Ilib -Iinclude -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-plt
LIB_LINK := -shared -Wl,-soname,$(SONAME),--version-script=lib/libucx1.map,-z,defs
LTO_LINK = $(ARCH_FLAGS) $(CFLAGS) $(LIB_FLAGS) $(TUNING) -flto -flto-partition=one
LIBUCX1 := $(O)/lib/libucx1.so

# The hot paths are chains of tests that all go one way, and stores of single fields.  Merging, hoisting
# and vectorizing lengthen them, and a string instruction is slow to start.
WANTED_TUNING := -fno-tree-vectorize -fno-code-hoisting -mprfchw --param=logical-op-non-short-circuit=0 \
	-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign \
	-mmemcpy-strategy=vector_loop:256:noalign,libcall:-1:noalign
accepted = $(shell $(CC) -Werror $(1) -S -x c /dev/null -o /dev/null 2>/dev/null && echo $(1))
TUNING = $(eval TUNING := $(foreach flag,$(WANTED_TUNING),$(call accepted,$(flag))))$(TUNING)

# Packages turn this off: their library is where the loader looks anyway.
RUNPATH ?= yes
comma := ,
# $(call use-libucx1,PATH): for a program from whose folder PATH leads to $(O).
use-libucx1 = -L$(O)/lib -lucx1 $(if $(RUNPATH),-Wl$(comma)-rpath$(comma)'$$ORIGIN/$(1)/lib')

.PHONY: lib
lib: $(LIBUCX1) $(O)/lib/libucx1.a

$(O)/obj/native/lib/%.o: FLAGS = $(LIB_FLAGS)

$(O)/obj/lto/%.o: FLAGS = $(LIB_FLAGS) $(TUNING) -flto
$(O)/obj/lto/%.o: %.c | $(PACKAGES)
	$(compile)

$(O)/lib/$(SONAME): private LIBS = $(LTO_LINK) $(LIB_LINK)
$(O)/lib/$(SONAME): $(call objects,lto,$(LIB_SOURCES)) $(LIB_LIST) lib/libucx1.map
	$(link)

$(LIBUCX1): $(O)/lib/$(SONAME)
	$(Q)ln -sf $(SONAME) $@

# One object with its hidden symbols made local, so that they cannot clash with a program's.
$(O)/obj/native/libucx1.o: $(call objects,native,$(LIB_SOURCES)) $(LIB_LIST)
	$(Q)$(CC) -r -nostdlib $(filter %.o,$^) -o $@ && $(OBJCOPY) --localize-hidden $@

$(O)/lib/libucx1.a: $(O)/obj/native/libucx1.o
	$(archive)
