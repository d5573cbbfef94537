//! What the guard remembers of each program, from its creation until it is destroyed.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, c_char, c_int},
    sync::Arc,
};

use cuguard_core::model::{
    compiler::SUCCESS,
    outcome::Outputs,
    request::{Header, Program},
};

use super::{Function, Handle, NO_NAME_EXPRESSIONS_AFTER_COMPILATION, Nvrtc};
use crate::{
    hooks::{
        c_text::{Reader, Strings, Unread},
        stubs::forward_noting_stub,
    },
    os::fork::ForkSafeMutex,
    runtime::shield::shielded,
};

/// By the library's epoch and the handle.
static PROGRAMS: ForkSafeMutex<BTreeMap<(u64, Handle), Tracked>> = ForkSafeMutex::new(BTreeMap::new());

#[derive(Clone, Default)]
pub struct Tracked {
    /// None where it is past the limits.
    pub text: Option<Arc<Program>>,
    pub name_expressions: Vec<Vec<u8>>,
    pub flow_callback: Option<(usize, usize)>,
    pub compiled: bool,
    /// Programs of our own, made for a repair that changes the text. They die with this one.
    pub copies: Vec<Handle>,
    pub answers: Arc<Answers>,
}

/// Where the caller's questions about the last compile are answered, if not by NVRTC's own program.
#[derive(Clone, Default)]
pub struct Answers {
    pub copy: Option<Handle>,
    /// With its NUL.
    pub log: Option<Vec<u8>>,
    /// Where NVRTC made none: what the cubin calls give, if they do not fail.
    pub cubin: Option<Option<Vec<u8>>>,
    /// Sorted by the caller's spelling.
    pub name_expressions: Vec<NameExpression>,
    /// It stays after a later compile, since the caller may hold pointers into it.
    pub cached: Option<Arc<Outputs>>,
    pub cached_is_current: bool,
    pub has_failed: bool,
}

#[derive(Clone)]
pub struct NameExpression {
    pub asked: Vec<u8>,
    pub compiled: CString,
    /// In the order in which the caller added them.
    pub position: usize,
}

pub fn with<T>(nvrtc: Nvrtc, program: Handle, work: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
    shielded(|| PROGRAMS.lock().get_mut(&(nvrtc.0.epoch(), program)).map(work)).flatten()
}

#[allow(clippy::too_many_arguments)]
pub unsafe fn create(
    nvrtc: Nvrtc,
    _: Function,
    program: *mut Handle,
    source: *const c_char,
    name: *const c_char,
    count: c_int,
    headers: Strings,
    names: Strings,
) -> c_int {
    // SAFETY: the caller's own arguments.
    let (result, is_stub) = forward_noting_stub(|| unsafe {
        nvrtc.nvrtcCreateProgram(program, source, name, count, headers, names)
    });
    if result == SUCCESS && !is_stub && !program.is_null() {
        shielded(|| {
            // SAFETY: NVRTC has just read the same strings and written the handle.
            let (key, text) =
                unsafe { ((nvrtc.0.epoch(), *program), read_program(source, name, count, headers, names)) };
            let programs = &mut PROGRAMS.lock();
            match text {
                Err(Unread::Invalid) => programs.remove(&key),
                text => programs.insert(key, Tracked { text: text.ok().map(Arc::new), ..Tracked::default() }),
            }
        });
    }
    result
}

/// # Safety
/// As for `nvrtcCreateProgram`.
unsafe fn read_program(
    source: *const c_char,
    name: *const c_char,
    count: c_int,
    headers: Strings,
    names: Strings,
) -> Result<Program, Unread> {
    let mut reader = Reader::new();
    // SAFETY: the caller's promise.
    let (source, name, names, texts) = unsafe {
        (
            reader.string(source)?,
            reader.string(name).ok(),
            reader.strings(names, count)?,
            reader.strings(headers, count)?,
        )
    };
    let headers = names
        .into_iter()
        .zip(texts)
        .map(|(name, text)| Header { name: name.into(), text: text.into() })
        .collect();
    Ok(Program { name: name.map(Vec::from), source: source.into(), headers })
}

pub unsafe fn destroy(nvrtc: Nvrtc, _: Function, program: *mut Handle) -> c_int {
    // SAFETY: it is null, or points at the caller's handle.
    if let Some(&handle) = unsafe { program.as_ref() } {
        // Forgotten first, since another thread may get the same address as soon as NVRTC frees it.
        shielded(|| {
            let tracked = PROGRAMS.lock().remove(&(nvrtc.0.epoch(), handle));
            for mut copy in tracked.into_iter().flat_map(|tracked| tracked.copies) {
                // SAFETY: this library made the copy, and nobody else knows it.
                unsafe { nvrtc.nvrtcDestroyProgram(&mut copy) };
            }
        });
    }
    // SAFETY: the caller's own argument.
    unsafe { nvrtc.nvrtcDestroyProgram(program) }
}

pub unsafe fn add_name_expression(
    nvrtc: Nvrtc,
    _: Function,
    program: Handle,
    expression: *const c_char,
) -> c_int {
    // NVRTC does not know of a compile that the cache or a copy has answered.
    let answered_elsewhere =
        |tracked: &mut Tracked| tracked.answers.cached_is_current || tracked.answers.copy.is_some();
    if !expression.is_null() && with(nvrtc, program, answered_elsewhere) == Some(true) {
        return NO_NAME_EXPRESSIONS_AFTER_COMPILATION;
    }
    // SAFETY: the caller's own arguments.
    let result = unsafe { nvrtc.nvrtcAddNameExpression(program, expression) };
    if result == SUCCESS && !expression.is_null() {
        with(nvrtc, program, |tracked| {
            // SAFETY: NVRTC has just read the same string.
            tracked.name_expressions.push(unsafe { CStr::from_ptr(expression) }.to_bytes().into())
        });
    }
    result
}

pub unsafe fn set_flow_callback(
    nvrtc: Nvrtc,
    _: Function,
    program: Handle,
    callback: usize,
    payload: usize,
) -> c_int {
    // SAFETY: the caller's own arguments.
    let result = unsafe { nvrtc.nvrtcSetFlowCallback(program, callback, payload) };
    if result == SUCCESS {
        with(nvrtc, program, |tracked| tracked.flow_callback = Some((callback, payload)));
    }
    result
}
