# `make` builds liblanewright.so for the installed OpenSM, whose headers it needs (libopensm-dev).
# `make install` puts it where OpenSM finds it.

CARGO ?= cargo
PROFILE ?= release
CARGO_TARGET_DIR ?= ../target
OPENSM_INCLUDE ?= /usr/include/infiniband
CFLAGS ?= -O2 -Wall -Wextra -Wno-unused-parameter
LIBDIR ?= /usr/local/lib
PLUGIN ?= liblanewright.so

ARCHIVE = $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)/liblanewright_opensm.a

# nodelete: OpenSM unloads its plugins on exit, while the routing threads still sleep in this one.
$(PLUGIN): shim.c lanewright.h $(ARCHIVE) $(wildcard $(OPENSM_INCLUDE)/opensm/osm_version.h)
	$(CC) $(CPPFLAGS) $(CFLAGS) -isystem $(OPENSM_INCLUDE) -fPIC -shared $(LDFLAGS) \
		-Wl,--exclude-libs,ALL -Wl,--gc-sections -Wl,-z,nodelete -o $@ shim.c $(ARCHIVE) -lpthread -ldl -lm

# This takes a moment and names a missing header, while the archive takes minutes.
headers:
	@$(CC) $(CPPFLAGS) -isystem $(OPENSM_INCLUDE) -fsyntax-only shim.c || { \
		echo "The plugin needs OpenSM's headers in OPENSM_INCLUDE ($(OPENSM_INCLUDE)). Install libopensm-dev and" \
			"libibumad-dev (Debian), or opensm-devel and rdma-core-devel (RHEL)." >&2; exit 1; }

$(ARCHIVE): headers
	$(CARGO) build --locked --package lanewright-opensm --profile $(PROFILE) --target-dir $(CARGO_TARGET_DIR) $(CARGO_FLAGS)

# It does not build, so that root needs no Rust.
install:
	install -D -m 644 $(PLUGIN) $(DESTDIR)$(LIBDIR)/liblanewright.so
	$(if $(DESTDIR),,ldconfig)

clean:
	rm -f $(PLUGIN)

.PHONY: install clean headers
