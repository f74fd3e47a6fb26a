ARG PG=18

FROM rust:1.95-bookworm AS rust

FROM postgres:${PG}-bookworm AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates make
COPY . /src
RUN make -C /src setup install PG="$PG_MAJOR" DESTDIR=/installed

# For examples/cloudnativepg.yaml, which preloads the library and creates the extension itself.
FROM ghcr.io/cloudnative-pg/postgresql:${PG}-standard-bookworm AS cloudnativepg
COPY --from=build /installed/ /

FROM postgres:${PG}-bookworm
COPY --from=build /installed/ /
# initdb copies this file, so the library is also preloaded while the first-start scripts run.
RUN echo "shared_preload_libraries = 'agent_memory'" >>/usr/share/postgresql/postgresql.conf.sample \
    && echo 'CREATE EXTENSION agent_memory;' >/docker-entrypoint-initdb.d/agent_memory.sql
