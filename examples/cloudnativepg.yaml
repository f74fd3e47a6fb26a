# A small database for memory alone, run by CloudNativePG. See docs/own-database.md.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: memory
spec:
  instances: 2
  # The operator reads PostgreSQL's major version from the start of the tag.
  imageName: registry.example.com/agent-memory:18-0.2.0
  storage:
    size: 10Gi
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  postgresql:
    shared_preload_libraries: [agent_memory]
    parameters:
      shared_buffers: 512MB
    pg_hba:
      - hostnossl all all all reject
  bootstrap:
    initdb:
      database: memory
      # The owner can drop the database, so it is the admin's role and never the agent's.
      owner: memory_admin
      encoding: UTF8
      localeCType: C.UTF-8
      dataChecksums: true
      postInitApplicationSQL:
        - CREATE EXTENSION agent_memory
        - GRANT agent_memory_admin TO memory_admin
        - CREATE ROLE support_bot
        - SELECT agent_memory.create_tenant('acme', dimensions => 384)
        - SELECT agent_memory.grant_access('support_bot', 'agent', tenant => 'acme')
  managed:
    roles:
      - name: support_bot
        login: true
        passwordSecret:
          name: memory-support-bot
