# From the root of the repository: docker build -f packaging/Dockerfile -t hotlist .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 7480 --user-group hotlist \
    && install -d -o hotlist -g hotlist -m 700 /var/lib/hotlist
COPY --from=build /out/bin/hotlist /usr/local/bin/
COPY packaging/hotlist.toml /etc/hotlist/

USER 7480:7480
# The data goes to hotlist-data in here, unless HOTLIST_DATABASE is set.
WORKDIR /var/lib/hotlist
VOLUME /var/lib/hotlist
ENV HOTLIST_LISTEN=0.0.0.0:7480 HOTLIST_CONFIG=/etc/hotlist/hotlist.toml
EXPOSE 7480
ENTRYPOINT ["hotlist"]
CMD ["serve"]
