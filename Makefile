VERSION := $(shell sed -n '1s/.*(\(.*\)).*/\1/p' debian/changelog)

PREFIX     ?= /usr/local
SYSCONFDIR ?= /etc
BINDIR     ?= $(PREFIX)/bin
DOCDIR     ?= $(PREFIX)/share/doc/weir
MANDIR     ?= $(PREFIX)/share/man
UNITDIR    ?= $(PREFIX)/lib/systemd/system
BASHDIR    ?= $(PREFIX)/share/bash-completion/completions
ZSHDIR     ?= $(PREFIX)/share/zsh/site-functions
HOOKDIR    ?= $(PREFIX)/libexec/weir
ACTIONDIR  ?= $(SYSCONFDIR)/fail2ban/action.d
BUILD      ?= build

CLANG      ?= clang
BPFTOOL    ?= $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool || echo bpftool)
PKG_CONFIG ?= pkg-config
CFLAGS     ?= -O2 -g

# A newer compiler's new warning should not stop a user's build; scripts/lint sets WERROR.
WARNINGS  := -Wall -Wextra -Wconversion -Wshadow $(WERROR)
LIBRARIES := libbpf yaml-0.1 jansson libevent_core libevent_extra libevent_openssl openssl hiredis libpcap libmnl
LIBRARIES += libsystemd ncursesw

# Where the C compiler looks, which for a cross build is among the target's headers.
SYSTEM_HEADERS := $(shell $(CC) -xc -E -v /dev/null 2>&1 | sed -n 's|^ \(/[^ ]*\)$$|\1|p')

USER_FLAGS = -std=gnu11 -D_GNU_SOURCE -DWEIR_VERSION='"$(VERSION)"' -Iinclude -Iuser -Ibpf \
	-DDEFAULT_POLICY='"$(SYSCONFDIR)/weir/weir.yaml"' \
	-isystem $(BUILD)/generated $(shell $(PKG_CONFIG) --cflags $(LIBRARIES))
USER_LIBS  = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lm -pthread
BPF_FLAGS  = -std=gnu11 -target bpf -mcpu=v3 -O2 -fno-unroll-loops -g -Iinclude -Ibpf -ffile-prefix-map=$(CURDIR)=. \
	$(addprefix -idirafter ,$(SYSTEM_HEADERS)) \
	-DHOST_$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

objects_of = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
objects_in = $(call objects_of,$(addsuffix /*.c,$(1)) $(addsuffix /*/*.c,$(1)))

LIBRARY   := $(BUILD)/libweir.a
COMMANDS  := $(call objects_in,user/cli)
OBJECTS   := $(filter-out $(COMMANDS),$(call objects_in,user/*))
C_TESTS   := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c tests/bpf/test_*.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(filter-out %.bpf.c,$(wildcard tests/tools/*.c)))
FUZZERS   := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
PACKET_BENCH := $(BUILD)/tests/bench/packets/packets
RIVALS    := $(BUILD)/tests/bench/packets/rivals.bpf.o

.PHONY: all install uninstall test test-programs fuzz fuzzers sanitize bench soak pictures picture-of-top clean help print-%
.PHONY: man-tables bench-programs bench-chart FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/weir ## build build/weir, with the BPF object inside

$(BUILD)/weir: $(COMMANDS) $(LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)

$(LIBRARY): $(OBJECTS)
	$(RM) $@ && $(AR) rcs $@ $^

$(BUILD)/user/%.o: user/%.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/user/datapath/programs/programs.o: $(BUILD)/generated/weir.skel.h \
	$(BUILD)/generated/common.skel.h
$(BUILD)/user/datapath/maps/sockets.o: $(BUILD)/generated/udp_sockets.skel.h
$(BUILD)/user/datapath/programs/roots.o: $(BUILD)/generated/root.skel.h

# So that `make install` with another SYSCONFDIR than the build's installs a program that knows it.
$(COMMANDS): $(BUILD)/sysconfdir
$(COMMANDS) $(call objects_in,user/daemon): debian/changelog
$(BUILD)/sysconfdir: FORCE
	@mkdir -p $(@D)
	@echo '$(SYSCONFDIR)' | cmp -s - $@ || echo '$(SYSCONFDIR)' > $@

$(BUILD)/user/policy/builtin.o: packaging/builtin.yaml

# user/fleet/lua/embed.h embeds these.
$(call objects_in,user/fleet): $(wildcard user/fleet/lua/*.lua)

$(call objects_of,bpf/*.bpf.c tests/*/*.bpf.c tests/*/*/*.bpf.c): $(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) $(WARNINGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.full $<
	$(BPFTOOL) gen object $@ $@.full

$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

$(BUILD)/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) -Itests -Wall $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(filter $(BUILD)/tests/unit/%,$(C_TESTS)): %: %.o $(call objects_of,tests/unit/support/*.c) \
		$(LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS) -lcmocka

$(BUILD)/tests/bpf/test_%: $(BUILD)/tests/bpf/test_%.o \
		$(call objects_of,tests/bpf/support/*.c) $(LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS) -lcmocka

$(BUILD)/tests/tools/%: $(BUILD)/tests/tools/%.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -pthread

$(BUILD)/tests/fuzz/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(call objects_of,tests/fuzz/support/*.c) \
		$(LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(USER_LIBS)

fuzzers: $(FUZZERS)

$(PACKET_BENCH): $(filter-out %.bpf.o,$(call objects_of,tests/bench/packets/*.c)) $(LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)

test-programs: all $(C_TESTS) $(TEST_TOOLS) $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/tools/*.bpf.c))

test: ## run every test (needs root)
	scripts/test

sanitize: ## run every test under ASan and UBSan (needs root)
	scripts/sanitize

fuzz: ## fuzz every parser for 10 minutes (needs root)
	scripts/fuzz 600

bench-programs: all $(TEST_TOOLS) $(PACKET_BENCH) $(RIVALS)

bench: ## measure (needs root); ONLY=text picks rows
	WEIR_BUILD=$(BUILD) scripts/bench '$(ONLY)'

bench-chart: ## redraw docs/performance.svg from the last make bench
	scripts/draw_performance.py $(BUILD)/bench.tsv docs/performance.svg

soak: all $(TEST_TOOLS) ## flood, change and kill at once (needs root); MINUTES=20 SEED=1
	/usr/bin/python3 -B tests/soak/soak.py $(BUILD) '$(or $(MINUTES),20)' '$(or $(SEED),1)'

pictures: all ## redraw docs/algorithms.svg from weir replay (needs root)
	scripts/draw_algorithms.py $(BUILD)/weir docs/algorithms.svg

picture-of-top: all $(BUILD)/tests/tools/flood ## redraw docs/top.svg from a real run (needs root)
	scripts/draw_top.py $(BUILD) docs/top.svg

POLICY = $(DESTDIR)$(SYSCONFDIR)/weir/weir.yaml
DROP_INS = $(DESTDIR)$(SYSCONFDIR)/weir/conf.d

TABLES := commands options policy-keys rule-keys redis-keys

# They are kept in the tree, since a cross build cannot run the program that prints them.
man-tables: all ## rewrite packaging/man-tables from the program's own tables
	for table in $(TABLES); do \
		echo "@$$table@" | $(BUILD)/weir _manual > packaging/man-tables/$$table.roff; done

# Installs packaging/$(2).in as $(1), with paths, tables and the sed commands $(3) filled in.
define install_filled
	install -D -m 644 /dev/null $(DESTDIR)$(1)
	sed $(foreach name,VERSION BINDIR SYSCONFDIR DOCDIR,-e 's|@$(name)@|$($(name))|g') $(3) \
		$(foreach name,$(TABLES),-e '/^@$(name)@$$/{r packaging/man-tables/$(name).roff' -e 'd}') \
		packaging/$(2).in > $(DESTDIR)$(1)
endef

AS_DEFAULT  := -e 's/@OF_INSTANCE@//; s/@INSTANCE@//; s/@POLICY@/weir/'
AS_INSTANCE := -e 's/@OF_INSTANCE@/ %i/; s/@INSTANCE@/ --instance %i/; s/@POLICY@/%i/'

install: all ## install under DESTDIR and PREFIX (default /usr/local)
	install -D -m 755 $(BUILD)/weir $(DESTDIR)$(BINDIR)/weir
	install -D -m 644 -t $(DESTDIR)$(DOCDIR) README.md CHANGELOG.md CONTRIBUTING.md LICENSE
	install -D -m 644 -t $(DESTDIR)$(DOCDIR)/docs docs/*
	find examples monitoring -type f -exec install -D -m 644 {} $(DESTDIR)$(DOCDIR)/{} ';'
	$(call install_filled,$(MANDIR)/man8/weir.8,weir.8)
	$(call install_filled,$(MANDIR)/man5/weir.yaml.5,weir.yaml.5)
	$(call install_filled,$(UNITDIR)/weir.service,weir.service,$(AS_DEFAULT))
	$(call install_filled,$(UNITDIR)/weir@.service,weir.service,$(AS_INSTANCE))
	install -D -m 644 packaging/weir.bash $(DESTDIR)$(BASHDIR)/weir
	install -D -m 644 packaging/weir.zsh $(DESTDIR)$(ZSHDIR)/_weir
	$(call install_filled,$(ACTIONDIR)/weir.conf,fail2ban.conf)
	install -D -m 755 -t $(DESTDIR)$(HOOKDIR) packaging/crowdsec-hook
	test -d $(DROP_INS) || install -d -m 755 $(DROP_INS)
	test -e $(POLICY) || test -L $(POLICY) || install -D -m 644 packaging/weir.yaml $(POLICY)

uninstall: ## remove what install put there, but for a policy that was edited
	$(RM) $(addprefix $(DESTDIR),$(MANDIR)/man8/weir.8 $(MANDIR)/man5/weir.yaml.5 \
		$(UNITDIR)/weir.service $(UNITDIR)/weir@.service $(BASHDIR)/weir $(ZSHDIR)/_weir \
		$(ACTIONDIR)/weir.conf $(HOOKDIR)/crowdsec-hook)
	for folder in $(addprefix $(DESTDIR),$(HOOKDIR) $(ACTIONDIR) $(dir $(ACTIONDIR))); do \
		test ! -d $$folder || rmdir --ignore-fail-on-non-empty $$folder; done
	if cmp -s packaging/weir.yaml $(POLICY); then \
		test ! -d $(DROP_INS) || rmdir --ignore-fail-on-non-empty $(DROP_INS); \
		$(RM) $(POLICY) && rmdir --ignore-fail-on-non-empty $(dir $(POLICY)); fi
	$(RM) -r $(DESTDIR)$(BINDIR)/weir $(DESTDIR)$(DOCDIR)

clean: ## remove build/
	$(RM) -r $(BUILD)

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(firstword $(MAKEFILE_LIST))

print-%:
	@: $(info $($*))

-include $(shell find $(addprefix $(BUILD)/,bpf user tests) -name '*.d' 2>/dev/null)
