//! Packs the two large tables of facts, which would otherwise be a twentieth of the library.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    for name in ["names.txt", "headers.txt"] {
        let table = format!("src/cuda/facts/{name}");
        println!("cargo::rerun-if-changed={table}");
        fs::write(out.join(name), miniz_oxide::deflate::compress_to_vec(&fs::read(table)?, 9))?;
    }
    Ok(())
}
