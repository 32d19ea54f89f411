TESTFLAGS ?=
SEEDS     ?= 200
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null)

.PHONY: test property lint bench dist

test:
	go test $(TESTFLAGS) ./...

property:
	go test ./internal/proof -run TestProperty -count=1 -timeout=0 -parallel=24 -seeds=$(SEEDS)

lint:
	golangci-lint run

bench:
	go run ./bench

dist:
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; echo "dist/voting-api-$$os-$$arch"; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags='-s -w -X main.release=$(VERSION)' -o dist/voting-api-$$os-$$arch ./cmd/voting-api; \
	done
