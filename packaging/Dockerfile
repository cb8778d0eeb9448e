# UNTESTED: no container engine has built or run this file.
#
#   docker build --file packaging/Dockerfile --tag wharfie .
#   docker run --publish 127.0.0.1:7420:7420 --volume wharfie:/var/lib/wharfie --stop-timeout 60 \
#     --env WHARFIE_ADMIN_TOKEN wharfie

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package wharfie && strip target/release/wharfie

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 7420 --user-group --home-dir /var/lib/wharfie --shell /usr/sbin/nologin wharfie \
    && install -d -m 700 -o wharfie -g wharfie /var/lib/wharfie
COPY --from=build /source/target/release/wharfie /usr/bin/wharfie
USER 7420:7420
WORKDIR /var/lib/wharfie
ENV WHARFIE_LISTEN=0.0.0.0:7420 WHARFIE_DATA=/var/lib/wharfie
VOLUME /var/lib/wharfie
EXPOSE 7420
ENTRYPOINT ["wharfie"]
CMD ["serve"]
