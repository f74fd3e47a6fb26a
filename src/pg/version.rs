//! Noticing a database whose SQL is of another version. The calls of 0.1.0 end at the retired symbols below.

use super::{Code, fail, system};
use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};

/// Raises unless the SQL in this database is that of this library.
pub fn require_same_version() {
    let (library, installed) = (env!("CARGO_PKG_VERSION"), system::installed_version().unwrap_or_default());
    if installed != library {
        fail(
            Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            format!(
                "the agent_memory library is version {library}, but this database has version {installed}"
            ),
            "Restart the server after installing a version, then run ALTER EXTENSION agent_memory UPDATE.",
        );
    }
}

#[pgrx::pg_guard]
extern "C-unwind" fn refuse() -> Datum {
    require_same_version();
    unreachable!("this version's SQL names no retired symbol")
}

macro_rules! retired {
    ($($symbol:ident)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($symbol)))]
            extern "C" fn convention() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(no_mangle)]
            extern "C-unwind" fn $symbol(_: FunctionCallInfo) -> Datum {
                refuse()
            }
        };
    )*};
}

retired! {
    am_access_of am_administer am_audited_tenant am_caller am_checked am_checked_k am_checked_metadata
    am_cluster am_cosine am_current_session am_current_subject am_current_tenant am_enter am_expiry
    am_first_id am_flags am_id_time am_index_add am_index_drop am_index_purge am_index_rebuild am_index_stale
    am_index_stamp am_index_upkeep am_index_verify am_latest_children am_list am_maintain am_new_id am_observe
    am_observed am_prompt_block_add am_prompt_block_close am_recall am_remember am_repeat_hash
    am_require_admin am_require_preload am_scope_kind am_scope_subject am_scope_tenant am_search
    am_set_context am_shared_phrase am_source am_spooled_recalls am_unit_vector
}
