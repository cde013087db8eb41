ARG BUILDER=golang:1.26
# exec checks need a shell and tools: build with, say, --build-arg BASE=busybox.
ARG BASE=scratch

FROM --platform=$BUILDPLATFORM $BUILDER AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY cmd cmd
COPY internal internal
COPY pkg pkg
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -gcflags=all=-l -ldflags "-s -w -X main.version=$VERSION" -o /out/usr/local/bin/muster ./cmd/agent
# What facts need from /proc reads the same in a container, so the host's is not mounted.
RUN mkdir -p /out/host /out/etc/ssl/certs && ln -s /proc /out/host/proc && \
    cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/

FROM $BASE
COPY --from=build /out/ /
ENV PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/muster"]
