//! Links the released musl binary without unwind tables: a panic aborts, and they are a tenth of its size.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=src/link");
    println!("cargo::rustc-check-cfg=cfg(no_unwinder)");
    if var("PROFILE").as_deref() == Ok("release") && var("CARGO_CFG_TARGET_ENV").as_deref() == Ok("musl") {
        println!("cargo::rustc-cfg=no_unwinder");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/link/no-unwind.ld");
        for argument in ["-Wl,--no-eh-frame-hdr", "-T", script] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}
