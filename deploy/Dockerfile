# Build from the repository's root:
#   docker build -f deploy/Dockerfile --build-arg VERSION=v0.1.0 -t voting-api .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags="-s -w -X main.release=$VERSION" -o /voting-api ./cmd/voting-api

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /voting-api /voting-api
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/voting-api"]
