//! The calling thread's floating-point mode. `fegetenv` is in libm, which the library does not need otherwise.

use std::arch::asm;

#[cfg(target_arch = "x86_64")]
mod registers {
    use super::asm;

    /// MXCSR in the low half, without its flags, and the x87 control word in the high half.
    pub const DEFAULT: u64 = 0x037f << 32 | 0x1f80;
    pub const FLUSHING: u64 = 0x8040;
    pub const ROUNDING: u64 = 0x0f00 << 32 | 0x6000;
    const FLAGS: u32 = 0x3f;

    fn mxcsr() -> u32 {
        let mut mxcsr = 0u32;
        // SAFETY: it stores four bytes into `mxcsr`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
        mxcsr
    }

    pub fn read() -> u64 {
        let mut x87 = 0u16;
        // SAFETY: it stores two bytes into `x87`.
        unsafe { asm!("fnstcw [{}]", in(reg) &raw mut x87, options(nostack, preserves_flags)) };
        u64::from(x87) << 32 | u64::from(mxcsr() & !FLAGS)
    }

    pub fn write(mode: u64) {
        let (mxcsr, x87) = (mode as u32 | mxcsr() & FLAGS, (mode >> 32) as u16);
        // SAFETY: the mode is the default or the caller's own. A pending x87 flag would trap once unmasked, so those go.
        unsafe {
            asm!("ldmxcsr [{}]", "fnclex", "fldcw [{}]", in(reg) &raw const mxcsr, in(reg) &raw const x87, options(nostack))
        };
    }
}

#[cfg(target_arch = "aarch64")]
mod registers {
    use super::asm;

    /// FPCR, which holds no flags.
    pub const DEFAULT: u64 = 0;
    pub const FLUSHING: u64 = 1 << 24 | 1 << 19 | 1;
    pub const ROUNDING: u64 = 3 << 22;

    pub fn read() -> u64 {
        let mode;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn write(mode: u64) {
        // SAFETY: the mode is the default or the caller's own.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

/// How the mode would spoil a constant, if it would.
pub fn departure_from_default() -> Option<&'static str> {
    let changed = registers::read() ^ registers::DEFAULT;
    match (changed & registers::FLUSHING != 0, changed & registers::ROUNDING != 0) {
        (true, true) => Some("flushes subnormal numbers to zero and does not round to nearest"),
        (true, false) => Some("flushes subnormal numbers to zero"),
        (false, true) => Some("does not round to nearest"),
        (false, false) => None,
    }
}

/// While it lives, this thread is in the default mode.
pub struct DefaultFloats {
    caller_s: u64,
}

impl DefaultFloats {
    pub fn enter() -> Self {
        let caller_s = registers::read();
        if caller_s != registers::DEFAULT {
            registers::write(registers::DEFAULT);
        }
        Self { caller_s }
    }
}

impl Drop for DefaultFloats {
    fn drop(&mut self) {
        if registers::read() != self.caller_s {
            registers::write(self.caller_s);
        }
    }
}
