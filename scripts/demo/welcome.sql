\echo 'A throwaway cluster, removed when you quit. You are its superuser.'
\echo 'Tenant acme has the agent support_bot and the role reviewer; globex has globex_bot. Try:'
\echo
\echo '  SET ROLE support_bot;'
\echo '  SELECT trusted FROM remember(''Runs Debian 12'', ''user_message'', tenant => ''acme'', subject => ''ann'');'
\echo '  SELECT content FROM recall(''which Debian?'', tenant => ''acme'', subject => ''ann'');'
\echo
\echo 'Other clients can connect with host=':HOST
