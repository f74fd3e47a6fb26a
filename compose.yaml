# No port is published: only containers on the `memory` network reach the database.
services:
  memory:
    build: .
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_DB: memory
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the superuser}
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
    internal: true

volumes:
  data:
