//! Leaves the unwinder and the backtrace printer out of the released binary.
//!
//! That binary is stripped and aborts on a panic, so neither could ever work. Their 250 KB are what
//! lets it be built for speed within its size budget: built for size, a report takes 0.44 times as
//! long as `jq empty`, where its budget is a third.

use std::ffi::{c_int, c_void};

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_visit: *const c_void, _state: *mut c_void) -> c_int {
    const END_OF_STACK: c_int = 5;
    END_OF_STACK
}

/// The standard library was compiled to unwind, so it still refers to these.
macro_rules! never_called {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            std::process::abort()
        }
    )*};
}

never_called!(
    _Unwind_Resume _Unwind_GetIP _Unwind_GetIPInfo _Unwind_GetCFA _Unwind_FindEnclosingFunction
    _Unwind_GetLanguageSpecificData _Unwind_GetRegionStart _Unwind_GetTextRelBase
    _Unwind_GetDataRelBase _Unwind_SetGR _Unwind_SetIP
);
