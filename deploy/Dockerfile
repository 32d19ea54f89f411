# Build from the repository's root:
#   docker build -f deploy/Dockerfile --build-arg VERSION=v0.1.0 -t voting-api .
ARG GO_IMAGE=golang:1.26
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags="-s -w -X main.release=$VERSION" -o /voting-api ./cmd/voting-api
RUN mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /voting-api /voting-api
# dev keeps its NATS server's files here.
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/voting-api"]
