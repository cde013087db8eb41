VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --abbrev=12 --always --dirty 2>/dev/null || echo devel)
PREFIX  ?= /usr/local
IMAGE   ?= muster:dev
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || echo 0)
# Most of the agent's memory is its binary, which is a seventh smaller with no inlining, no padding
# between functions, only client-go's HTTP/2, and the maps of Kubernetes' API docs left for the linker to drop.
GOBUILD := CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags nethttpomithttp2 -gcflags=all=-l -gcflags='k8s.io/...=-l -d=wrapglobalmapctl=2' \
	-ldflags '-s -w -funcalign=4 -X main.version=$(VERSION)'
DIST    := bin/dist -version '$(VERSION)' -time $(SOURCE_DATE_EPOCH)
# Tests that need more than Go, or many minutes, each have a build tag.
TAGS    := chart,compat,monitoring,packages,kubelet,systemd,vm,bench,scale,chaos
tagged   = go test -count=1 -v -timeout 90m -tags $(1) ./test/$(1)

.PHONY: help build test demo lint generate controlplane e2e e2e-kubelet e2e-systemd e2e-vm e2e-monitoring e2e-packages e2e-chart e2e-rollout compat bench scale chaos install uninstall image dist push bin/dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-16s%s\n", $$1, $$2 }' Makefile

build: ## Build bin/muster
	$(GOBUILD) -o bin/muster ./cmd/agent

# Go's test cache does not see the agent's sources, which the end-to-end tests build themselves.
test: controlplane ## Run the unit tests, and the end-to-end tests on a real control plane
	go test -count=1 -timeout 30m ./...

demo: build ## Register this machine with a throwaway control plane; KEEP=1 leaves it up
	@go build -o bin/demo ./test/demo
	@KEEP=$(KEEP) exec bin/demo

# The linter's shared cache answers with another checkout's paths, which no exclusion matches.
lint: ## Run go vet and golangci-lint
	go vet -tags $(TAGS) ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" golangci-lint run ./...
	cd hack/dist && GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" golangci-lint run ./...

generate: ## Rewrite the references, the config schema, the golden files and the chart's copies
	go test ./internal/cli ./internal/agent ./internal/parse/configfile ./internal/model/facts ./internal/host/hardware ./test/chart -update

controlplane: ## Fetch or build the control plane; MUSTER_KUBE=1.30.3 or =source chooses which
	@go run ./test/provision

e2e: controlplane ## Run only the end-to-end tests
	go test -count=1 -timeout 30m ./test/e2e

e2e-kubelet e2e-systemd: PLATFORMS = linux/$(shell go env GOARCH)

# A sandbox has room for one kubelet, so each test gets its own. They mostly wait, so all run at once.
KUBELET_TESTS = $(filter-out TestMain,$(shell grep -hoP '^func \KTest\w+' test/kubelet/*_test.go))
e2e-kubelet: controlplane dist ## Test the DaemonSet, the chart and kubeadm on a real kubelet (needs root, and what .ci/run installs)
	printf '^%s$$\n' $(KUBELET_TESTS) | xargs -n1 -P0 $(call tagged,kubelet) -exec $(CURDIR)/test/sandbox.sh -run

e2e-systemd: controlplane dist ## Test the .deb, the .rpm and the unit under a real systemd (needs root, dpkg, rpm and systemd-nspawn)
	$(call tagged,systemd) -exec $(CURDIR)/test/sandbox.sh

e2e-vm: controlplane ## Test real kernel faults and a reboot in a virtual machine (needs amd64, apt, QEMU, busybox-static and e2fsprogs)
	$(call tagged,vm)

e2e-monitoring: controlplane ## Test the alerts and the dashboard (needs prometheus and promtool)
	$(call tagged,monitoring)

e2e-packages: controlplane ## Test the release and make install (needs dpkg, rpm, systemd-analyze, Helm and docker-registry)
	go test -C hack/dist ./...
	$(call tagged,packages)

e2e-chart: controlplane ## Test the chart against the manifests and on a real control plane (needs Helm)
	$(call tagged,chart)

compat: controlplane ## Test against the last release, which it builds from git history
	$(call tagged,compat)

bench: controlplane ## Measure the binary against its targets
	go test -run '^$$' -bench . -benchmem ./pkg/plan
	$(call tagged,bench) -run '^$$' -bench . -benchtime 1x
	$(call tagged,scale) -run '^$$' -bench . -benchtime 1x

e2e-rollout: controlplane ## Push two mistakes to 200 agents
	$(call tagged,scale) -run Mistakes

scale: controlplane ## Run AGENTS agents, 5,000 by default, against one control plane
	$(call tagged,scale) -run WholeFleet -agents $(or $(AGENTS),5000)

chaos: controlplane ## Inject faults and check the promises; FAULTS=1000 and SEED=1 by default, and DEFAULTS=1 sets no limits
	$(call tagged,chaos) -faults $(or $(FAULTS),1000) -seed $(or $(SEED),1) $(if $(DEFAULTS),-defaults -run Promises)

install: build ## Install the binary and the systemd unit under PREFIX
	hack/install.sh bin/muster "$(DESTDIR)" "$(PREFIX)" "$$(go env GOOS)"

uninstall: ## Remove what install put there, except the config
	rm -rf $(addprefix "$(DESTDIR)$(PREFIX)"/,bin/muster lib/systemd/system/muster.service lib/sysusers.d/muster.conf share/muster)

image: ## Build IMAGE with Docker instead, for this architecture
	$(or $(ENGINE),docker) build --build-arg VERSION=$(VERSION) --build-arg BASE=$(or $(BASE),scratch) -t $(IMAGE) .

dist: bin/dist ## Write archives, packages, the image, the chart and checksums to dist/, for PLATFORMS
	rm -rf dist
	for platform in $(PLATFORMS); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		$(GOBUILD) -o bin/$$platform/muster ./cmd/agent || exit; \
		[ $$GOOS != linux ] || $(GOBUILD) -o bin/$$platform/muster-hostfiles ./cmd/hostfiles || exit; \
	done
	$(DIST) pack $(PLATFORMS)

push: bin/dist ## Push the image in dist/ to IMAGE; BASE=busybox adds a shell for exec checks
	@$(DIST) -base '$(BASE)' push '$(IMAGE)'

bin/dist:
	@go build -C hack/dist -buildvcs=false -o ../../$@ .

clean: ## Remove what was built
	rm -rf bin dist
