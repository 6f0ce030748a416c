# From the top of the repository: docker build -f deploy/docker/Dockerfile -t hrw-proxy:0.2.0 .

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin hrw-proxy

FROM debian:bookworm-slim
COPY --from=build /source/target/release/hrw-proxy /usr/local/bin/
USER 65532:65532
# Both ports default to loopback, which nothing outside the container can reach: use 0.0.0.0.
EXPOSE 7400 9400
ENTRYPOINT ["hrw-proxy"]
CMD ["run", "--config", "/etc/hrw-proxy/config.toml"]
