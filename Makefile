.DEFAULT_GOAL := help
.PHONY: help demo demo-amqp dist test test-jaeger lint bench faults servers
# Targets share the tools folder and the machine's cores.
.NOTPARALLEL:

# Programs come from PATH first, then from this folder, which micromamba fills.
TOOLS := $(CURDIR)/.tools/env
export PATH := $(PATH):$(TOOLS)/bin

SERVERS := $(if $(MILLRACE_RABBITMQ_SERVER),,rabbitmq-server=4.2.5) mailpit=1.30.1 postgresql=18.6
JAEGER := github.com/jaegertracing/jaeger/cmd/jaeger
COMPOSE := docker-compose=5.5.1
LINTER := golangci-lint=2.12.2

MODULES := . $(patsubst %/go.mod,%,$(wildcard internal/bench/go.mod))
PKGS ?= ./...

# Tests often wait for a server or a timer, so more packages run at once than there are cores.
PACKAGES_AT_ONCE := $(shell echo $$(( $$(getconf _NPROCESSORS_ONLN) + 1 )))

# A package's time includes its wait for a core, which on a busy machine passes go test's 10 minutes.
TIMEOUT := 30m

# The race detector needs cgo, and so a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC | cut -d' ' -f1)" >/dev/null && echo -race)

# $(call missing,PACKAGES) is a command that prints those of the name=version
# PACKAGES whose program is not on PATH. PostgreSQL's is called postgres, and
# Debian keeps it off PATH.
missing = for package in $(1); do \
		case $$package in \
		postgresql=*) command -v postgres || ls /usr/lib/postgresql/*/bin/postgres;; \
		*) command -v "$${package%=*}";; \
		esac >/dev/null 2>&1 || printf ' %s' "$$package"; \
	done

# $(call install,PACKAGES) installs the missing ones, if micromamba is there.
install = wanted=$$($(call missing,$(1))); \
	if [ -n "$$wanted" ] && command -v micromamba >/dev/null; then \
		echo "Installing$$wanted from conda-forge into .tools/env"; \
		if [ -d "$(TOOLS)/conda-meta" ]; then verb=install; else verb=create; fi; \
		micromamba $$verb --yes --quiet --prefix "$(TOOLS)" --override-channels --channel conda-forge $$wanted; \
	fi

# $(call report,PACKAGES,CONSEQUENCE) fails, saying why, if any is missing.
report = wanted=$$($(call missing,$(1))); \
	[ -z "$$wanted" ] || { \
		echo "Not installed:$$wanted. $(2)"; \
		echo "Put each on PATH, or install micromamba, and make takes them from conda-forge."; \
		false; \
	} >&2

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

demo: ## Run the example shop and its dashboard until Ctrl-C; needs only Go
	go run ./examples/shop demo $(ARGS)

demo-amqp: servers ## Run the shop as a process for each module, on RabbitMQ, PostgreSQL and Mailpit
	go run ./examples/shop/cmd/demo-amqp $(ARGS)

# The command finds the source beside itself, so the unpacked folder can be anywhere.
dist: NAME = millrace-$(shell go env GOOS)-$(shell go env GOARCH)
dist: ## Pack the millrace command, with the source that its apps need, into dist/
	rm -rf dist/$(NAME) && mkdir -p dist/$(NAME)/source
	CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o dist/$(NAME)/ ./framework/cmd/millrace
	tar -cf dist/$(NAME).tar --exclude='*_test.go' --exclude=testdata --exclude=internal/bench go.mod go.sum framework internal plugins tracing
	tar -xf dist/$(NAME).tar -C dist/$(NAME)/source
	cp -R README.md docs dist/$(NAME)
	tar -czf dist/$(NAME).tar.gz -C dist $(NAME)
	rm -rf dist/$(NAME) dist/$(NAME).tar

test: servers ## Run all tests; PKGS picks packages, ARGS adds go test flags
	@$(call install,$(COMPOSE)) || true
	@$(if $(RACE),:,echo "Running without the race detector, which needs cgo and a C compiler.")
	@status=0; \
	printf '%s\n' $(if $(filter ./...,$(PKGS)),$(MODULES),.) | \
		xargs -P 2 -I MODULE go -C MODULE test -p $(PACKAGES_AT_ONCE) -timeout $(TIMEOUT) $(RACE) $(ARGS) $(PKGS) || status=1; \
	$(call report,$(SERVERS) $(COMPOSE),The tests that need them were SKIPPED.); \
	for program in chromium prometheus npm javac; do \
		command -v $$program >/dev/null || echo "Not installed: $$program. Its test was SKIPPED; install the system's package." >&2; \
	done; \
	[ -e /usr/share/java/amqp-client.jar ] || echo "Not installed: librabbitmq-client-java. Its test was SKIPPED." >&2; \
	exit $$status

test-jaeger: servers $(CURDIR)/.tools/bin/jaeger ## Follow an order through a real Jaeger, which takes minutes to build once
	PATH="$(CURDIR)/.tools/bin:$$PATH" go test -tags jaeger -count=1 -run Jaeger ./examples/shop

# It is built in a module of its own, so that its dependencies stay out of go.mod.
$(CURDIR)/.tools/bin/jaeger:
	rm -rf .tools/jaeger && mkdir -p .tools/jaeger
	cd .tools/jaeger && go mod init scratch && go get -tool $(JAEGER)@v1.75.0 && go build -o "$@" $(JAEGER)

lint: ## Run go vet and golangci-lint, on tests too
	@$(call install,$(LINTER))
	@for module in $(MODULES); do go -C $$module vet ./... || exit; done
	@$(call report,$(LINTER),Only go vet ran.)
	@for module in $(MODULES); do (cd $$module && golangci-lint run ./...) || exit; done

bench: servers ## Measure Millrace beside stock Watermill; ARGS adds flags
	cd internal/bench && go run . $(ARGS)

faults: servers ## Run the fault suite on real processes; ARGS adds flags
	go run ./internal/faults/cmd/faults $(ARGS)

# Outside CI a failed install is no error: whatever needs no server still runs.
servers:
	@$(call install,$(SERVERS)) || true
ifeq ($(CI),true)
	@$(call report,$(SERVERS),CI skips no test.)
endif
