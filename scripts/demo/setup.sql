-- What `make demo` and `make psql` start with.
CREATE EXTENSION agent_memory;
ALTER DATABASE postgres SET search_path = public, agent_memory;

CREATE ROLE support_bot LOGIN;
CREATE ROLE globex_bot LOGIN;
CREATE ROLE reviewer LOGIN;

SELECT agent_memory.create_tenant('acme');
SELECT agent_memory.create_tenant('globex');
SELECT agent_memory.grant_access('support_bot', 'agent', tenant => 'acme');
SELECT agent_memory.grant_access('reviewer', 'reviewer', tenant => 'acme');
SELECT agent_memory.grant_access('globex_bot', 'agent', tenant => 'globex');
