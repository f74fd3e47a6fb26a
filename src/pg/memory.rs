//! Running out of memory. Rust aborts when an allocation fails, and PostgreSQL would take that for a crash and
//! restart the cluster. So whatever grows with input asks for room first, and any other failure ends one session.

use super::{Code, fail};
use pgrx::pg_sys;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

/// Asking costs a system call, which is not worth it for less.
const SMALLEST_ASKED: usize = 1 << 20;

/// Raises unless so many more bytes can be allocated.
pub fn require_room(bytes: usize) {
    if bytes < SMALLEST_ASKED {
        return;
    }
    let fits = Layout::array::<u8>(bytes).is_ok_and(|layout| {
        // SAFETY: the size is not zero, and the block is freed as it was made.
        unsafe {
            let block = std::hint::black_box(System.alloc(layout));
            !block.is_null() && {
                System.dealloc(block, layout);
                true
            }
        }
    });
    if !fits {
        fail(
            Code::ERRCODE_OUT_OF_MEMORY,
            format!("out of memory: the call needs about {} MB more", bytes >> 20),
            "Pass less at a time, or give the server more memory.",
        );
    }
}

/// A memory context that cannot grow tries smaller blocks down to 1 MB. The rest is for the allocator's padding.
const RESERVE_LAYOUT: Layout = Layout::new::<[u8; 3 << 19]>();
/// Never touched, so it takes only address space.
static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// pgrx copies each error of PostgreSQL's before clearing it. With no memory for the copy, the errors pile up until
/// PostgreSQL panics and restarts the cluster. So a reserve is kept, and freed by the first error that memory is out.
pub(super) fn keep_reserve() {
    static mut ON_ERROR: pg_sys::ErrorContextCallback =
        pg_sys::ErrorContextCallback { previous: null_mut(), callback: Some(free_reserve), arg: null_mut() };
    // SAFETY: the chain's links are live. Each is popped by following its `previous`, so one at the very end can stay.
    unsafe {
        if RESERVE.load(Relaxed).is_null() {
            RESERVE.store(std::alloc::alloc(RESERVE_LAYOUT), Relaxed);
        }
        let mut link = &raw mut pg_sys::error_context_stack;
        while !(*link).is_null() && *link != &raw mut ON_ERROR {
            link = &raw mut (**link).previous;
        }
        *link = &raw mut ON_ERROR;
    }
}

extern "C-unwind" fn free_reserve(_argument: *mut c_void) {
    unsafe extern "C" {
        fn geterrcode() -> i32;
    }
    // SAFETY: a report is under way, and `keep_reserve` made the block.
    unsafe {
        if geterrcode() == Code::ERRCODE_OUT_OF_MEMORY as i32 && !RESERVE.load(Relaxed).is_null() {
            std::alloc::dealloc(RESERVE.swap(null_mut(), Relaxed), RESERVE_LAYOUT);
        }
    }
}

struct EndsSession;

#[global_allocator]
static ALLOCATOR: EndsSession = EndsSession;
static EXHAUSTED: AtomicBool = AtomicBool::new(false);

/// The session is ending in the middle of an allocation, so no Rust state may be touched on the way out.
pub fn is_exhausted() -> bool {
    EXHAUSTED.load(Relaxed)
}

#[inline]
fn or_end_session(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        end_session();
    }
    block
}

/// An allocator must not unwind, which rules out an ordinary error. FATAL exits without returning.
#[cold]
fn end_session() {
    unsafe extern "C-unwind" {
        fn errstart(level: i32, domain: *const c_char) -> bool;
        fn errcode(code: i32) -> i32;
        fn errmsg_internal(format: *const c_char, ...) -> i32;
        fn errfinish(file: *const c_char, line: i32, function: *const c_char);
    }
    EXHAUSTED.store(true, Relaxed);
    // SAFETY: the expansion of ereport, which has memory in reserve.
    unsafe {
        errstart(pg_sys::FATAL as i32, std::ptr::null());
        errcode(Code::ERRCODE_OUT_OF_MEMORY as i32);
        errmsg_internal(c"out of memory in agent_memory".as_ptr());
        errfinish(c"agent_memory".as_ptr(), 0, c"allocate".as_ptr());
    }
}

// SAFETY: each call goes to the system's allocator as it came.
unsafe impl GlobalAlloc for EndsSession {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: by the caller.
        or_end_session(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: by the caller.
        or_end_session(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: by the caller.
        or_end_session(unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: by the caller.
        unsafe { System.dealloc(block, layout) }
    }
}
