//! Has the driver's linker make a cubin of PTX.

use std::{
    ffi::{c_int, c_uint, c_void},
    ptr::null_mut,
};

use cuguard_core::cuda::assembly::{Assembly, NoCubin};

use super::{Driver, Function, SLOTS, SUCCESS, ask};
use crate::elf::objects;

const INPUT_PTX: c_int = 1;

/// A driver that has been unloaded keeps its slot, and a link-time stub has no version.
fn loaded_driver() -> Option<Driver> {
    let is_loaded = |address| objects::find(|object| object.contains(address).then_some(())).is_some();
    let mut drivers = SLOTS.iter().filter(|slot| slot.epoch() != 0).map(Driver);
    drivers.find(|driver| {
        is_loaded(driver.0.original(Function::cuDriverGetVersion as usize)) && driver.version().is_some()
    })
}

/// It neither starts the driver nor makes a context.
pub fn assemble(ptx: &[u8], assembly: &Assembly) -> Result<Vec<u8>, NoCubin> {
    let driver = loaded_driver().ok_or(NoCubin::NoDriver)?;
    // SAFETY: the answer is writable.
    if assembly.relocatable || ask(|device| unsafe { driver.cuCtxGetDevice(device) }).is_none() {
        return Err(NoCubin::NoContext);
    }
    let check = |result| if result == SUCCESS { Ok(()) } else { Err(NoCubin::Refused(result)) };
    let (mut keys, mut values): (Vec<_>, Vec<_>) =
        assembly.jit_options.iter().map(|&(key, value)| (key, value as *mut c_void)).unzip();
    let (mut link, mut cubin, mut size) = (null_mut(), std::ptr::null(), 0);
    // SAFETY: both lists have that length and outlive the link, which is destroyed once its cubin is copied.
    unsafe {
        check(driver.cuLinkCreate_v2(
            keys.len() as c_uint,
            keys.as_mut_ptr(),
            values.as_mut_ptr(),
            &mut link,
        ))?;
        let linked = check(driver.cuLinkAddData_v2(
            link,
            INPUT_PTX,
            ptx.as_ptr().cast(),
            ptx.len(),
            c"".as_ptr(),
            0,
            null_mut(),
            null_mut(),
        ))
        .and_then(|()| check(driver.cuLinkComplete(link, &mut cubin, &mut size)))
        .map(|()| std::slice::from_raw_parts(cubin, size).to_vec());
        driver.cuLinkDestroy(link);
        linked
    }
}
