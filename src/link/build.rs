//! Links the released musl binary without unwind tables: a panic aborts, and they are a tenth of its size.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=src/link");
    if var("PROFILE").as_deref() == Ok("release") && var("CARGO_CFG_TARGET_ENV").as_deref() == Ok("musl") {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/link/no-unwind.ld");
        for argument in ["-Wl,--no-eh-frame-hdr", "-T", script] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}
