PREFIX ?= /usr/local
CARGO ?= cargo
PCI_IDS ?= /usr/share/misc/pci.ids
ARCH := $(shell uname -m)
BINARY := target/gpuwho

.PHONY: build demo test bless gpu-ids unicode-tables clean

build:
	@CARGO="$(CARGO)" tests/tools/build-static $(ARCH) $(BINARY)

demo: build
	@rm -rf target/demo && fixtures/unpack target/demo < fixtures/desktop.tree
	@$(BINARY) --root target/demo

test:
	$(CARGO) test --locked

# Rewrites tests/golden from the current output; read the diff.
bless:
	BLESS=1 $(CARGO) test --locked --test cli

gpu-ids:
	python3 tests/tools/gpu_ids.py $(PCI_IDS) > src/kernel/gpu.ids.new
	mv src/kernel/gpu.ids.new src/kernel/gpu.ids

unicode-tables:
	python3 tests/tools/unicode_tables.py > src/text/tables.rs

clean:
	rm -rf target dist
