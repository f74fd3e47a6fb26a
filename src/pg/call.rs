//! The arguments and results that `#[pg_extern]` functions need beyond pgrx's own.
//!
//! pgrx returns a set a row at a time, and PostgreSQL would then switch the role and the search path of a definer
//! function for each row. `Call::rows` hands the whole set over at once.

use super::arena::scratch;
use super::json::Jsonb;
use super::row::{Columns, Row, name_of};
use super::value::{FromSql, Value, split};
use super::varlena::{Element, Slice};
use super::{Code, fail};
use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use pgrx::pgrx_sql_entity_graph::metadata::{
    ArgumentError, ReturnsError, ReturnsRef, SqlMappingRef, SqlTranslatable, TypeOrigin,
};
use pgrx::{Internal, PgMemoryContexts};
use std::any::Any;
use std::marker::PhantomData;
use std::ptr::null_mut;

/// The running call, as an argument that SQL does not declare.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    info: FunctionCallInfo,
    /// The caller's context, in which a result must lie.
    memory: pg_sys::MemoryContext,
    lifetime: PhantomData<&'a ()>,
}

/// A result that `Call` has made.
pub struct Returned<'a>(Datum, PhantomData<&'a ()>);

impl<'a> Call<'a> {
    /// The result of a function that returns one value.
    pub fn value(self, value: Value) -> Option<Returned<'a>> {
        // SAFETY: the call is running. Jsonb is only lent, so it is copied.
        self.returning(|| unsafe {
            let datum = value.datum(pg_sys::get_func_rettype((*(*self.info).flinfo).fn_oid))?;
            let is_lent = matches!(value, Value::Jsonb(_));
            Some(if is_lent { pg_sys::pg_detoast_datum_copy(datum.cast_mut_ptr()).into() } else { datum })
        })
    }

    /// The result of a function that returns one row: those columns of `row` that its type has, by name.
    pub fn row(self, row: Row) -> Option<Returned<'a>> {
        self.returning(|| {
            let mut descriptor = null_mut();
            // SAFETY: the assertion checks that the function returns a row type, and `Projection` the columns' types.
            unsafe {
                pg_sys::get_call_result_type(self.info, null_mut(), &mut descriptor);
                assert!(!descriptor.is_null(), "the function returns no row type");
                let projection = Projection::new(Columns::new(descriptor), row.columns);
                let (mut datums, mut nulls) = projection.apply(row, &[]);
                let blessed = pg_sys::BlessTupleDesc(descriptor);
                let tuple = pg_sys::heap_form_tuple(blessed, datums.as_mut_ptr(), nulls.as_mut_ptr());
                Some(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data))
            }
        })
    }

    /// The result of a function that returns a set. It spills to disk past `work_mem`.
    pub fn rows(self) -> ResultSet<'a> {
        // SAFETY: the call raises unless its caller accepts a materialised set, which it then sets up for the query.
        unsafe {
            pg_sys::InitMaterializedSRF(self.info, 0);
            let result = &*(*self.info).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            ResultSet { store: result.setResult, columns: Columns::new(result.setDesc), projection: None }
        }
    }

    /// A result that keeps `guard` alive. A PL/pgSQL variable takes such a value over, and frees it when the function
    /// returns or fails. Any other use drops the guard at the end of the statement.
    pub fn holding(self, guard: impl Any) -> Option<Returned<'a>> {
        unsafe extern "C-unwind" fn flat_size(_: *mut pg_sys::ExpandedObjectHeader) -> usize {
            pg_sys::VARHDRSZ
        }
        unsafe extern "C-unwind" fn flatten(
            _: *mut pg_sys::ExpandedObjectHeader,
            flat: *mut std::ffi::c_void,
            size: usize,
        ) {
            // SAFETY: there is room for `flat_size` bytes.
            unsafe { pgrx::set_varsize_4b(flat.cast(), size as i32) }
        }
        static EMPTY: pg_sys::ExpandedObjectMethods =
            pg_sys::ExpandedObjectMethods { get_flat_size: Some(flat_size), flatten_into: Some(flatten) };
        // SAFETY: an expanded object, as expandeddatum.h describes it: a header in a context of its own.
        unsafe {
            let (name, size) = (c"agent_memory guard".as_ptr(), pg_sys::ALLOCSET_SMALL_INITSIZE as usize);
            let context = pg_sys::AllocSetContextCreateInternal(self.memory, name, 0, size, 8 * size);
            let mut memory = PgMemoryContexts::For(context);
            let header = memory.palloc0_struct::<pg_sys::ExpandedObjectHeader>();
            pg_sys::EOH_init_header(header, &EMPTY, context);
            memory.leak_and_drop_on_delete(guard);
            Some(Returned(Datum::from((*header).eoh_rw_ptr.as_ptr()), PhantomData))
        }
    }

    fn returning(self, make: impl FnOnce() -> Option<Datum>) -> Option<Returned<'a>> {
        // SAFETY: the context outlasts the call.
        unsafe { PgMemoryContexts::For(self.memory).switch_to(|_| make()) }
            .map(|datum| Returned(datum, PhantomData))
    }

    /// Updates an aggregate's state, which starts as the default.
    pub fn accumulate<T: Any + Default>(self, mut state: Internal, update: impl FnOnce(&mut T)) -> Internal {
        let mut context = null_mut();
        // SAFETY: only an aggregate's own steps can pass `internal`, and ours all keep a `Box<dyn Any>` in it.
        let any = unsafe {
            if pg_sys::AggCheckCallContext(self.info, &mut context) == 0 {
                fail(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "not called as an aggregate", "Call prompt_block.");
            }
            PgMemoryContexts::For(context).switch_to(|_| {
                state.get_or_insert_with::<_, Box<dyn Any>>(|| Box::new(T::default()));
            });
            state.get_mut::<Box<dyn Any>>()
        };
        update(any.and_then(|any| any.downcast_mut()).expect("the aggregate's own state"));
        state
    }
}

/// The state that `Call::accumulate` made, unless there were no rows.
pub fn accumulated<T: Any>(state: &Internal) -> Option<&T> {
    // SAFETY: as in `accumulate`.
    unsafe { state.get::<Box<dyn Any>>() }?.downcast_ref()
}

/// For each column of a result, the column of the same name in other rows, if they have one.
struct Projection<'a> {
    result: Columns<'a>,
    /// The place and the type.
    sources: Vec<Option<(usize, pg_sys::Oid)>>,
}

impl<'a> Projection<'a> {
    fn new(result: Columns<'a>, from: Columns) -> Self {
        let source = |column| from.find(name_of(column)).map(|place| (place, column.atttypid));
        Self { result, sources: result.attributes.iter().map(source).collect() }
    }

    /// The result's other columns take `rest` in order, and then NULL.
    fn apply(&self, row: Row, rest: &[Value]) -> (Vec<Datum>, Vec<bool>) {
        let mut rest = rest.iter();
        row.taken_apart(|row| {
            split(self.result.attributes.iter().zip(&self.sources).map(|(column, source)| match *source {
                Some((place, wanted)) => {
                    assert_eq!(
                        row.columns.attributes[place].atttypid, wanted,
                        "a column of the wrong SQL type"
                    );
                    row.datum(place)
                }
                None => rest.next()?.datum(column.atttypid),
            }))
        })
    }
}

pub struct ResultSet<'a> {
    store: *mut pg_sys::Tuplestorestate,
    columns: Columns<'a>,
    projection: Option<Projection<'a>>,
}

impl ResultSet<'_> {
    /// One value for each column.
    pub fn push(&mut self, values: &[Value]) {
        assert_eq!(self.columns.attributes.len(), values.len());
        let datums =
            values.iter().zip(self.columns.attributes).map(|(value, column)| value.datum(column.atttypid));
        scratch(|| self.put(split(datums)));
    }

    /// The columns of `row` by name, and `rest` for those that it lacks. All rows have the columns of the first.
    pub fn push_row(&mut self, row: Row, rest: &[Value]) {
        let projection = self.projection.take().unwrap_or_else(|| Projection::new(self.columns, row.columns));
        let put = || self.put(projection.apply(row, rest));
        if rest.iter().all(|value| matches!(value, Value::Null | Value::Float(_))) {
            put()
        } else {
            scratch(put)
        }
        self.projection = Some(projection);
    }

    fn put(&self, (mut datums, mut nulls): (Vec<Datum>, Vec<bool>)) {
        // SAFETY: there is a datum of each column's type, and the store copies them.
        unsafe {
            pg_sys::tuplestore_putvalues(
                self.store,
                self.columns.descriptor,
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            )
        }
    }
}

// SAFETY: it takes no SQL argument, and is valid for the call.
unsafe impl<'a> ArgAbi<'a> for Call<'a> {
    unsafe fn unbox_arg_unchecked(argument: Arg<'_, 'a>) -> Self {
        super::memory::keep_reserve();
        // SAFETY: by the caller; the function has not left the context that it was called in.
        let (info, memory) =
            unsafe { (FunctionCallInfo::unbox_arg_unchecked(argument), pg_sys::CurrentMemoryContext) };
        Self { info, memory, lifetime: PhantomData }
    }

    unsafe fn unbox_nullable_arg(argument: Arg<'_, 'a>) -> pgrx::nullable::Nullable<Self> {
        // SAFETY: by the caller.
        pgrx::nullable::Nullable::Valid(unsafe { Self::unbox_arg_unchecked(argument) })
    }

    fn is_virtual_arg() -> bool {
        true
    }
}

// SAFETY: `Call` made the datum for the function's declared type, in the caller's context.
unsafe impl BoxRet for Returned<'_> {
    unsafe fn box_into<'a>(self, info: &mut FcInfo<'a>) -> pgrx::datum::Datum<'a> {
        // SAFETY: as above.
        unsafe { info.return_raw_datum(self.0) }
    }
}

macro_rules! arguments {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        // SAFETY: an argument lives for the call.
        unsafe impl<'a, $($generics)*> ArgAbi<'a> for $type {
            unsafe fn unbox_arg_unchecked(argument: Arg<'_, 'a>) -> Self {
                // SAFETY: the install script declares the argument with the matching SQL type.
                unsafe { Self::from_sql(argument.unbox_arg_using_from_datum().expect("an argument that is not null")) }
            }
        }
    )*};
}
arguments! {
    [] Jsonb<'a>;
    [T: Element] Slice<'a, T>;
}

/// A uuid argument.
pub fn id(uuid: pgrx::Uuid) -> agent_memory_search::Id {
    agent_memory_search::Id(*uuid.as_bytes())
}

/// pgrx asks for the SQL name of every type, although the install script is written by hand.
macro_rules! declared_as {
    ($([$($generics:tt)*] $type:ty = $like:ty;)*) => {$(
        // SAFETY: no SQL is generated from it.
        unsafe impl<$($generics)*> SqlTranslatable for $type {
            const TYPE_IDENT: &'static str = <$like>::TYPE_IDENT;
            const TYPE_ORIGIN: TypeOrigin = <$like>::TYPE_ORIGIN;
            const ARGUMENT_SQL: Result<SqlMappingRef, ArgumentError> = <$like>::ARGUMENT_SQL;
            const RETURN_SQL: Result<ReturnsRef, ReturnsError> = <$like>::RETURN_SQL;
        }
    )*};
}
declared_as! {
    [] Call<'_> = FunctionCallInfo;
    [] Returned<'_> = pgrx::AnyElement;
    [] Jsonb<'_> = pgrx::JsonB;
    [T] Slice<'_, T> = pgrx::AnyArray;
}
