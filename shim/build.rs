use std::{env, io, process::Command};

fn main() -> io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(cuguard_own_unwinder)");
    // Other libraries hold our addresses, so we must outlive any dlclose.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");

    println!("cargo::rerun-if-changed=start.ld");
    let script = format!("-Wl,-T,{}/start.ld", variable("CARGO_MANIFEST_DIR"));
    if linker_takes(&script)? {
        println!("cargo::rustc-link-arg-cdylib={script}");
    } else {
        println!("cargo::warning=this linker does not take start.ld, so processes will start a little later");
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Links an empty library with it. mold and gold take no script that adds to their own layout.
fn linker_takes(argument: &str) -> io::Result<bool> {
    let linked = Command::new(variable("RUSTC"))
        .args(["-", "--crate-type=cdylib", "--crate-name=probe", "--target", &variable("TARGET")])
        .args(["--out-dir", &variable("OUT_DIR"), &format!("-Clink-arg={argument}")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .output()?;
    Ok(linked.status.success())
}
