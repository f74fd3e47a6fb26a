\echo Use CREATE EXTENSION or ALTER EXTENSION to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;
