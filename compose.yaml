# No port is published: only containers on the `memory` network reach the database.
services:
  memory:
    build:
      context: .
      args:
        PG: ${PG:-18}
    restart: unless-stopped
    shm_size: 256mb
    environment:
      # The place that the image of 18 uses. Older ones default to an anonymous volume, which `down` abandons.
      PGDATA: /var/lib/postgresql/${PG:-18}/docker
      POSTGRES_DB: memory
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the superuser}
    # The image would otherwise start an empty database beside the one that has the memories.
    entrypoint:
      - sh
      - -c
      - |
        for other in /var/lib/postgresql/data /var/lib/postgresql/*/docker; do
          if [ -s "$$other/PG_VERSION" ] && [ ! -s "$$PGDATA/PG_VERSION" ]; then
            echo "There is a database in $$other, and none in $$PGDATA. Check PG, or move or upgrade the database." >&2
            exit 1
          fi
        done
        exec docker-entrypoint.sh "$$@"
      - sh
    command: postgres
    volumes:
      - data:/var/lib/postgresql
    networks:
      - memory
    healthcheck:
      # Over TCP, because the temporary server of the first start listens only on a socket.
      test: [CMD, pg_isready, --host, localhost, --username, postgres]
      interval: 5s

networks:
  memory:
    name: memory
    internal: true

volumes:
  data:
