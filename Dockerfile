# Two images: `--target serve` is the HTTP service alone, and `--target pipeline` is everything.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS base
# Kernels are compiled for one kind of processor. On ARM, pass CPU=generic.
ARG CPU=x86-64-v3
ARG SERVING_PACKAGES=
ENV PATH=/opt/recs-bench/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/recs-bench/kernels NUMBA_CPU_NAME=${CPU} NUMBA_CPU_FEATURES=""
RUN --mount=type=bind,target=/source sh /source/docker/install.sh serving /source /opt/recs-bench
WORKDIR /srv

FROM base AS pipeline
ARG EXTRAS=postgres,ranker,redis,s3
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN --mount=type=bind,target=/source sh /source/docker/install.sh pipeline /source /opt/recs-bench
ENV HOME=/tmp RECS_BENCH_CACHE=/srv/.cache
USER 10001:10001
ENTRYPOINT ["recs-bench"]
CMD ["run"]

FROM base AS serve
COPY --from=pipeline /opt/recs-bench/kernels /opt/recs-bench/kernels
# It can be written to even under a read-only root.
ENV TMPDIR=/dev/shm
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["recs-bench", "serve", "--host", "0.0.0.0"]
CMD ["served"]
