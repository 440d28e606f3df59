# syntax=docker/dockerfile:1
# docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/albatross:0.2.0 --push .

# Runs natively and cross-compiles: under emulation the AWS SDK alone would take hours.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG TARGETARCH
# The compiler follows the base image's Debian release, so there is no version to pin.
# hadolint ignore=DL3008
RUN if [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
      apt-get update \
      && apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH" \
      && rm -rf /var/lib/apt/lists/*; \
    fi
ENV CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
WORKDIR /src
COPY Cargo.toml Cargo.lock build.rs LICENSE ./
COPY scripts/image-root scripts/
COPY crates crates
COPY src src
# Shown by --version and in the first log line.
ARG ALBATROSS_GIT_COMMIT
ARG ALBATROSS_BUILD_DATE
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    case "$TARGETARCH" in \
      amd64) target=x86_64-unknown-linux-gnu ;; \
      arm64) target=aarch64-unknown-linux-gnu ;; \
      *) echo "no build for $TARGETARCH" >&2; exit 1 ;; \
    esac \
    && rustup target add "$target" \
    && scripts/image-root /out --target "$target"

# scripts/release builds this stage alone.
FROM scratch
COPY --from=build /out/ /
USER 65532:65532
# With a heap for each thread, what one thread frees is of no use to the next.
ENV MALLOC_ARENA_MAX=1
EXPOSE 8080 9443 61779
ENTRYPOINT ["/usr/local/bin/albatross"]
