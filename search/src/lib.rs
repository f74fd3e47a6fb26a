//! Search without PostgreSQL.
