# SPDX-License-Identifier: BSD-2-Clause
# Programs that know only UCP or MPI.  They are linked with Debian's libraries.

UCP_TESTS := $(call programs,tests/clients)
UCP_TEST_HELPERS := $(call objects,native,tests/clients/peers.c)
MPI_FLAGS = $(patsubst -I%,-isystem %,$(shell mpicc.openmpi --showme:compile))
MPICH_PROGRAMS := $(O)/tests/clients/everyone $(O)/tests/clients/unawaited
CLIENT_SHIMS := $(O)/tests/clients/nap.so $(O)/tests/clients/yield.so
CLIENTS := $(UCP_TESTS) $(MPICH_PROGRAMS) $(CLIENT_SHIMS) $(O)/tests/clients/windows

$(O)/obj/native/tests/clients/%.o: FLAGS = -fPIC $(HARNESS_FLAGS)
$(O)/obj/native/tests/clients/windows.o: FLAGS = $(MPI_FLAGS)

$(UCP_TESTS): private LIBS = -lucp -lucs -Wl,-rpath,'$$ORIGIN/../../lib/ucp'
$(UCP_TESTS): $(O)/%: $(O)/obj/native/%.o $(UCP_TEST_HELPERS)
	$(link)

$(CLIENT_SHIMS): private LIBS = -shared
$(CLIENT_SHIMS): $(O)/%.so: $(O)/obj/native/%.o
	$(link)

$(O)/tests/clients/windows: private LIBS = $(shell mpicc.openmpi --showme:link)
$(O)/tests/clients/windows: $(O)/obj/native/tests/clients/windows.o
	$(link)

$(MPICH_PROGRAMS:$(O)/%=$(O)/obj/native/%.o): FLAGS = \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags mpich))
$(MPICH_PROGRAMS): private LIBS = -lmpich
$(MPICH_PROGRAMS): $(O)/%: $(O)/obj/native/%.o
	$(link)

.PHONY: check-clients
lab: $(CLIENTS)
unit-tests: $(LIBUCP)
check: $(if $(filter client% cluster%,$(or $(TESTS),clients)),setup-clients)
check: $(if $(filter native_c%,$(TESTS)),$(CLIENTS) $(LIBUCP) tools)
check-all: setup-clients

check-clients: lab setup-clients
	$(Q)tests/run $(if $(ONLY),--only '$(ONLY)') clients cluster mpich
