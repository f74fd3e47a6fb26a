"""All that the catalogs say about the extension, as lines of text that have no OIDs in them."""

OURS = "'agent_memory'::regnamespace"
RELATIONS = f"(SELECT oid FROM pg_class WHERE relnamespace = {OURS})"


def privileges(acl):
    return f"ARRAY(SELECT entry::text FROM unnest({acl}) entry ORDER BY 1)"


QUERIES = {
    "extension": "SELECT extversion FROM pg_extension WHERE extname = 'agent_memory'",
    "member": """
        SELECT pg_describe_object(classid, objid, 0),
               obj_description(objid, classid::regclass::text)
        FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE deptype = 'e' AND extname = 'agent_memory'""",
    "dumped": """
        SELECT unnest(extconfig)::regclass, unnest(extcondition)
        FROM pg_extension WHERE extname = 'agent_memory'""",
    "schema": f"""
        SELECT nspowner::regrole, {privileges("nspacl")} FROM pg_namespace WHERE oid = {OURS}""",
    "function": f"""
        SELECT oid::regprocedure, proowner::regrole, {privileges("proacl")},
               CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END
        FROM pg_proc WHERE pronamespace = {OURS}""",
    "aggregate": """
        SELECT aggfnoid::regprocedure, aggtransfn, aggfinalfn, aggtranstype::regtype, aggfinalmodify
        FROM pg_aggregate WHERE aggfnoid::text ~ '^agent_memory'""",
    "relation": f"""
        SELECT relname, relkind, relowner::regrole, {privileges("relacl")}, reloptions,
               relpersistence, relrowsecurity, relforcerowsecurity, relreplident,
               pg_get_viewdef(oid), pg_get_indexdef(oid)
        FROM pg_class WHERE relnamespace = {OURS}""",
    "column": f"""
        SELECT attrelid::regclass, attname, rank() OVER (PARTITION BY attrelid ORDER BY attnum),
               format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull, attstorage,
               attstattarget, attgenerated, {privileges("attacl")}, pg_get_expr(adbin, adrelid)
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid IN {RELATIONS} AND attnum > 0 AND NOT attisdropped""",
    "constraint": f"""
        SELECT conrelid::regclass, conname, pg_get_constraintdef(oid)
        FROM pg_constraint WHERE connamespace = {OURS}""",
    "policy": "SELECT * FROM pg_policies WHERE schemaname = 'agent_memory'",
    "trigger": f"""
        SELECT pg_get_triggerdef(oid), tgenabled FROM pg_trigger WHERE tgrelid IN {RELATIONS}""",
    "type": f"SELECT oid::regtype, typowner::regrole FROM pg_type WHERE typnamespace = {OURS}",
    "built-in source": "SELECT * FROM agent_memory.source WHERE tenant_id < 0",
}


def catalog(db):
    return {
        f"{kind} {line}"
        for kind, query in QUERIES.items()
        for line in db.superuser.column(f"SELECT found::text FROM ({query}) found")
    }
