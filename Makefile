PREFIX ?= /usr/local
CARGO ?= cargo
PCI_IDS ?= /usr/share/misc/pci.ids
ARCH := $(shell uname -m)
BINARY := target/gpuwho
DIST ?= dist
SOURCES := Cargo.toml Cargo.lock $(shell find src -type f)
SHARE = $(DESTDIR)$(PREFIX)/share

.PHONY: build demo test bless bench install dist gpu-ids unicode-tables clean

build:
	@CARGO="$(CARGO)" src/build-static $(ARCH) $(BINARY)

demo: build
	@rm -rf target/demo && fixtures/unpack target/demo < fixtures/desktop.tree
	@$(BINARY) --root target/demo

test:
	$(CARGO) test --locked

# Rewrites tests/golden from the current output; read the diff.
bless:
	BLESS=1 $(CARGO) test --locked --test cli

bench: build
	@[ -d tests/browser/node_modules ] || (cd tests/browser && npm ci --silent)
	@CARGO_TARGET_DIR=target/unpaced src/build-static $(ARCH) target/unpaced/gpuwho --features unpaced
	unshare $$([ $$(id -u) = 0 ] || echo -Ur) -mnpf --kill-child --mount-proc \
		python3 -B tests/bench/main.py $(BINARY) target/unpaced/gpuwho $(PARTS)

# Under sudo there may be no Rust, so a binary that is up to date is taken as it is.
$(BINARY): $(SOURCES)
	@$(MAKE) --no-print-directory build

install: $(BINARY)
	install -Dm755 $(BINARY) "$(DESTDIR)$(PREFIX)/bin/gpuwho"
	install -Dm755 src/packaging/slurm-check "$(SHARE)/gpuwho/slurm-check"
	$(BINARY) generate man | install -Dm644 /dev/stdin "$(SHARE)/man/man1/gpuwho.1"
	$(BINARY) generate bash | install -Dm644 /dev/stdin "$(SHARE)/bash-completion/completions/gpuwho"
	$(BINARY) generate zsh | install -Dm644 /dev/stdin "$(SHARE)/zsh/site-functions/_gpuwho"
	$(BINARY) generate fish | install -Dm644 /dev/stdin "$(SHARE)/fish/vendor_completions.d/gpuwho.fish"

dist: $(BINARY) $(DIST)/gpuwho-x86_64 $(DIST)/gpuwho-aarch64
	for arch in x86_64 aarch64; do src/packaging/package $$arch $(DIST)/gpuwho-$$arch || exit; done
	cd $(DIST) && sha256sum gpuwho* > SHA256SUMS

$(DIST)/gpuwho-%: $(SOURCES)
	src/build-static $* $@

gpu-ids:
	python3 tests/tools/gpu_ids.py $(PCI_IDS) > src/kernel/gpu.ids.new
	mv src/kernel/gpu.ids.new src/kernel/gpu.ids

unicode-tables:
	python3 tests/tools/unicode_tables.py > src/text/tables.rs

clean:
	rm -rf target dist
