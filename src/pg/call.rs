//! The arguments and the result of a SQL function.

use super::value::{FromSql, Value, split};
use super::{Code, fail, shared};
use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use std::ptr::null_mut;

pub struct Call(FunctionCallInfo);

/// Exports Rust functions under the symbols that the install script names.
macro_rules! export {
    ($($symbol:ident => $function:expr,)*) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($symbol)))]
            extern "C" fn version() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $symbol(info: pgrx::pg_sys::FunctionCallInfo) -> pgrx::pg_sys::Datum {
                // SAFETY: the function manager calls this, with the arguments that the script declares.
                unsafe { $crate::pg::call::Call::run(info, |call| $crate::pg::value::Value::of($function(call))) }
            }
        };
    )*};
}
pub(crate) use export;

impl Call {
    /// # Safety
    /// `info` is the call that the function manager is making.
    pub unsafe fn run(info: FunctionCallInfo, body: impl FnOnce(&Self) -> Value<'static>) -> Datum {
        // SAFETY: the guard turns a panic into an error, after the frames below it have unwound.
        unsafe {
            let result = pg_sys::panic::pgrx_extern_c_guard(|| {
                shared::require_preload();
                body(&Self(info)).datum
            });
            (*info).isnull = result.is_none();
            result.unwrap_or(Datum::null())
        }
    }

    /// NULL if the function has no such argument.
    pub fn value(&self, at: usize) -> Value<'_> {
        // SAFETY: the call has `nargs` arguments.
        let arguments = unsafe { (*self.0).args.as_slice((*self.0).nargs as usize) };
        arguments.get(at).map_or(Value::NULL, |argument| Value::new(argument.value, argument.isnull))
    }

    pub fn optional<'a, T: FromSql<'a>>(&'a self, at: usize) -> Option<T> {
        self.value(at).get()
    }

    /// An argument that the caller never leaves NULL.
    pub fn get<'a, T: FromSql<'a>>(&'a self, at: usize) -> T {
        self.optional(at).expect("an argument that is not null")
    }

    /// The result of a function that returns one row.
    pub fn row(&self, values: &[Value]) -> Value<'static> {
        let (mut datums, mut nulls) = split(values);
        let mut columns = null_mut();
        // SAFETY: the function returns a row type, and the assertion checks that there is a value for each column.
        unsafe {
            pg_sys::get_call_result_type(self.0, null_mut(), &mut columns);
            assert!(!columns.is_null() && (*columns).natts as usize == values.len());
            let tuple = pg_sys::heap_form_tuple(
                pg_sys::BlessTupleDesc(columns),
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            Value::new(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data), false)
        }
    }

    /// The result of a function that returns a set. It spills to disk past `work_mem`.
    pub fn rows(&self) -> Rows<'_> {
        // SAFETY: the call raises unless its caller accepts a materialised set, which it then sets up.
        unsafe {
            pg_sys::InitMaterializedSRF(self.0, 0);
            Rows(&*(*self.0).resultinfo.cast::<pg_sys::ReturnSetInfo>())
        }
    }

    /// Updates an aggregate's state, which is its first argument, and gives it back.
    pub fn accumulate<T: Default>(&self, update: impl FnOnce(&mut T)) -> Value<'static> {
        let mut context = null_mut();
        // SAFETY: only an aggregate can pass `internal`, and its steps agree on `T`. Its context drops the state.
        unsafe {
            if pg_sys::AggCheckCallContext(self.0, &mut context) == 0 {
                fail(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "not called as an aggregate", "Call prompt_block.");
            }
            let fresh = || pgrx::PgMemoryContexts::For(context).leak_and_drop_on_delete(T::default());
            let state = self.value(0).datum.map_or_else(fresh, Datum::cast_mut_ptr::<T>);
            update(&mut *state);
            Value::new(Datum::from(state), false)
        }
    }

    /// The state that `accumulate` made, unless there were no rows.
    pub fn accumulated<T>(&self) -> Option<&T> {
        // SAFETY: as in `accumulate`.
        self.value(0).datum.map(|state| unsafe { &*state.cast_mut_ptr::<T>() })
    }
}

pub struct Rows<'a>(&'a pg_sys::ReturnSetInfo);

impl Rows<'_> {
    pub fn push(&self, values: &[Value]) {
        let (mut datums, mut nulls) = split(values);
        // SAFETY: `Call::rows` made the store, and the assertion checks that there is a value for each column.
        unsafe {
            assert_eq!((*self.0.setDesc).natts as usize, values.len());
            pg_sys::tuplestore_putvalues(
                self.0.setResult,
                self.0.setDesc,
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
        }
    }
}
