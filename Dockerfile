# make dist builds the same image with no container engine, in hack/dist/image.go.
ARG BUILDER=golang:1.26
# exec checks need a shell and tools: build with, say, --build-arg BASE=busybox.
ARG BASE=scratch

FROM --platform=$BUILDPLATFORM $BUILDER AS build
WORKDIR /src
COPY go.mod go.sum checks.go ./
COPY checks checks
COPY cmd cmd
COPY internal internal
COPY pkg pkg
ARG TARGETARCH VERSION
ENV CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH
RUN go build -trimpath -tags nethttpomithttp2 -gcflags=all=-l -gcflags="k8s.io/...=-l -d=wrapglobalmapctl=2" \
    -ldflags "-s -w -funcalign=4 -X main.version=$VERSION" -o /out/usr/local/bin/muster ./cmd/agent && \
    go build -trimpath -gcflags=all=-l -ldflags "-s -w" -o /out/usr/local/bin/muster-hostfiles ./cmd/hostfiles
COPY checks /out/usr/share/muster/checks
COPY manifests/systemd/host-access.conf /out/usr/share/muster/
# What facts need from /proc reads the same in a container, so the host's is not mounted.
RUN mkdir -p /out/host /out/usr/share/muster/certs && ln -s /proc /out/host/proc && \
    cp /etc/ssl/certs/ca-certificates.crt /out/usr/share/muster/certs/

FROM $BASE
COPY --from=build /out/ /
ENV PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
# A base keeps its own certificates, which may be behind a link.
ENV SSL_CERT_DIR=/etc/ssl/certs:/etc/pki/tls/certs:/usr/share/muster/certs
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/muster"]
