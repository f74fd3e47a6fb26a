-- Run once as a superuser: psql -f examples/setup.sql
CREATE EXTENSION IF NOT EXISTS agent_memory;
SELECT agent_memory.create_tenant('example', dimensions => 384);

CREATE ROLE example_agent LOGIN;
CREATE ROLE example_reviewer LOGIN;
SELECT agent_memory.grant_access('example_agent', 'agent', tenant => 'example');
SELECT agent_memory.grant_access('example_reviewer', 'reviewer', tenant => 'example');
