# The nightly pipeline and the service, over one folder that holds benchmark.toml.
x-both: &both
  read_only: true
  restart: unless-stopped
  user: ${RECS_BENCH_USER:-10001:10001}
  volumes:
    - ${RECS_BENCH_PROJECT:?name the folder that holds benchmark.toml}:/srv

services:
  pipeline:
    <<: *both
    build: { context: ., target: pipeline }
    command: [ui]
    # The UI has no login, so it listens only on the host's own loopback.
    network_mode: host
    tmpfs: [/tmp]
    environment: [RECS_BENCH_DB_PASSWORD]

  serve:
    <<: *both
    build: { context: ., target: serve }
    command: [served, --log, records]
    cpus: 2
    ports: ["127.0.0.1:8000:8000"]
    environment:
      RECS_BENCH_TOKEN: ${RECS_BENCH_TOKEN:?choose a secret for the service}
