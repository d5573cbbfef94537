//! Images that the driver refuses.

pub mod ptx_too_new;
pub mod wrong_gpu;
