# SPDX-License-Identifier: BSD-2-Clause
# The drop-in has its own copy of libucx1, so that link-time optimization can join the two.

LIBUCP := $(O)/lib/ucp/libucp.so.0
UCP_SOURCES := $(wildcard lib/ucp/*.c) $(LIB_SOURCES)
UCP_HEADER_FOUND = $(shell $(CC) $(CPPFLAGS) -E -include ucp/api/ucp.h - </dev/null >/dev/null 2>&1 \
	&& echo yes)

.PHONY: ucp ucp-if-possible
ucp: $(LIBUCP)
lab: $(LIBUCP)
all: ucp-if-possible

ucp-if-possible:
	$(Q)$(if $(UCP_HEADER_FOUND),$(MAKE) O=$(O) ucp,\
		echo "libucp.so.0 is not built: it needs UCX's headers (libucx-dev)")

$(LIBUCP): private LIBS = $(LTO_LINK) -shared \
	-Wl,-soname,libucp.so.0,--version-script=lib/ucp/libucp.map,-z,defs,-Bsymbolic-functions
$(LIBUCP): $(call objects,lto,$(UCP_SOURCES)) $(O)/obj/UCP_SOURCES.list lib/ucp/libucp.map
	$(link)
