# SPDX-License-Identifier: BSD-2-Clause

UCX := $(CACHE)/ucx-release
BENCH_COMMON := $(call objects,native,$(wildcard tools/bench/*.c)) $(LAB_HANDLE)

.PHONY: bench
bench: lab-base ucp $(O)/bench/ucx1 $(O)/bench/ucx $(O)/bench/native
	$(Q)tools/bench/run $(MESSAGES)

# The library's own objects, which the program calls as it would the shared library.
$(O)/bench/native: private LIBS = $(LTO_LINK)
$(O)/bench/native: $(O)/obj/native/tools/bench/native/main.o $(call objects,lto,$(LIB_SOURCES))
	$(link)

$(O)/bench/ucx1: private LIBS = $(call use-libucx1,..)
$(O)/bench/ucx1: $(call objects,native,$(wildcard tools/bench/ucx1/*.c)) $(BENCH_COMMON) $(LIBUCX1)
	$(link)

$(O)/obj/native/tools/bench/ucx/%.o: FLAGS = $(TOOL_FLAGS) -isystem $(UCX)/include
$(O)/obj/native/tools/bench/ucx/%.o: tools/bench/ucx/%.c | setup-ucx
	$(compile)

$(O)/bench/ucx: private LIBS = -L$(UCX)/lib -Wl,--enable-new-dtags,-rpath,$(UCX)/lib -lucp -luct -lucs
$(O)/bench/ucx: $(call objects,native,$(wildcard tools/bench/ucx/*.c)) $(BENCH_COMMON)
	$(link)
