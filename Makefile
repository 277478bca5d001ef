# `make help` lists the targets. RUN=pattern narrows a suite.

LEGATE_TOOLS ?= $(CURDIR)/.tools
FUZZTIME ?= 20s

export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath
override LEGATE_TOOLS := $(abspath $(LEGATE_TOOLS))
export LEGATE_TOOLS
export LEGATE_BIN := $(CURDIR)/bin
export PATH := $(LEGATE_TOOLS)/bin:$(LEGATE_TOOLS)/conda/bin:$(PATH)

servers := etcd kube-apiserver consul
tags := e2e,faults,release
run = $(if $(RUN),-run '$(RUN)')

.PHONY: build demo test e2e faults fuzz bench bench-e2e images test-release lint verify clean help e2e-tools

build: ## write legate, legate-webhook, client-acl-init and server-acl-init to bin/
	go build -ldflags='-s -w' -o bin/ ./cmd/...

demo: build ## do the whole job once, on loopback
	@hack/tools.sh $(servers)
	@go build -o bin/demo ./test/demo
	@bin/demo

# Go's test cache cannot see that the binaries or the servers changed. The
# integration tests mostly wait, so more of them than cores can run at once.
test: build ## unit, chart and integration tests
	@hack/tools.sh $(servers) helm
	go test -count=1 -parallel 4 -timeout 20m $(run) ./...

e2e: e2e-tools ## two clusters with kubelets; needs Docker and kind, or root on Linux
	go test -tags e2e -count=1 -timeout 40m -v $(run) ./test/e2e

e2e-tools:
	@hack/tools.sh helm kubectl
	@[ "$$(uname -s) $$(id -u)" != "Linux 0" ] || hack/tools.sh $(servers) kubeadm kubelet coredns

faults: build ## break Consul and the API server under a rollout; needs Linux and nftables
	@hack/tools.sh $(servers) toxiproxy
	go test -tags faults -count=1 -timeout 20m -v $(run) ./test/faults

fuzz: ## run each fuzz target for FUZZTIME
	hack/fuzz.sh $(FUZZTIME)

bench: build ## the admission table; RUN=. for every benchmark on loopback
	@$(if $(RUN),hack/tools.sh $(servers))
	go test -timeout 40m -run '^$$' -bench '$(or $(RUN),Admission)' -benchtime 1x ./test/bench

bench-e2e: e2e-tools ## how much later an injected pod is Ready
	go test -tags e2e -count=1 -timeout 40m -run '^$$' -bench . -benchtime 20x ./test/e2e

images: ## write archives to dist/, or push with REGISTRY=host/path; also TAG and ARCH
	go run ./hack/images $(if $(REGISTRY),-registry '$(REGISTRY)' -push) $(if $(TAG),-tag '$(TAG)') $(if $(ARCH),-arch '$(ARCH)')

test-release: ## build a release for this platform, and use it outside the checkout
	@hack/tools.sh helm kubectl
	go test -tags release -count=1 -timeout 20m ./test/release

# macOS's make finds a bare command on the PATH that it started with; env uses ours.
lint: ## go vet and golangci-lint
	@hack/tools.sh golangci-lint
	go vet -tags $(tags) ./...
	env golangci-lint run

verify: ## fail if go.mod is untidy, a generated file is stale or a workflow is invalid
	@hack/tools.sh actionlint
	go mod tidy -diff
	hack/generate.sh --check
	env actionlint

clean: ## remove what was built; fetched programs stay
	rm -rf bin dist

help:
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
