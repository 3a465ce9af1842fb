# From the repository's root: docker build --file deploy/Dockerfile --tag nightdesk .
# Run it with `--stop-timeout 30`, or through compose.yaml. An image cannot set that, and Docker's
# 10 seconds are less than the daemon's `shutdown_grace`.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git tini tzdata \
    && rm -r /var/lib/apt/lists \
    && groupadd --system --gid 999 nightdesk \
    && useradd --system --uid 999 --gid 999 --create-home --home-dir /desk nightdesk \
    && install --directory --owner nightdesk --group nightdesk --mode 700 /desk/data
COPY --from=build /src/target/release/nightdesk /usr/local/bin/
# A number, so that Kubernetes can see that it is not root.
USER 999:999
WORKDIR /desk
VOLUME /desk/data
ENV NIGHTDESK_DEFAULT_LISTEN=0.0.0.0:8080
EXPOSE 8080
# tini reaps the processes that tools leave behind.
ENTRYPOINT ["tini", "--", "nightdesk"]
CMD ["serve"]
