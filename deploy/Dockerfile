# From the repository's root: docker build --file deploy/Dockerfile --tag nightdesk .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git tzdata \
    && rm -r /var/lib/apt/lists \
    && useradd --system --create-home --home-dir /desk nightdesk \
    && install --directory --owner nightdesk --mode 700 /desk/data
COPY --from=build /src/target/dist/nightdesk /usr/local/bin/
USER nightdesk
WORKDIR /desk
VOLUME /desk/data
EXPOSE 8080
ENTRYPOINT ["nightdesk"]
CMD ["serve"]
