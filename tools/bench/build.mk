# SPDX-License-Identifier: BSD-2-Clause

UCX := $(CACHE)/ucx-release
BENCH_COMMON := $(call objects,native,$(wildcard tools/bench/*.c)) $(LAB_HANDLE)

.PHONY: bench
bench: lab-base ucp $(O)/bench/ucx1 $(O)/bench/ucx
	$(Q)tools/bench/run

$(O)/bench/ucx1: private LIBS = $(call use-libucx1,..)
$(O)/bench/ucx1: $(call objects,native,$(wildcard tools/bench/ucx1/*.c)) $(BENCH_COMMON) $(LIBUCX1)
	$(link)

$(O)/obj/native/tools/bench/ucx/%.o: FLAGS = $(TOOL_FLAGS) -isystem $(UCX)/include
$(O)/obj/native/tools/bench/ucx/%.o: tools/bench/ucx/%.c | setup-ucx
	$(compile)

$(O)/bench/ucx: private LIBS = -L$(UCX)/lib -Wl,--enable-new-dtags,-rpath,$(UCX)/lib -lucp -luct -lucs
$(O)/bench/ucx: $(call objects,native,$(wildcard tools/bench/ucx/*.c)) $(BENCH_COMMON)
	$(link)
