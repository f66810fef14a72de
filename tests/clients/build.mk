# SPDX-License-Identifier: BSD-2-Clause
# Programs that know only UCP or MPI.  They are linked with Debian's libraries.

UCP_TESTS := $(call programs,tests/clients)
UCP_TEST_HELPERS := $(call objects,native,tests/clients/peers.c)
MPI_FLAGS = $(patsubst -I%,-isystem %,$(shell mpicc.openmpi --showme:compile))
CLIENTS := $(UCP_TESTS) $(O)/tests/clients/yield.so $(O)/tests/clients/windows

$(O)/obj/native/tests/clients/%.o: FLAGS = -fPIC $(HARNESS_FLAGS)
$(O)/obj/native/tests/clients/windows.o: FLAGS = $(MPI_FLAGS)

$(UCP_TESTS): private LIBS = -lucp -lucs -Wl,-rpath,'$$ORIGIN/../../lib/ucp'
$(UCP_TESTS): $(O)/%: $(O)/obj/native/%.o $(UCP_TEST_HELPERS)
	$(link)

$(O)/tests/clients/yield.so: private LIBS = -shared
$(O)/tests/clients/yield.so: $(O)/obj/native/tests/clients/yield.o
	$(link)

$(O)/tests/clients/windows: private LIBS = $(shell mpicc.openmpi --showme:link)
$(O)/tests/clients/windows: $(O)/obj/native/tests/clients/windows.o
	$(link)

$(O)/obj/native/tests/clients/unawaited.o: FLAGS = \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags mpich))
$(O)/tests/clients/unawaited: private LIBS = -lmpich
$(O)/tests/clients/unawaited: $(O)/obj/native/tests/clients/unawaited.o
	$(link)

.PHONY: check-clients
lab: $(CLIENTS) $(O)/tests/clients/unawaited
unit-tests: $(LIBUCP)
check: $(if $(filter client% cluster%,$(or $(TESTS),clients)),setup-clients)
check-all: setup-clients

check-clients: lab setup-clients
	$(Q)tests/run $(if $(ONLY),--only '$(ONLY)') clients cluster mpich
