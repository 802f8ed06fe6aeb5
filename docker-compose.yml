# A PostgreSQL for worldstore, reachable from this machine only:
#
#   docker compose up --detach --wait postgres
#   export WORLDSTORE_URL=postgres://worldstore:worldstore@127.0.0.1:5432/worldstore
#   worldctl db migrate
#
# And with the HTTP server and viewer, at http://127.0.0.1:7411:
#
#   export WORLDSTORE_TOKEN=$(openssl rand -hex 32)
#   docker compose up --detach --wait server
services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256mb
    # By default a role's own tables go to the schema of its name, which here is the store's.
    command: [postgres, -c, shared_buffers=256MB, -c, max_wal_size=2GB, -c, 'search_path=public,worldstore']
    environment:
      POSTGRES_USER: worldstore
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-worldstore}
      POSTGRES_DB: worldstore
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      # From version 18 the image keeps its data in a subfolder of this one.
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the image's first-run server answers on the socket before it is ready.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=worldstore, --dbname=worldstore]
      interval: 2s
      timeout: 5s
      retries: 30

  migrate:
    profiles: [server]
    build: .
    command: [db, migrate]
    healthcheck:
      disable: true
    environment: &database
      WORLDSTORE_URL: postgres://worldstore@postgres:5432/worldstore
      PGPASSWORD: ${POSTGRES_PASSWORD:-worldstore}
    depends_on:
      postgres:
        condition: service_healthy

  server:
    profiles: [server]
    build: .
    restart: unless-stopped
    # Longer than the minute that it gives requests in progress.
    stop_grace_period: 75s
    environment:
      <<: *database
      # There is no default: without one of these the server refuses to start.
      WORLDSTORE_TOKEN: ${WORLDSTORE_TOKEN:-}
      WORLDSTORE_READ_TOKEN: ${WORLDSTORE_READ_TOKEN:-}
    ports:
      - 127.0.0.1:${WORLDSTORE_PORT:-7411}:7411
    depends_on:
      migrate:
        condition: service_completed_successfully

volumes:
  postgres:
