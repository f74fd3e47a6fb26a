-- Runs last in every update. The objects that were there before get back the privileges that they had, so that
-- nothing which an administrator has granted or revoked is undone.
DO $$
DECLARE
    object record;
    privilege record;
BEGIN
    FOR object IN
        SELECT kind, now.signature, before.acl
        FROM pg_temp.public_object now JOIN pg_temp.public_object_before before USING (kind, name)
        WHERE NOT (now.acl @> before.acl AND now.acl <@ before.acl)
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM PUBLIC, agent_memory_admin, pg_monitor CASCADE', object.kind, object.signature);
        FOR privilege IN SELECT * FROM aclexplode(object.acl) LOOP
            EXECUTE format('GRANT %s ON %s %s TO %s %s', privilege.privilege_type, object.kind, object.signature,
                           CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END,
                           CASE WHEN privilege.is_grantable THEN 'WITH GRANT OPTION' END);
        END LOOP;
    END LOOP;
END
$$;

DROP TABLE pg_temp.public_object_before;
DROP VIEW pg_temp.public_object;
