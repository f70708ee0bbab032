# Builds natively on amd64 and arm64. Both images must be of one Debian release,
# because the binary is linked against the first one's C library and runs on the second's.
ARG RUST_IMAGE=docker.io/library/rust:1.95-slim-trixie
ARG DEBIAN_IMAGE=docker.io/library/debian:trixie-slim

# The whole runtime system: the C library, CA certificates, and BusyBox for the sh, sleep
# and mv that Airbyte's launcher calls. The package records are there for image scanners.
FROM ${DEBIAN_IMAGE} AS system
RUN set -eu; \
    apt-get update; \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        busybox ca-certificates libc6 libgcc-s1; \
    mkdir /system; \
    cd /system; \
    mkdir -p etc home/airbyte tmp usr/bin usr/lib usr/lib64 var/lib/dpkg/status.d; \
    ln -s usr/bin usr/lib usr/lib64 .; \
    libraries="/usr/lib/$(uname -m)-linux-gnu"; \
    cp --parents --dereference \
        /usr/bin/busybox /etc/os-release /etc/ssl/certs/ca-certificates.crt \
        "$libraries/libm.so.6" "$libraries/libgcc_s.so.1" \
        $(ldd /usr/bin/busybox | grep -o '/[^ ]*') .; \
    for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "usr/bin/$applet"; done; \
    for package in busybox ca-certificates libc6 libgcc-s1; do \
        dpkg --status "$package" > "var/lib/dpkg/status.d/$package"; \
        cp --parents "/usr/share/doc/$package/copyright" .; \
    done; \
    printf 'root:x:0:0::/:/bin/sh\nairbyte:x:1000:1000::/home/airbyte:/bin/sh\n' > etc/passwd; \
    printf 'root:x:0:\nairbyte:x:1000:\n' > etc/group; \
    echo 'hosts: files dns' > etc/nsswitch.conf; \
    chmod 1777 tmp

FROM ${RUST_IMAGE} AS builder
# librdkafka and OpenSSL are built from source, and linked into the binary. librdkafka's build
# needs g++, though its C++ library is not used.
RUN set -eu; \
    apt-get update; \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends g++ make perl
# The dependencies are built against an empty crate, so that a change of source keeps this layer.
COPY Cargo.toml Cargo.lock /build/
RUN set -eu; \
    cd /build; \
    mkdir src; \
    touch src/lib.rs; \
    echo 'fn main() {}' > src/main.rs; \
    cargo build --release --locked; \
    cargo clean --release --locked --package destination-s3; \
    rm -r src
COPY . /build/
RUN cd /build && cargo build --release --locked

FROM scratch
COPY --from=system /system/ /
COPY --from=builder /build/target/release/destination-s3 /usr/local/bin/destination-s3
# Airbyte on Kubernetes ignores ENTRYPOINT and runs $AIRBYTE_ENTRYPOINT from a shell.
ENV AIRBYTE_ENTRYPOINT=/usr/local/bin/destination-s3 \
    PATH=/usr/local/bin:/usr/bin
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
ENTRYPOINT ["/usr/local/bin/destination-s3"]
ARG VERSION=dev
LABEL org.opencontainers.image.title="destination-s3" \
      org.opencontainers.image.description="Writes Avro, CSV, JSON, Parquet or Iceberg tables to S3, as an Airbyte destination or from Kafka" \
      org.opencontainers.image.licenses="MIT" \
      org.opencontainers.image.version="${VERSION}" \
      io.airbyte.name="destination-s3" \
      io.airbyte.version="${VERSION}"
